"""What one message shows of who sent it (RFC 5322 3.6.2), whoever it is for."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from milterd.core.delivery import Delivery
from milterd.core.senders.checks import UNCHECKED, checks_of
from milterd.core.senders.domains import own_domains
from milterd.core.senders.hops import Hop, arrival_of, hop_before
from milterd.core.settings import Trust
from milterd.core.text.charsets import text_of
from milterd.core.text.decoding import header_text
from milterd.core.text.domains import ascii_host, registered_domain
from milterd.core.text.message import Field

MAX_VALUE = 2048  # of a header with addresses or message ids
MAX_FORWARDINGS = 8

_QUOTED_OR_COMMENT = re.compile(
    r'"(?<!\\")(?:[^"\\]++|\\.)*+"(?!@)|\((?<!\\\()(?:[^()\\]++|\\.)*+\)', re.DOTALL
)
_ADDRESS = re.compile(r"(?<![^\s<>,;:()])([^\s<>,;:@()]++)@([^\s<>,;:@()\"]++)")
_USUAL_PERSON = re.compile(r'("[^"\\]*+"\s*+|[^"(<]*+)<([\w.+=-]++@[\w.-]++(?<!\.))>', re.ASCII)
_LIST_ITEM = re.compile(r'(?:"[^"]*+"|\([^()]*+\)|[^,;])++')
_IN_ANGLES = re.compile(r"<([^<>]*+)>")
_ENVELOPE_IN_RECEIVED = re.compile(r"\(envelope-from\s+<?([^\s<>)]*)")
_VIA = re.compile(r"via (?<=[ (]via )")
_FORWARDING = frozenset(("delivered-to", "x-forwarded-to", "x-forwarded-for", "resent-from", "resent-to"))
_LIST = frozenset(("list-id", "list-post", "mailing-list", "x-mailing-list", "x-beenthere"))
_AUTO_REPLY = frozenset(("x-autoreply", "x-autorespond", "x-auto-reply", "x-vacation"))


class Person(NamedTuple):
    name: str  # as a mail client displays it
    address: str
    domain: str


class Sender:
    """Addresses are in lower case, and each `domain` is a registered one. What few messages need is lazy."""

    def __init__(self, delivery: Delivery, fields: Sequence[Field], trust: Trust) -> None:
        self.fields = fields
        self.header: Mapping[str, str] = dict(reversed(fields))  # the topmost of each name
        self.arrival = arrival_of(delivery.connection, fields, trust.networks)
        self.hop = self.arrival.hop
        self.name, self.address, self.domain = person_in(self.header.get("from", "")[:MAX_VALUE])
        # Lists and sharing services send many people's mail from one address, as "Bob via Talk".
        self.author = f"{self.name} {self.address}" if _VIA.search(self.name) else self.address
        self._domains = trust.domains
        self.is_traced = self.hop is not None or self.arrival.is_inside
        envelope = delivery.envelope.sender
        self.envelope = self._recorded_envelope() if envelope is None else envelope.lower()
        self.envelope_domain = domain_of(self.envelope or "")
        self.route = ""  # record.py keeps it here, once it is needed
        self._hops_before: list[Hop | None] = []  # likewise
        self.checks = UNCHECKED
        if trust.authserv_id and "authentication-results" in self.header:
            self.checks = checks_of(fields, self.arrival.below, trust, self.domain, self.envelope_domain)
        # With two From headers, a checker and a mail client may each read another.
        if self.checks.result == "pass" and [name for name, _ in fields].count("from") > 1:
            self.checks = self.checks._replace(result="none")

    def _recorded_envelope(self) -> str | None:
        """Delivery agents write Return-Path. Exim and Haraka give spamd X-Envelope-From."""
        if self.fields and self.fields[0][0] == "x-envelope-from":
            return self.fields[0][1].strip("<> \t\n").lower()
        if "return-path" in self.header:
            return self.header["return-path"].strip("<> \t\n").lower()
        found = self.arrival.below and _ENVELOPE_IN_RECEIVED.search(self.fields[self.arrival.below - 1][1])
        return found[1].lower() if found else None

    @property
    def is_own(self) -> bool:
        """Whether From is at one of the domains in the settings."""
        return own_domains(self._domains).hold(self.address)

    @property
    def reply_domain(self) -> str:
        """Where an answer would go."""
        reply_to = self.header.get("reply-to")
        return (reply_to and person_in(reply_to[:MAX_VALUE]).domain) or self.domain

    @property
    def hop_before(self) -> Hop | None:
        if not self._hops_before:
            self._hops_before.append(self.hop and hop_before(self.hop, self.fields[self.arrival.below :]))
        return self._hops_before[0]

    @property
    def is_from_list(self) -> bool:
        """By its own word, like all that follows."""
        return not _LIST.isdisjoint(self.header)

    @property
    def is_forwarded(self) -> bool:
        return self.has_rewritten_envelope or bool(self.earlier_recipients)

    @property
    def is_circulated(self) -> bool:
        """Through a list, or through an alias that does a list's work without its headers."""
        addressed = self.header.get("to", "").count("@") + self.header.get("cc", "").count("@")
        return self.is_from_list or (addressed > 1 and bool(self.is_forwarded or self.hop_before))

    @property
    def has_rewritten_envelope(self) -> bool:
        """By the Sender Rewriting Scheme."""
        return (self.envelope or "").startswith(("srs0", "srs1"))

    @property
    def earlier_recipients(self) -> list[str]:
        """The site's own delivery agent writes such headers too, but above the rest."""
        if _FORWARDING.isdisjoint(self.header):
            return []
        fields = self.fields[self.arrival.below :]
        return [value[:MAX_VALUE] for name, value in fields if name in _FORWARDING][:MAX_FORWARDINGS]

    @property
    def is_bulk(self) -> bool:
        precedence = self.header.get("precedence", "").strip().lower()
        return "list-unsubscribe" in self.header or "list-id" in self.header or precedence in ("bulk", "list")

    @property
    def is_auto_reply(self) -> bool:
        """RFC 3834, and the forms from before it."""
        return (
            self.header.get("auto-submitted", "").lower().startswith("auto-replied")
            or self.header.get("precedence", "").lower().startswith(("auto", "junk"))
            or not _AUTO_REPLY.isdisjoint(self.header)
        )

    def people_in(self, *names: str) -> list[Person]:
        value = ",".join([self.header.get(name, "")[:MAX_VALUE] for name in names])
        return [person for person in map(person_in, _LIST_ITEM.findall(value)) if person.address]

    def ids_in(self, name: str) -> list[str]:
        return _IN_ANGLES.findall(self.header.get(name, "")[-MAX_VALUE:])


@lru_cache(2048)
def person_in(value: str) -> Person:
    """An address in the name is only part of the name."""
    if usual := _USUAL_PERSON.fullmatch(value):
        address = usual[2].lower()
        return Person(header_text(usual[1]).strip("\"'() \t\n"), address, domain_of(address))
    bare = _QUOTED_OR_COMMENT.sub(_blanked, value) if '"' in value or "(" in value else value
    angles = [found for found in _IN_ANGLES.finditer(bare) if "@" in found[1]]
    if not (found := _ADDRESS.search(bare, *angles[-1].span()) if angles else _ADDRESS.search(bare)):
        return Person(header_text(value).strip(), "", "")
    name = value[: angles[-1].start()] if angles else value[found.end() :]
    address = _spelled(found[1], found[2])
    return Person(header_text(name).strip("\"'() \t\n"), address, domain_of(address))


def domain_of(address: str) -> str:
    return registered_domain(address.rpartition("@")[2][-255:]) if "@" in address else ""


def _spelled(local: str, host: str) -> str:
    if not (local + host).isascii():
        local, host = text_of(local.encode("latin-1")), text_of(host.encode("latin-1"))
    return local.strip('"').lower() + "@" + ascii_host(host)


def _blanked(found: re.Match[str]) -> str:
    return " " * len(found[0])
