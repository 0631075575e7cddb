"""Allow and block rules: their form, and which of them could cover a message."""

from typing import Literal, NamedTuple, TypeAlias

from milterd.core.senders.sender import Sender
from milterd.core.text.domains import ascii_host

Action: TypeAlias = Literal["allow", "block", "reject"]

WHOLE_SITE = ""
MAX_LABELS = 8  # of a domain in a rule


class Rule(NamedTuple):
    scope: str  # a mailbox, "@" and one of the site's domains, or WHOLE_SITE
    sender: str  # an address, or a domain, which covers its subdomains
    action: Action


def scopes_for(mailbox: str | None) -> tuple[str, ...]:
    """The narrowest first."""
    if not mailbox:
        return (WHOLE_SITE,)
    _, at, domain = mailbox.rpartition("@")
    return (mailbox, at + ascii_host(domain), WHOLE_SITE) if at else (mailbox, WHOLE_SITE)


def names_of(sender: Sender) -> list[str]:
    """What a rule for this message could name, in no order."""
    names = _patterns(sender.address)
    return names + _patterns(sender.envelope) if sender.envelope else names


def patterns_for(sender: Sender) -> list[tuple[str, bool]]:
    """The same, the narrowest first, and whether an allow may name it.

    An allow holds for the envelope's address only if the checks back it, as nobody sees that address.
    """
    may_allow = sender.checks.result != "fail"
    patterns = dict.fromkeys(_patterns(sender.address), may_allow)
    if not sender.envelope or sender.envelope == sender.address:
        return [*patterns.items()]
    may_allow &= sender.envelope_domain in sender.checks.passed
    for pattern in _patterns(sender.envelope):
        patterns.setdefault(pattern, may_allow)
    return sorted(patterns.items(), key=lambda item: -MAX_LABELS if "@" in item[0] else -item[0].count("."))


def _patterns(address: str) -> list[str]:
    local, at, host = address.rpartition("@")
    if not at:
        return []
    patterns = [address, f"{local.partition('+')[0]}@{host}"] if "+" in local else [address]
    if host.count(".") >= MAX_LABELS:
        host = ".".join(host.rsplit(".", MAX_LABELS)[1:])
    while host:
        patterns.append(host)
        host = host.partition(".")[2]
    return patterns
