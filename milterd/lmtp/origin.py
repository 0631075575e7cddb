"""Who handed a message to Postfix, from XFORWARD (Postfix's XFORWARD_README) and its Received header.

XFORWARD carries no login, but the header does (RFC 3848). Policy services and milters put their own
headers above it, so it is found by the queue id, which a sender cannot know beforehand.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import islice

from milterd.core.addresses import is_in_domains, mailbox_of, policy_name_of
from milterd.core.delivery import Client, Delivery, Envelope
from milterd.core.outgoing import View, with_direction
from milterd.core.rewriting import head_end
from milterd.core.settings import Settings
from milterd.lmtp.wire import Path, from_xtext

MAX_SEARCHED = 256 * 1024  # for that header; what local programs put above it takes a few kilobytes
MAX_RECEIVED = 5  # that are looked at. Others above Postfix's own are rare
RECEIVED = re.compile(rb"^Received: (.*(?:\n[ \t].*)*)", re.MULTILINE)
# The client chooses its HELO name, but cannot begin a line.
BY = re.compile(rb"(?:\A|\n\t)by (\S+) \(([^\n]*?)\)(?: with (\w+))?\s+id (\w+)")
WITH_LOGIN = re.compile(rb"(?:E|UTF8)SMTPS?A")


def delivery_of(
    xforward: Mapping[str, str], sender: Path, recipients: Sequence[Path], raw: bytes, settings: Settings
) -> Delivery:
    address, name, helo, queue_id = (value_of(xforward, key) for key in ("ADDR", "NAME", "HELO", "IDENT"))
    server, is_ours = _trace(raw[:MAX_SEARCHED], queue_id)
    client = Client(address.lower().removeprefix("ipv6:"), name, helo, bool(is_ours), server)
    envelope = Envelope(sender.address, tuple(_scored_as(each, settings) for each in recipients), queue_id)
    view = View([each.original for each in recipients], int(bool(server)), may_have_login=is_ours is None)
    return with_direction(Delivery(raw, envelope, client), settings, view)


def alias_of(recipient: Path, settings: Settings) -> str:
    """The site's address that led to the recipient. A forwarder's ORCPT names one at another site."""
    original, domains = recipient.original, settings.trust.domains
    return (
        original
        if original != recipient.address and (not domains or is_in_domains(original, domains))
        else ""
    )


def _scored_as(recipient: Path, settings: Settings) -> str:
    """An address under a catch-all may have a policy of its own."""
    if settings.policy_for and (original := recipient.original):
        mailbox = mailbox_of(recipient.address, settings)
        if mailbox_of(original, settings) == mailbox != policy_name_of(original, settings):
            return original
    return recipient.address


def value_of(xforward: Mapping[str, str], name: str) -> str:
    """Empty if Postfix does not know it."""
    value = xforward.get(name, "")
    return "" if value in ("[UNAVAILABLE]", "[TEMPUNAVAIL]", "unknown") else from_xtext(value)


def _trace(raw: bytes, queue_id: str) -> tuple[str, bool | None]:
    """The host's name, and whether the message came with a login or from a local account.

    None where that is hidden, as sites do for their users' privacy.
    """
    for field in islice(RECEIVED.finditer(raw, 0, head_end(raw)), MAX_RECEIVED):
        if (by := BY.search(field[1][:4096])) and by[4].decode() == queue_id:
            server, comment, protocol = by[1].decode(errors="replace"), by[2], by[3]
            if b", from userid " in comment:
                return server, True
            return server, bool(WITH_LOGIN.fullmatch(protocol)) if protocol else None
    return "", None
