"""Every setting with its default. The classes mirror the tables of the config file."""

from collections.abc import Mapping
from typing import NamedTuple

DEFAULT_FLAG_AT = 0.9


class Policy(NamedTuple):
    """What a probability of spam leads to. Can be set for a domain or a user."""

    enabled: bool = True
    flag_at: float = DEFAULT_FLAG_AT
    reject_at: float | None = None


class Listen(NamedTuple):
    milter: str | None = None
    lmtp: str | None = None
    next_hop: str | None = None
    spamd: str | None = None
    spamd_tell: str | None = None
    metrics: str | None = None
    workers: int | None = None  # one for each core
    socket_group: str | None = None
    tell_group: str | None = None
    max_connections: int = 4096  # for each worker and listener
    idle_seconds: int = 7200  # an MTA keeps its milter connection for a whole SMTP session


class Addresses(NamedTuple):
    delimiters: str = "+"
    default_domain: str | None = None
    alias_file: str | None = None


class Learning(NamedTuple):
    overlay_bytes: int = 32 * 1024
    ledger_messages: int = 3000
    site_messages: int = 20_000  # of each class
    share_labels: bool = True


class Mailboxes(NamedTuple):
    template: str | None = None
    # Folder names. None stands for the usual names in common languages.
    junk: tuple[str, ...] | None = None
    sent: tuple[str, ...] | None = None
    trash: tuple[str, ...] | None = None
    drafts: tuple[str, ...] | None = None
    kept_days: int = 14
    gone_days: int = 30
    seconds_each: int = 120


class Settings(NamedTuple):
    store: str = "/var/lib/milterd"
    hub: str | None = None
    method: str = "default"
    header_prefix: str = "X-Spam"
    score_authenticated: bool = False
    policy: Policy = Policy()
    listen: Listen = Listen()
    addresses: Addresses = Addresses()
    learning: Learning = Learning()
    mailboxes: Mailboxes = Mailboxes()
    # By domain or mailbox: the fields of Policy that differ there.
    policy_for: Mapping[str, Mapping[str, bool | float | None]] = {}
    # The contents of `addresses.alias_file`.
    aliases: Mapping[str, str] = {}
