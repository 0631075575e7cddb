"""An administrator's own ham and spam in the order of arrival, with what another filter said of each."""

import re
from collections.abc import Iterable, Sequence
from email.message import Message as Headers
from email.parser import BytesHeaderParser
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path

from milterd.core.errors import MilterdError
from milterd.core.rewriting import head_end
from milterd.core.text.reading import read_message
from milterd.evaluation.corpus import Corpus, Item
from milterd.mailboxes.paths import Mail

MAX_HEAD = 256 << 10
# By header, in order of trust: how its value starts on spam, and on ham.
TAGS = {
    "X-Spam-Status": ("yes", "no"),
    "X-Spamd-Result": (r"\w+: *true", r"\w+: *false"),
    "X-Bogosity": ("spam|yes", "ham|no|unsure"),
    "X-Rspamd-Action": ("reject|add header|rewrite subject", "no action|greylist|soft reject"),
    "X-Spam-Flag": ("yes|true", "no|false"),
    "X-Spam": ("yes|true", "no|false"),
}

Verdicts = dict[Item, bool]  # whether the other filter called it spam


def read_own_mail(ham: Iterable[Mail], spam: Iterable[Mail]) -> tuple[Corpus, Verdicts]:
    arrivals, verdicts = [], {}
    for is_spam, mails in ((False, ham), (True, spam)):
        for mail in mails:
            headers = BytesHeaderParser().parsebytes(mail.raw[: min(head_end(mail.raw), MAX_HEAD)])
            item = Item(mail.source, read_message(mail.raw))
            arrivals.append(((arrival(headers) or mail.arrived, Path(mail.source).name), item, is_spam))
            if (verdict := tagged_as_spam(headers)) is not None:
                verdicts[item] = verdict
        if not arrivals or arrivals[-1][2] != is_spam:
            raise MilterdError(f"--{'spam' if is_spam else 'ham'} names no messages")
    arrivals.sort(key=lambda row: row[0])
    corpus = Corpus.of("your mail", [(item, is_spam) for _, item, is_spam in arrivals], True)
    return corpus, _with_silence_as_ham(verdicts, corpus.items)


def arrival(headers: Headers) -> float | None:
    """From the top Received header. A file's time changes when it is copied, and spammers forge Date."""
    try:
        date = parsedate_tz(str(headers.get("Received", "")).rpartition(";")[2])
        return mktime_tz(date) if date else None
    except (ValueError, OverflowError):
        return None


def tagged_as_spam(headers: Headers) -> bool | None:
    for name, patterns in TAGS.items():
        for verdict, pattern in zip((True, False), patterns, strict=True):
            if re.match(rf"\s*(?:{pattern})\b", str(headers.get(name, "")), re.IGNORECASE):
                return verdict
    return None


def _with_silence_as_ham(verdicts: Verdicts, items: Sequence[Item]) -> Verdicts:
    """A filter that never says "ham" marks only spam, as rspamd does by default."""
    return {item: item in verdicts for item in items} if verdicts and all(verdicts.values()) else verdicts
