"""What is odd about a message, each oddity with its points.

Spam that copies a shop's mail has the shop's words, but seldom its name, its domain and its links together.
Wanted mail often has one sign or two, so only their sum counts. A sign that wanted mail hardly ever has is
worth two points. docs/text.md lists them.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import TypeAlias

from milterd.core.senders.hops import took_from_stranger
from milterd.core.senders.sender import MAX_VALUE, Sender, person_in
from milterd.core.text.domains import MAX_HOST, provider_domain, registered_domain
from milterd.core.text.folding import fold
from milterd.core.text.message import Message

FEW_WORDS, SHORT_TEXT = 15, 200  # the second is in characters, for scripts without spaces
FEW_ADDRESSES = 5  # of links and images. A company's template has more in its footer alone
MANY_RECIPIENTS = 5
GREETING = 300  # characters
MAX_NAME = 100

Signs: TypeAlias = Iterable[tuple[str, int]]

# Anyone can get an address at these, under many top-level domains.
_FREE_PROVIDERS = {
    *("126", "163", "aol", "gmail", "gmx", "hotmail", "icloud", "live", "mail", "outlook"),
    *("proton", "protonmail", "qq", "yahoo", "yandex"),
}
_SHORTENERS = {
    *("bit.ly", "clck.ru", "cutt.ly", "did.li", "goo.su", "is.gd", "ow.ly", "rb.gy", "rebrand.ly", "s.id"),
    *("shorturl.at", "t.co", "t.ly", "tiny.cc", "tinyurl.com", "u.to", "v.gd"),
}
_RISKY_FILES = {
    f"file .{extension}"
    for extension in ("exe", "hta", "htm", "html", "img", "iso", "js", "lnk", "scr", "shtml", "svg", "vbs")
}
_OLD_TOP_LEVELS = frozenset(("com", "edu", "gov", "int", "mil", "net", "org", "example"))  # RFC 1591, 2606
_PUBLIC_ADDRESS = re.compile(r"(?!(?:10|127|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.)[\d.]++")
_WORD = re.compile(r"[a-z\d]{3,}+|[^\W\0-\x7f]{2,}+")
_NOT_A_LETTER = re.compile(r"[\W_]+")
_ORNAMENT = re.compile(r"[!#$%*=^_~\u2190-\u2bff\U0001f000-\U0001faff]")
_NAMED_ADDRESS = re.compile(r"<(?<=[^\s,]\s<)")
_DATE = re.compile(  # RFC 5322 3.3, in a zone that exists
    r"\s*+(?:\w{3},\s*+)?\d\d?\s++\w{3}\s++\d{4}\s++\d\d?:\d\d(?::\d\d)?\s++"
    r"(?:[+-](?:0\d|1[0-4])(?:00|30|45)|GMT|UTC?|[ECMP][SD]T)"
)


def signs_of(message: Message, sender: Sender) -> dict[str, int]:
    signs = [_of_subject(message.subject), _of_content(message)]
    if "from" in sender.header:  # some corpora have no headers at all
        signs += _of_author(sender.name[:MAX_NAME], sender.domain), _of_headers(sender), _of_origin(sender)
    if "in-reply-to" not in sender.header:  # people who answer write briefly, and quote other people's links
        signs += _of_page(message, sender), _of_identity(message, sender), _of_recipients(message, sender)
    return dict(chain(*signs))


def _of_subject(subject: str) -> Signs:
    if _is_in_capitals(subject):
        yield "subject in capitals", 2
    if subject.count("!") > 1:
        yield "shouting subject", 2
    if _is_disguised(subject):
        yield "disguised subject", 2


def _of_content(message: Message) -> Signs:
    text, domains = message.body.strip(), {*map(registered_domain, message.links)}
    if domains and len(text) < SHORT_TEXT and len(text.split()) < FEW_WORDS:
        yield "few words and a link", 1
    if "!" in text and "!!" in text:  # one character is found many times faster
        yield "shouting text", 1
    if "hidden text" in message.traits:
        yield "hidden text", 2
    if not _RISKY_FILES.isdisjoint(message.traits):
        yield "risky attachment", 2
    if len(domains) <= FEW_ADDRESSES and not _SHORTENERS.isdisjoint(domains):
        yield "shortened link", 2
    yield from filter(None, map(_of_link, domains))


@lru_cache(1024)
def _of_link(domain: str) -> tuple[str, int] | None:
    if _PUBLIC_ADDRESS.fullmatch(domain):
        return "link to an IP address", 2
    return ("link to a new top level", 1) if _has_new_top_level(domain) else None


@lru_cache(1024)
def _of_author(name: str, domain: str) -> Signs:
    found = {
        ("from no address", 2): not domain,
        ("from a new top level", 2): _has_new_top_level(domain),
        ("name in capitals", 1): _is_in_capitals(name),
        ("ornaments in name", 2): _ORNAMENT.search(name),
        ("disguised name", 2): _is_disguised(name),
    }
    return [sign for sign, is_found in found.items() if is_found]


def _of_headers(sender: Sender) -> Signs:
    header, subject = sender.header, sender.header.get("subject", "")
    if "reply-to" in header and not sender.is_from_list:
        reply = person_in(header["reply-to"][:MAX_VALUE])
        if reply.address != sender.address and _stem(reply.domain) in _FREE_PROVIDERS:
            yield "replies go to a free provider", 2
    if " " * 5 in subject.partition("\n")[0]:
        yield "gap in subject", 2
    if not (subject.isascii() and header["from"].isascii()):
        yield "unencoded header", 1
    if "date" in header and not _DATE.match(header["date"]):
        yield "malformed date", 2
    if header.get("x-priority", "").lstrip().startswith(("1", "2")):
        yield "high priority", 1


def _of_recipients(message: Message, sender: Sender) -> Signs:
    to, cc = sender.header.get("to", "")[:MAX_VALUE], sender.header.get("cc", "")[:MAX_VALUE]
    if to.count("@") + cc.count("@") >= MANY_RECIPIENTS and not _NAMED_ADDRESS.search(to + cc):
        yield "many recipients without names", 2
    _, address, domain = person_in(to.partition(",")[0])
    if not domain or domain == sender.domain:
        return
    if _stem(domain) not in _FREE_PROVIDERS and domain in f"{sender.name} {message.subject}".lower():
        yield "names the recipient's domain", 2
    if address in message.body[:GREETING].lower():
        yield "greets an address", 1


def _of_origin(sender: Sender) -> Signs:
    if not (hop := sender.hop):
        return
    if not hop.name:
        yield "server without a name", 1
    if hop.helo and ("." not in hop.helo or hop.helo.rstrip("]").rpartition(".")[2].isdigit()):
        yield "server greets without a domain", 2
    if "dkim-signature" not in sender.header:
        yield "unsigned", 1
    if sender.checks.result == "fail":
        yield "failed checks", 2
    # Servers make up an id for mail that has none. A milter sees the message before its own MTA does so.
    host = sender.header.get("message-id", "")[-MAX_HOST:].strip("<> \t\n").rpartition("@")[2]
    if not host or (not host.endswith(sender.domain) and took_from_stranger(host, sender.fields)):
        yield "no message id of its own", 2


def _of_page(message: Message, sender: Sender) -> Signs:
    schemes = [each[:5].lower() for each in message.addresses]
    plain, secure = schemes.count("http:"), schemes.count("https")
    if 0 < plain + secure <= FEW_ADDRESSES:
        yield "thin page", 1
    if plain and not secure and "dkim-signature" in sender.header:  # or it has its point for being outdated
        yield "no secure link", 1
    if message.links and all(map(_is_hosted, message.links)):
        yield "links only to free hosting", 1


def _of_identity(message: Message, sender: Sender) -> Signs:
    if not sender.domain:
        return
    name, stem, text = sender.name[:MAX_NAME].lower(), _stem(sender.domain), message.body.lower()
    words = _WORD.findall(name)
    if not name:
        yield "from no name", 1
    if stem not in text and not any(word in text for word in words):
        yield "text never names its sender", 1
    if message.subject[:3].lower() == "re:" and "references" not in sender.header and "\n>" not in text:
        yield "reply to nothing", 1
    if stem in _FREE_PROVIDERS or not message.links:  # a private person has no site of their own
        return
    if message.addresses and _is_unlike(name, words, stem.replace("-", "")):
        yield "name unlike its domain", 1
    if not sender.is_from_list and not any(stem in host for host in message.links):
        yield "links only elsewhere", 1


@lru_cache(1024)
def _is_hosted(host: str) -> bool:
    """Under a name that its provider gives to anyone."""
    return provider_domain(host) != registered_domain(host)


def _stem(domain: str) -> str:
    return domain.partition(".")[0]


def _has_new_top_level(domain: str) -> bool:
    """Countries' have two letters, or begin with xn--."""
    top = domain.rpartition(".")[2]
    return len(top) > 2 and top.isalpha() and top not in _OLD_TOP_LEVELS


def _is_unlike(name: str, words: Sequence[str], stem: str) -> bool:
    """A name in another script than its domain's cannot be compared with it."""
    latin = [word for word in words if word.isascii()]
    return bool(latin) and not any(word in stem for word in latin) and stem not in _NOT_A_LETTER.sub("", name)


def _is_in_capitals(text: str) -> bool:
    """An acronym in a script without capitals is not."""
    return text.isupper() and sum(map(str.isupper, text)) > 8


def _is_disguised(text: str) -> bool:
    return not text.isascii() and bool(fold(text).tricks)
