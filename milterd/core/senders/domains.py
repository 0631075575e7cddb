"""The site's own domains, prepared so that a site with thousands pays no more for a message than one."""

from functools import lru_cache

from milterd.core.senders.lookalikes import shapes_of
from milterd.core.text.domains import ascii_host, registered_domain


class OwnDomains:
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self._hosts = frozenset(map(ascii_host, names))
        self.registered = frozenset(map(registered_domain, names))
        self.shapes = frozenset(shape for domain in self.registered for shape in shapes_of(domain))

    def hold(self, address: str) -> bool:
        """Whether it is at one of them, or below one."""
        host = address.rpartition("@")[2][-255:] if self._hosts else ""
        while host and host not in self._hosts:
            host = host.partition(".")[2]
        return bool(host)


_latest = [OwnDomains(())]
_prepared = lru_cache(1024)(OwnDomains)


def own_domains(configured: tuple[str, ...], mailbox: str | None = None) -> OwnDomains:
    """Without any in the settings, the recipient's domain stands for them."""
    if not configured:
        return _prepared((mailbox.rpartition("@")[2],) if mailbox and "@" in mailbox else ())
    if (latest := _latest[0]).names is not configured:  # hashing a long tuple would cost each message
        latest = _latest[0] = _prepared(configured)
    return latest
