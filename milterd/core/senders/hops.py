"""Follows a message's Received headers (RFC 5321 4.4, RFC 3848) to the first hop outside the site.

The site's own hosts wrote the headers down to that hop, and the sender may have written all below it.
The forms of Postfix, Sendmail, Exim, qmail and Exchange are understood. A header without a client's
address was written for a local hand-over, and is passed over.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network
from typing import NamedTuple

from milterd.core.delivery import Client
from milterd.core.text.domains import registered_domain
from milterd.core.text.message import Field

MAX_HOPS = 50  # Postfix's hopcount_limit
MAX_HOPS_BELOW = 8  # that are searched for whoever gave the message to a list or forwarder
PRIVATE = (
    *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"),
    *("::1/128", "fc00::/7", "fe80::/10"),
)

_IP = r"(?:IPv6:)?([\d.]{7,15}+|[\da-f]{0,4}+:[\da-f:.]{1,44}+)(?:%\w+)?"
_COMMENTS = r"(?:\s|\((?:[^()]++|\([^()]*+\))*+\))*+"
# The client chooses its HELO, which may look like an address. So what the server added in brackets wins.
_CLIENT = re.compile(
    rf"from\s+(\S+)\s+(?:\([EH][EH]LO (\S+)\)\s+)?"
    rf"(?:\((?:(\S+)\s+|\S+@)?\[{_IP}\](\s+\(may\s+be)?|\((?:\w+@)?{_IP}\)|\[{_IP}\])?",
    re.IGNORECASE,
)
_BARE_ADDRESS = re.compile(rf"\[?{_IP}(?:\]|$)", re.IGNORECASE)
_PROTOCOL = re.compile(rf"from\s+\S+(?:\s+\[\S+)?{_COMMENTS}by\s+\S+{_COMMENTS}with\s+(\w+)", re.IGNORECASE)
_EXIM_HELO = re.compile(r"helo=([^\s)]+)")
_NUMBER = re.compile(r"[1-9]\d*")
_LOGINS = frozenset(("esmtpa", "esmtpsa", "utf8smtpa", "utf8smtpsa", "asmtp", "http", "https"))
_HAND_OVERS = ("lmtp", "utf8lmtp", "imap", "pop")  # final delivery, and fetchmail


class Hop(NamedTuple):
    address: str
    name: str  # its reverse name, if that leads back to the address
    helo: str
    network: str  # its /24, or its /48

    @property
    def owner(self) -> str:
        """What stays the same when a sender's mail comes from another of its servers."""
        return _owner(self.name, self.address) or self.network


class Arrival(NamedTuple):
    hop: Hop | None = None  # the first outside the site. None if the message began inside, or shows no hop
    below: int = 0  # the index of the first field under the site's last Received header
    is_inside: bool = False
    has_logged_in: bool = False


def arrival_of(connection: Client, fields: Sequence[Field], networks: tuple[str, ...]) -> Arrival:
    places = [index for index, field in enumerate(fields) if field[0] == "received"][:MAX_HOPS]
    network = connection.address and _outside_network(connection.address, networks)
    if network and connection.is_ours:
        return Arrival(is_inside=True, has_logged_in=True)
    if network:
        # A content filter sees the MTA's own header for this hop, and a milter does not.
        top = _hop_in(fields[places[0]][1], networks) if places else None
        is_shown = top is not None and _same_address(top.address, connection.address)
        hop = Hop(connection.address, connection.name.lower(), connection.helo.lower(), network)
        return Arrival(hop, places[0] + 1 if is_shown else 0)
    has_logged_in = False
    for index in places:
        if not (found := _hop_in(fields[index][1], networks)):
            continue
        protocol = _protocol_in(fields[index][1])
        has_logged_in |= protocol in _LOGINS
        if found.network and not protocol.startswith(_HAND_OVERS):
            if protocol in _LOGINS:
                break
            return Arrival(found, index + 1)
    return Arrival(is_inside=bool(places or connection.address), has_logged_in=has_logged_in)


def is_inside(address: str, networks: tuple[str, ...]) -> bool:
    return _outside_network(address, networks) == ""


def hop_before(arrival: Arrival, fields: Sequence[Field]) -> Hop | None:
    """Who, by the outside hop's own word, gave it the message. That word must never prove anything alone."""
    values = [value for name, value in fields[arrival.below :] if name == "received"]
    for value in values[:MAX_HOPS_BELOW]:
        if (first := arrival.hop) and (hop := _hop_in(value, ())) and hop.network:
            if _protocol_in(value) in _LOGINS:
                break
            if hop.network != first.network and hop.owner != first.owner:
                return hop
    return None


def _hop_in(received: str, networks: tuple[str, ...]) -> Hop | None:
    """Its network is empty if it is inside the site."""
    if not (found := _CLIENT.match(received)):
        return None
    first, qmail_helo, name, address, is_unconfirmed, in_parentheses, in_brackets = found.groups("")
    address, helo = address or in_parentheses or in_brackets, qmail_helo or first
    if not address:
        if not (bare := _BARE_ADDRESS.match(first)):
            return None
        address, first = bare[1], ""
    if "(Exim " in received and "(Exim " in (own := received.partition("<")[0]):
        name, helo = first, exim_helo[1] if (exim_helo := _EXIM_HELO.search(own)) else helo
    if (network := _outside_network(address, networks)) is None:
        return None
    name = "" if is_unconfirmed or "." not in name else name.rpartition("@")[2].lower().rstrip(".")
    return Hop(address, name, helo.lower(), network)


@lru_cache(1024)
def _owner(name: str, address: str) -> str:
    """A name that spells out the address is a provider's name for any of its customers."""
    is_generic = sum(map(_NUMBER.findall(name).__contains__, address.split("."))) >= 3
    return "" if is_generic else registered_domain(name)


def _protocol_in(received: str) -> str:
    found = _PROTOCOL.match(received)
    return found[1].lower() if found else ""


def _same_address(one: str, other: str) -> bool:
    return one == other or ip_address(one) == ip_address(other)  # Sendmail writes out every zero


@lru_cache(4096)
def _outside_network(text: str, networks: tuple[str, ...]) -> str | None:
    """Empty for an address inside the site, and None for what is no address."""
    try:
        address = ip_address(text)
    except ValueError:
        return None
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    number = int(address)
    for mask, starts in _inside(networks, address.version).items():
        if number & mask in starts:
            return ""
    if address.version == 4:
        return text.rpartition(":")[2].rpartition(".")[0]
    return address.packed[:6].hex(":", 2)


@lru_cache(8)
def _inside(networks: tuple[str, ...], version: int) -> dict[int, set[int]]:
    """The first addresses of the site's networks, by their mask."""
    starts: dict[int, set[int]] = {}
    for text in (*PRIVATE, *networks):
        if (network := ip_network(text, strict=False)).version == version:
            starts.setdefault(int(network.netmask), set()).add(int(network.network_address))
    return starts
