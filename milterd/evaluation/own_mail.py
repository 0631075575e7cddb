"""An administrator's own ham and spam in the order of arrival, with what another filter said of each."""

from collections.abc import Iterable, Sequence
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path

from milterd.core.errors import MilterdError
from milterd.core.filter_tags import tagged_as_spam
from milterd.core.text.message import Field
from milterd.core.text.reading import read_message
from milterd.evaluation.corpus import Corpus, Item
from milterd.mailboxes.paths import Mail

Verdicts = dict[Item, bool]  # whether the other filter called it spam


def read_own_mail(ham: Iterable[Mail], spam: Iterable[Mail]) -> tuple[Corpus, Verdicts]:
    arrivals, verdicts = [], {}
    for is_spam, mails in ((False, ham), (True, spam)):
        for mail in mails:
            message = read_message(mail.raw)
            item = Item(mail.source, message)
            arrivals.append(
                ((arrival(message.fields) or mail.arrived, Path(mail.source).name), item, is_spam)
            )
            if (verdict := tagged_as_spam(message.fields)) is not None:
                verdicts[item] = verdict
        if not arrivals or arrivals[-1][2] != is_spam:
            raise MilterdError(f"--{'spam' if is_spam else 'ham'} names no messages")
    arrivals.sort(key=lambda row: row[0])
    corpus = Corpus.of("your mail", [(item, is_spam) for _, item, is_spam in arrivals], True)
    return corpus, with_silence_as_ham(verdicts, corpus.items)


def arrival(fields: Sequence[Field]) -> float | None:
    """From the top Received header. A file's time changes when it is copied, and spammers forge Date."""
    received = next((value for name, value in fields if name == "received"), "")
    try:
        date = parsedate_tz(received.rpartition(";")[2])
        return mktime_tz(date) if date else None
    except (ValueError, OverflowError):
        return None


def with_silence_as_ham(verdicts: Verdicts, items: Sequence[Item]) -> Verdicts:
    """A filter that never says "ham" marks only spam, as rspamd does by default."""
    return {item: item in verdicts for item in items} if verdicts and all(verdicts.values()) else verdicts
