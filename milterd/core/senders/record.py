"""What a lesson keeps of its sender: hashes, from which `table.py` builds the mailbox's table.

    identity (8 bytes) | msgpack of Facts | its Message-ID (8) | the one that it answers (8)

Records are stored, so a later release may add fields at the end of Facts, but not change any.
An identity is an address together with what stands behind it. A forger has the address, but neither
the passed checks nor the way by which the owner's mail arrives, and so has another identity.
"""

import re
from _blake2 import blake2b  # where hashlib has it from; hashlib itself would load OpenSSL
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgpack

from milterd.core.senders.lookalikes import name_shape, shapes_of
from milterd.core.senders.sender import Person, Sender

KEY_BYTES = 8
MAX_RECIPIENTS = 20  # of a sent message. More make a circular, not a correspondence
MAX_SHAPED_DOMAINS = 3  # among them
NO_ID = bytes(KEY_BYTES)

_LIST_HOSTS = ("list.", "lists.", "listserv.", "groups.", "googlegroups.", "vger.", "mailman.", "freelists.")
# Mailers make up such an address for each message, so their name always comes with a strange one.
_ONE_OFF = re.compile(r"\d{5}|^.{32}")
_LIST_NAMES = ("list", "-l", "users", "dev", "devel", "discuss", "announce")


class Party(NamedTuple):
    """A sender or a recipient."""

    address: int
    name: int  # or 0
    domain: int
    shapes: Sequence[int]


class Facts(NamedTuple):
    author: Party
    way: int  # the identity that it would have if nothing had been checked
    brand: int  # an identity by name and domain, which holds when the part before the @ changes
    carrier: int  # the list or forwarder that passed it on, or 0
    list_address: int  # where to post to its list, or 0
    recipients: Sequence[Party]  # only of mail that may be the user's own
    is_traced: bool  # it shows how it arrived
    has_passed: bool
    replies_elsewhere: bool
    is_auto_reply: bool
    is_public: bool  # it came from a list, or seems to go to one
    is_inside: bool
    is_bulk: bool
    is_circulated: bool  # its author wrote to a crowd, which the user is part of


@lru_cache(4096)
def key_of(text: str) -> int:
    """Strong enough that nobody can make up an address with the key of another."""
    return int.from_bytes(blake2b(text.encode("utf-8", "replace"), digest_size=KEY_BYTES).digest())


def identity_of(sender: Sender) -> int:
    return key_of(f"{sender.author} {_proof(sender)}")


def identities_of(sender: Sender) -> list[bytes]:
    """Under which a lesson of this sender may stand. One that was taught without its Received headers
    has only the address to go by."""
    proofs = [
        _proof(sender),
        *(["unknown"] * (sender.checks.result != "fail")),
        *(["inside"] * (not sender.hop)),
    ]
    return [key_of(f"{sender.author} {proof}").to_bytes(KEY_BYTES) for proof in proofs]


def way_of(sender: Sender) -> int:
    return key_of(f"{sender.author} {_route(sender)}")


def brand_of(sender: Sender) -> int:
    return key_of(f"{sender.name or sender.address} {sender.domain} {_proof(sender)}")


def record_of(sender: Sender) -> bytes:
    recipients = [] if sender.hop else sender.people_in("to", "cc", "bcc")
    is_passed_on = sender.is_from_list or sender.is_forwarded or sender.hop_before
    post_to = list_address(sender)
    facts = Facts(
        _party(Person(sender.name if sender.author == sender.address else "", sender.author, sender.domain)),
        way_of(sender),
        brand_of(sender),
        key_of(sender.hop.owner) if sender.hop and is_passed_on else 0,
        key_of(post_to) if post_to else 0,
        _parties(recipients[:MAX_RECIPIENTS]),
        sender.is_traced,
        sender.checks.result == "pass",
        sender.reply_domain != sender.domain,
        sender.is_auto_reply,
        sender.is_from_list or any(_seems_a_list(person.address) for person in recipients),
        sender.arrival.is_inside,
        sender.is_bulk,
        sender.is_circulated,
    )
    identity = identity_of(sender).to_bytes(KEY_BYTES)
    return b"".join((identity, msgpack.packb(facts), _id(sender, "message-id"), _id(sender, "in-reply-to")))


def facts_in(record: bytes) -> Facts:
    """Takes a record without its two ids."""
    author, way, brand, carrier, post_to, recipients, *flags = msgpack.unpackb(record[KEY_BYTES:])
    parties = [*map(Party._make, recipients)]
    return Facts._make((Party._make(author), way, brand, carrier, post_to, parties, *flags))


def list_address(sender: Sender) -> str:
    """RFC 2369 3.4."""
    urls = [url for url in sender.ids_in("list-post") if url.lower().startswith("mailto:")]
    return urls[0].lower().removeprefix("mailto:").partition("?")[0] if urls else ""


def _proof(sender: Sender) -> str:
    result = sender.checks.result
    return result if result == "pass" else f"{_route(sender)} fail" if result == "fail" else _route(sender)


def _route(sender: Sender) -> str:
    """Anyone can send through a list, a forwarder or a backup MX, so the hop before it counts too."""
    if not (hop := sender.hop):
        return "inside" if sender.arrival.is_inside else "unknown"
    if not sender.route:
        owner = hop.owner
        envelope = "" if sender.envelope_domain == sender.domain else sender.envelope_domain
        is_direct = owner == sender.domain and not (
            sender.is_own or sender.is_from_list or sender.is_forwarded
        )
        before = None if is_direct else sender.hop_before
        sender.route = f"{owner},{envelope},{before.owner if before else ''}"
    return sender.route


def _id(sender: Sender, header: str) -> bytes:
    ids = sender.ids_in(header)
    return key_of(ids[-1]).to_bytes(KEY_BYTES) if ids else NO_ID


@lru_cache(1024)
def _party(person: Person) -> Party:
    if not person.address:
        return Party(0, 0, 0, ())
    name = 0 if _ONE_OFF.search(person.address.rpartition("@")[0]) else name_shape(person.name)
    return Party(key_of(person.address), name, key_of(person.domain), shapes_of(person.domain))


def _parties(people: Sequence[Person]) -> list[Party]:
    """A domain's slips are the larger part, and are needed only once."""
    shaped: set[str] = set()
    parties = []
    for person in people:
        is_first = person.domain not in shaped and len(shaped) < MAX_SHAPED_DOMAINS
        party = _party(person)
        parties.append(party if is_first else party._replace(shapes=party.shapes[:1]))
        shaped.add(person.domain)
    return parties


def _seems_a_list(address: str) -> bool:
    local, _, host = address.rpartition("@")
    return host.startswith(_LIST_HOSTS) or local.endswith(_LIST_NAMES)
