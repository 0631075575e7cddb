"""The one rule that turns an address or login into a mailbox name, in scoring and learning alike."""

import re
from contextlib import suppress

from milterd.core.senders.domains import own_domains
from milterd.core.settings import Settings
from milterd.core.text.domains import ascii_host

MAX_ADDRESS = 320  # RFC 5321 allows 254
MAX_ALIAS_STEPS = 16
MAX_TARGETS = 1000  # Postfix's virtual_alias_expansion_limit
# Compiled on first use. A name may be an address itself, but not a list of them.
NAMED = r'(?:"[^"]*"\s*|[^<>@]*|[^<>\s,;]*\s*)<([^<>]*)>'
QUOTES = ('""', "''", "\u201c\u201d")


def mailbox_of(address: str, settings: Settings) -> str:
    """Lower-cases, completes a bare login, follows aliases and drops a +tag.

    An alias with several targets is nobody's mailbox, so it stands for itself.
    """
    return _follow(address, settings)[0]


def bare_address(text: str) -> str:
    """As people copy one: `Ann <ann@example.com>`, in quotes, with `mailto:`, or with a list's comma."""
    text = text.strip().strip(",; ")
    if text[:1] + text[-1:] in QUOTES:
        text = text[1:-1]
    if text.endswith(">") and (named := re.fullmatch(NAMED, text)):
        text = named[1]
    return text.strip().removeprefix("mailto:")


def policy_name_of(address: str, settings: Settings) -> str:
    """Whose policy applies: the mailbox's, unless the address is under a catch-all and has its own."""
    if settings.policy_for and (name := unaliased(address, settings)) in settings.policy_for:
        return name
    return mailbox_of(address, settings)


def unaliased(address: str, settings: Settings) -> str:
    local, domain = _split(_lowered(address), settings.addresses.default_domain)
    return _without_tag(local, settings.addresses.delimiters) + domain


def is_under_catch_all(address: str, settings: Settings) -> bool:
    return _follow(address, settings)[2]


def only_forwards(mailbox: str, settings: Settings) -> bool:
    """Whether all that is sent there leaves the site."""
    waiting, seen = [mailbox], set[str]()
    while waiting and len(seen) < MAX_TARGETS:
        name, targets, _ = _follow(waiting.pop(), settings)
        if (not targets or name in seen) and is_in_domains(name, settings.trust.domains):
            return False
        waiting += targets.split(",") if targets and name not in seen else ()
        seen.add(name)
    return not waiting


def _follow(address: str, settings: Settings) -> tuple[str, str, bool]:
    """The mailbox, its targets if it is an alias with several, and whether a catch-all led there.

    Aliases are tried in the order of Postfix's virtual(5): with the tag, without it, the bare
    local part, then the domain's catch-all. Postfix tries a bare key only for its local domains,
    which here are the default domain and `local_domains`.
    """
    address, aliases, was_caught = _lowered(address), settings.aliases, False
    local_domains = settings.addresses.local_domains
    for _ in range(MAX_ALIAS_STEPS):
        tagged, domain = _split(address, settings.addresses.default_domain)
        local = _without_tag(tagged, settings.addresses.delimiters)
        mailbox = local + domain
        if not (aliases or local_domains):
            return mailbox, "", False
        default = _split("", settings.addresses.default_domain)[1]
        is_local = domain == default or ascii_host(domain[1:]) in map(ascii_host, local_domains)
        name = local + default if is_local else mailbox
        keys = (tagged + domain, mailbox, local if is_local else mailbox, domain)
        if (key := next(filter(aliases.__contains__, keys), None)) is None:
            break
        target = aliases[key]
        if "," in target:
            return name, target, was_caught
        address = local + target if target.startswith("@") else target
        if address == mailbox:
            break
        was_caught = was_caught or (key == domain and not target.startswith("@"))
    return name, "", was_caught


def _lowered(address: str) -> str:
    return address.strip().removeprefix("<").removesuffix(">")[:MAX_ADDRESS].lower()


def is_in_domains(address: str, domains: tuple[str, ...]) -> bool:
    """Or in one below them. A bare login is in any."""
    _, at, domain = address.rpartition("@")
    return own_domains(domains).hold(ascii_host(domain)) if at else bool(domain)


def spellings(domain: str) -> list[str]:
    """In lower case: as it stands, and if it is internationalized, in Unicode and in punycode (RFC 5890)."""
    found = [domain := domain.lower().rstrip(".")]
    if "xn--" in domain or not domain.isascii():
        from unicodedata import normalize

        with suppress(UnicodeError):
            labels = [
                each[4:].encode().decode("punycode") if each.startswith("xn--") else normalize("NFC", each)
                for each in domain.split(".")
            ]
            encoded = (
                each if each.isascii() else "xn--" + each.encode("punycode").decode() for each in labels
            )
            found += [".".join(labels), ".".join(encoded)]
    return list(dict.fromkeys(found))


def _split(address: str, default_domain: str | None) -> tuple[str, str]:
    """The local part, and the domain with its @."""
    local, at, domain = address.rpartition("@")
    if not at:
        local, domain = address, (default_domain or "").lower()
    return local.strip('"'), f"@{domain.rstrip('.')}" if domain else ""


def _without_tag(local: str, delimiters: str) -> str:
    for delimiter in delimiters:
        local = local.partition(delimiter)[0] or local
    return local
