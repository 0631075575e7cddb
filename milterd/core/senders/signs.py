"""Names for what is odd about a message, which the method learns from as it does from words.

Spam that copies a shop's mail has the shop's words, but seldom its name, its domain and its links together.
No sign has a fixed weight: each site and mailbox learns what it means there.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from milterd.core.senders.sender import Sender
from milterd.core.text.domains import registered_domain
from milterd.core.text.folding import fold
from milterd.core.text.message import Message

FEW_WORDS, SHORT_TEXT = 15, 200  # the second is in characters, for scripts without spaces
MAX_NAME = 100

# Anyone can get an address at these, under many top-level domains.
_FREE_PROVIDERS = {
    *("126", "163", "aol", "gmail", "gmx", "hotmail", "icloud", "live", "mail", "outlook"),
    *("proton", "protonmail", "qq", "yahoo", "yandex"),
}
_OLD_TOP_LEVELS = frozenset(("com", "edu", "gov", "int", "mil", "net", "org", "example"))  # RFC 1591, 2606
_WORD = re.compile(r"[^\W_]{3,}")
_NOT_A_LETTER = re.compile(r"[\W_]+")
_DATE = re.compile(  # RFC 5322 3.3, in a zone that exists
    r"\s*+(?:\w{3},\s*+)?\d\d?\s++\w{3}\s++\d{4}\s++\d\d?:\d\d(?::\d\d)?\s++"
    r"(?:[+-](?:0\d|1[0-4])(?:00|30|45)|GMT|UT|[ECMP][SD]T)"
)


def sign_names(message: Message, sender: Sender) -> list[str]:
    """Always at least one, so that a lesson without any is known to be older than the signs."""
    signs = [*_of_subject(message.subject), *_of_links(message.links)]
    if len(text := message.body.strip()) < SHORT_TEXT and len(text.split()) < FEW_WORDS:
        signs.append("sign:few words and a link" if message.links else "sign:few words")
    if "from" in sender.header:  # some corpora have no headers at all
        signs += _of_author(sender.name[:MAX_NAME], sender.domain)
        signs += _of_headers(message, sender)
    return signs or ["sign:nothing odd"]


def _of_subject(subject: str) -> Iterator[str]:
    if len(subject) > 10 and subject.isupper():
        yield "sign:subject in capitals"
    if subject and not subject[0].isalnum() and subject[0] not in "[(\"'\xa1\xbf\u201c\u201e\xab\u3010\u300c":
        yield "sign:subject starts with a symbol"
    if _is_disguised(subject):
        yield "sign:disguised subject"


def _of_links(hosts: Sequence[str]) -> Iterator[str]:
    domains = {*map(registered_domain, hosts)}
    if len(domains) == 1:
        yield "sign:links to one domain"
    if any(map(_has_new_top_level, domains)):
        yield "sign:link to a new top level"


def _of_author(name: str, domain: str) -> Iterator[str]:
    if not domain:
        yield "sign:from no address"
        return
    stem = domain.partition(".")[0]
    if stem in _FREE_PROVIDERS:
        yield "sign:from a free provider"
    if not stem.isalpha():
        yield "sign:from a domain with digits or hyphens"
    if _has_new_top_level(domain):
        yield "sign:from a new top level"
    if name and not _resemble(name.lower(), stem.replace("-", "")):
        yield "sign:name unlike its domain"
    if _is_disguised(name):
        yield "sign:disguised name"


def _of_headers(message: Message, sender: Sender) -> Iterator[str]:
    header, stem = sender.header, sender.domain.partition(".")[0]
    if stem not in _FREE_PROVIDERS and stem not in message.body.lower():
        yield "sign:text never names its domain"
    if (reply := sender.reply_domain) != sender.domain and not sender.is_from_list:
        is_free = reply.partition(".")[0] in _FREE_PROVIDERS
        yield "sign:replies go to a free provider" if is_free else "sign:replies go elsewhere"
    if "@" not in header.get("to", ""):
        yield "sign:to nobody"
    if message.subject[:3].lower() == "re:" and "in-reply-to" not in header and "references" not in header:
        yield "sign:reply to nothing"
    if " " * 5 in header.get("subject", "").partition("\n")[0]:
        yield "sign:gap in subject"
    if "date" in header and not _DATE.match(header["date"]):
        yield "sign:malformed date"


@lru_cache(1024)
def _has_new_top_level(domain: str) -> bool:
    """Countries' have two letters, or begin with xn--."""
    top = domain.rpartition(".")[2]
    return len(top) > 2 and top.isalpha() and top not in _OLD_TOP_LEVELS


def _resemble(name: str, stem: str) -> bool:
    return stem in _NOT_A_LETTER.sub("", name) or any(word in stem for word in _WORD.findall(name))


def _is_disguised(text: str) -> bool:
    return not text.isascii() and bool(fold(text).tricks)
