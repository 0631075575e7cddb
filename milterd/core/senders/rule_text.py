"""Reads a rule's sender and scope as people type them."""

import re

from milterd.core.addresses import bare_address, mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.senders.rules import MAX_LABELS, WHOLE_SITE
from milterd.core.settings import Settings
from milterd.core.text.domains import ascii_host

MAX_BYTES = 254  # of an address (RFC 5321 4.5.3.1.3). A scope and a sender together fit a key of the store

_HOST = re.compile(rf"[a-z0-9_-]+(?:\.[a-z0-9_-]+){{0,{MAX_LABELS - 1}}}")
_LOCAL_PART = re.compile(r'[^\s\0-\x1f\x7f@<>(),;:"*?]+')
_WHOLE_DOMAIN = re.compile(r"\*?@(?:\*?\.)?|\*?\.")


def scope_of(user: str | None, domain: str | None, settings: Settings) -> str:
    if domain is not None:
        if (
            not _HOST.fullmatch(host := ascii_host(domain.strip().removeprefix("@")))
            or len(host) >= MAX_BYTES
        ):
            raise MilterdError(f"'{domain}' is not a domain like example.com")
        return f"@{host}"
    if user is None:
        return WHOLE_SITE
    mailbox = mailbox_of(user, settings)
    if not mailbox.isprintable() or mailbox[:1] in "@" or len(mailbox.encode()) > MAX_BYTES:
        raise MilterdError(f"'{user}' is not a user's address")
    return mailbox


def sender_pattern(text: str) -> str:
    """Also takes a domain as SpamAssassin spells it: `*@example.com`, `*@*.example.com`, `*.example.com`."""
    plain = bare_address(text)
    if re.search(r"[@.].*[,;].*[@.]", plain):
        raise MilterdError(f"'{text}' names several senders; give each one apart")
    if whole_domain := _WHOLE_DOMAIN.match(plain):
        plain = plain[whole_domain.end() :]
    if "*" in plain or "?" in plain:
        raise MilterdError(f"'{text}' is a pattern; a rule names one address or one whole domain")
    local, at, host = plain.rpartition("@")
    pattern = local.lower() + at + (host := ascii_host(host))
    if not _HOST.fullmatch(host) or (at and not _LOCAL_PART.fullmatch(local)) or not plain.isprintable():
        raise MilterdError(f"'{text}' is not an address or a domain")
    if host.rpartition(".")[2].isdigit():
        raise MilterdError(f"'{text}' is an IP address; a rule names a mail address or a domain")
    if len(pattern.encode()) > MAX_BYTES:
        raise MilterdError(f"'{text[:40]}...' is longer than any address")
    return pattern


def typed_pattern(text: str) -> str:
    """For a new rule. A stray word must not cover a whole top-level domain."""
    if "." not in (plain := bare_address(text)).rstrip(". ") and "@" not in plain:
        raise MilterdError(f"'{text}' is not an address or a domain; a top-level domain begins with a dot")
    return sender_pattern(text)


def is_one_address(text: str) -> bool:
    """A sender chooses their From, and `*@example.com` there must not become a rule on that domain."""
    return "@" in (plain := bare_address(text)) and not _WHOLE_DOMAIN.match(plain)
