"""The one rule that turns an address or login into a mailbox name, in scoring and learning alike."""

from milterd.core.settings import Settings

MAX_ADDRESS = 320  # RFC 5321 allows 254
MAX_ALIAS_STEPS = 16


def mailbox_of(address: str, settings: Settings) -> str:
    """Lower-cases, completes a bare login, follows aliases and drops a +tag.

    Aliases are tried in the order of Postfix's virtual(5): with the tag, without it, the bare
    local part, then the domain's catch-all. Postfix tries a bare key only for its local domains,
    for which the default domain stands here.
    """
    address = address.strip().removeprefix("<").removesuffix(">")[:MAX_ADDRESS].lower()
    for _ in range(MAX_ALIAS_STEPS):
        tagged, domain = _split(address, settings.addresses.default_domain)
        local = _without_tag(tagged, settings.addresses.delimiters)
        mailbox = local + domain
        if not settings.aliases:
            break
        is_local = domain == _split("", settings.addresses.default_domain)[1]
        keys = (tagged + domain, mailbox, local if is_local else mailbox, domain)
        target = next((settings.aliases[key] for key in keys if key in settings.aliases), mailbox)
        address = local + target if target.startswith("@") else target
        if address == mailbox:
            break
    return mailbox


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
