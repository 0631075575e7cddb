"""Reads rules as people write them: typed, in a plain list, or in SpamAssassin's settings."""

import re
from collections.abc import Callable

from milterd.core.addresses import mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.senders.rules import MAX_LABELS, WHOLE_SITE, Action, Rule
from milterd.core.settings import Settings
from milterd.core.text.domains import ascii_host

MAX_BYTES = 254  # of an address (RFC 5321 4.5.3.1.3). A scope and a sender together fit a key of the store

_HOST = re.compile(rf"[a-z0-9_-]+(?:\.[a-z0-9_-]+){{0,{MAX_LABELS - 1}}}")
_LOCAL_PART = re.compile(r'[^\s\0-\x1f\x7f@<>(),;:"*?]+')
_WHOLE_DOMAIN = re.compile(r"\*?@(?:\*?\.)?|\*?\.")
_NAMED = re.compile(r"[^<>@#_]*<([^<>\s@]+@[^<>\s]+)>[\s,;]*")  # a line of an address book
_COMMENT = re.compile(r"(?:^|\s)#.*")
_ALLOWING = re.compile(r"(?:def_)?(?:welcome|white)list_(?:from|auth|from_spf)")
_BLOCKING = re.compile(r"(?:block|black)list_from")
_ABOUT_SENDERS = re.compile(r"\w*(?:welcome|white|block|black)list_(?:from|auth)\w*")
_SETTING = re.compile(r"[a-z_][a-z0-9_]*")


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
    plain = text.strip().removeprefix("<").removesuffix(">")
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
    if "." not in text.rstrip(". ") and "@" not in text:
        raise MilterdError(f"'{text}' is not an address or a domain; a top-level domain begins with a dot")
    return sender_pattern(text)


def is_one_address(text: str) -> bool:
    """A sender chooses their From, and `*@example.com` there must not become a rule on that domain."""
    return "@" in text and not _WHOLE_DOMAIN.match(text.strip().removeprefix("<"))


def rules_in(text: str, scope: str, plain: Action | None, report: Callable[[int, str], None]) -> list[Rule]:
    """From SpamAssassin's settings, or from a list of senders, which all get the action `plain`.

    Calls `report` with the number of each line that is about senders and cannot be taken.
    """
    rules = []
    for number, line in enumerate(text.splitlines(), 1):
        if plain and (named := _NAMED.fullmatch(line)):
            line = named[1]
        words = _COMMENT.sub("", line).replace(",", " ").split()
        action, first = plain, words[0].lower().replace("-", "_") if words else ""
        if _ALLOWING.fullmatch(first):
            action, words = "allow", words[1:]
        elif _BLOCKING.fullmatch(first):
            action, words = "reject" if plain == "reject" else "block", words[1:]
        elif _ABOUT_SENDERS.fullmatch(first):
            report(number, f"{words[0]} has no equivalent")
            continue
        elif not words or (_SETTING.fullmatch(first) and (len(words) > 1 or not plain or first == "endif")):
            continue  # another of SpamAssassin's settings
        if action is None:
            report(number, "a plain list needs 'milterd allow --import' or 'milterd block --import'")
            break
        for word in words:
            try:
                rules.append(Rule(scope, typed_pattern(word), action))
            except MilterdError as error:
                report(number, str(error))
    return rules
