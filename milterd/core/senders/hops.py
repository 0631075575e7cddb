"""Follows a message's Received headers (RFC 5321 4.4, RFC 3848) to the first hop outside the site.

The site's own hosts wrote the headers down to that hop, and the sender may have written all below it.
The forms of Postfix, Sendmail, Exim, qmail and Exchange are understood. A header without a client's
address was written for a local hand-over, and is passed over.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv6Address, ip_network
from itertools import islice
from typing import NamedTuple

from milterd.core.delivery import Client
from milterd.core.text.domains import registered_domain
from milterd.core.text.message import Field

MAX_BEFORE_ID = 1500  # characters: three host names, and notes on TLS
MAX_HOPS_BELOW = 8  # that are searched for whoever gave the message to a list or forwarder
MAX_RECEIVED = 16  # that are searched for a host
PRIVATE = (
    *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"),
    *("::1/128", "fc00::/7", "fe80::/10"),
)

_IP = r"(?:IPv6:)?([\d.]{7,15}+|[\da-f]{0,4}+:[\da-f:.]{1,44}+)(?:%\w+)?"
_COMMENTS = r"(?:\s|\((?:[^()]++|\([^()]*+\)|(?!))*+\)|(?!))*+"  # core/text/__init__.py explains (?!)
# The client chooses its HELO, which may look like an address. So what the server added in brackets wins.
_CLIENT = re.compile(
    rf"from\s+(\S+)\s+(?:\([EH][EH]LO (\S+)\)\s+)?"
    rf"(?:\((?:(\S+)\s+|\S+@)?\[{_IP}\](\s+\(may\s+be)?|\((?:\w+@)?{_IP}\)|\[{_IP}\])?",
    re.IGNORECASE,
)
_BARE_ADDRESS = re.compile(rf"\[?{_IP}(?:\]|$)", re.IGNORECASE)
_PROTOCOL = re.compile(rf"from\s+\S+(?:\s+\[\S+)?{_COMMENTS}by\s+\S+{_COMMENTS}with\s+(\w+)", re.IGNORECASE)
_ID = re.compile(r"id (?<=\sid )")
_SERVER = re.compile(r"by(?<=\sby)\s++([^\s;(]++)")
_EXIM_HELO = re.compile(r"helo=([^\s)]+)")
_NUMBER = re.compile(r"[1-9]\d*")
_IPV4_MAPPED = bytes(10) + b"\xff\xff"
_LOGINS = frozenset(("esmtpa", "esmtpsa", "utf8smtpa", "utf8smtpsa", "asmtp", "http", "https"))
_HAND_OVERS = ("lmtp", "utf8lmtp", "imap", "pop")  # final delivery, and fetchmail


class Hop(NamedTuple):
    address: str
    name: str  # its reverse name, if that leads back to the address
    helo: str
    network: str  # its /24, or its /48. Empty inside the site
    owner: str  # what stays the same when a sender's mail comes from another of its servers


class Arrival(NamedTuple):
    hop: Hop | None = None  # the first outside the site. None if the message began inside, or shows no hop
    below: int = 0  # the index of the first field under the site's last Received header
    is_inside: bool = False
    has_logged_in: bool = False


def arrival_of(connection: Client, fields: Sequence[Field], networks: tuple[str, ...]) -> Arrival:
    network = connection.address and _outside_network(connection.address, networks)
    if network and connection.is_ours:
        return Arrival(is_inside=True, has_logged_in=True)
    if network:
        hop = _hop(connection.address, connection.name, connection.helo, network)
        # A content filter sees the MTA's own header for this hop, and a milter does not.
        for below, (name, value) in enumerate(fields, 1):
            if name == "received":
                if ":" not in hop.address and hop.address not in value:
                    break
                top, _ = _read(value, networks)
                is_shown = top and top.network == network and _packed(top.address) == _packed(hop.address)
                return Arrival(hop, below if is_shown else 0)
        return Arrival(hop)
    is_inside, has_logged_in = bool(connection.address), False
    for below, (name, value) in enumerate(fields, 1):
        if name == "received":
            found, protocol = _read(value, networks)
            is_inside, has_logged_in = True, has_logged_in or protocol in _LOGINS
            if found and found.network and not protocol.startswith(_HAND_OVERS):
                if protocol in _LOGINS:
                    break
                return Arrival(found, below)
    return Arrival(None, 0, is_inside, has_logged_in)


def is_inside(address: str, networks: tuple[str, ...]) -> bool:
    return _outside_network(address, networks) == ""


def hop_before(first: Hop, fields_below: Sequence[Field]) -> Hop | None:
    """Who, by the outside hop's own word, gave it the message. That word must never prove anything alone."""
    left = MAX_HOPS_BELOW
    for name, value in fields_below:
        if name == "received":
            hop, protocol = _read(value, ())
            if hop and hop.network and protocol in _LOGINS:
                break
            if hop and hop.network not in ("", first.network) and hop.owner != first.owner:
                return hop
            if not (left := left - 1):
                break
    return None


def took_from_stranger(host: str, fields: Sequence[Field]) -> bool:
    """Whether, by its own Received header, this host got the message from another domain without a login."""
    received = islice((value for name, value in fields if name == "received"), MAX_RECEIVED)
    for value in received:
        if host in value and host in _SERVER.findall(value, 0, MAX_BEFORE_ID):
            hop, protocol = _read(value, ())
            if hop and hop.network and protocol not in _LOGINS:
                return registered_domain(hop.helo) != registered_domain(host.lower())
    return False


def _read(received: str, networks: tuple[str, ...]) -> tuple[Hop | None, str]:
    """The client, and the protocol. All that is needed stands before the id, and is often the same."""
    end = _ID.search(received, len("from id"), MAX_BEFORE_ID)
    return _read_start(received[: end.start() if end else MAX_BEFORE_ID], networks)


@lru_cache(2048)
def _read_start(received: str, networks: tuple[str, ...]) -> tuple[Hop | None, str]:
    if not (found := _CLIENT.match(received)):
        return None, ""
    first, qmail_helo, name, address, is_unconfirmed, in_parentheses, in_brackets = found.groups("")
    address, helo = address or in_parentheses or in_brackets, qmail_helo or first
    if not address:
        if not (bare := _BARE_ADDRESS.match(first)):
            return None, ""
        address, first = bare[1], ""
    if not name and "(Exim " in received:
        name, helo = first, exim_helo[1] if (exim_helo := _EXIM_HELO.search(received)) else helo
    if (network := _outside_network(address, networks)) is None:
        return None, ""
    name = "" if is_unconfirmed or "." not in name else name.rpartition("@")[2]
    protocol = _PROTOCOL.match(received)
    return _hop(address, name, helo, network), protocol[1].lower() if protocol else ""


@lru_cache(1024)
def _hop(address: str, name: str, helo: str, network: str) -> Hop:
    name = name.lower().rstrip(".")
    # A name that spells out the address is a provider's name for any of its customers.
    is_telling = name and sum(map(_NUMBER.findall(name).__contains__, address.split("."))) < 3
    return Hop(address, name, helo.lower(), network, registered_domain(name) if is_telling else network)


@lru_cache(4096)
def _outside_network(text: str, networks: tuple[str, ...]) -> str | None:
    """Empty for an address inside the site, and None for what is no address."""
    if not (packed := _packed(text)):
        return None
    number = int.from_bytes(packed)
    for mask, starts in _inside(networks, 4 if len(packed) == 4 else 6).items():
        if number & mask in starts:
            return ""
    return f"{packed[0]}.{packed[1]}.{packed[2]}" if len(packed) == 4 else packed[:6].hex(":", 2)


def _packed(address: str) -> bytes:
    """Empty for what is no address. The same for all spellings: Sendmail writes out every zero."""
    try:
        packed = IPv6Address(address).packed if ":" in address else bytes(map(int, address.split(".")))
    except ValueError:
        return b""
    return packed.removeprefix(_IPV4_MAPPED) if len(packed) == (16 if ":" in address else 4) else b""


@lru_cache(8)
def _inside(networks: tuple[str, ...], version: int) -> dict[int, set[int]]:
    """The first addresses of the site's networks, by their mask."""
    starts: dict[int, set[int]] = {}
    for text in (*PRIVATE, *networks):
        if (network := ip_network(text, strict=False)).version == version:
            starts.setdefault(int(network.netmask), set()).add(int(network.network_address))
    return starts
