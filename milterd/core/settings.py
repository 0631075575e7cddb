"""Every setting with its default. The classes mirror the tables of the config file.

The annotations drive the file's reader, so a new setting needs only a line here and in
conf/milterd.toml.
"""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

DEFAULT_FLAG_AT = 0.9


class Rule(NamedTuple):
    """What a value from the config file must satisfy, beyond its type."""

    wanted: str
    holds: Callable[[Any], object]
    tidy: Callable[[str], str] = str  # from text as people type it, before the check
    separators: str = ""  # a pattern that parts several items of a list within one pair of quotes


def bare_template(template: str) -> str:
    """Without what Dovecot's mail_location has around the path, as in `maildir:PATH:LAYOUT=fs`."""
    return re.sub(r"^(?:maildir|mbox):|:(?:[A-Z][A-Z0-9_-]+(?:=[^:]*)?(?::|$))+$", "", template.strip())


def _bare_domain(text: str) -> str:
    return text.strip().removeprefix("@").removesuffix(".")


def _bare_parent_domain(text: str) -> str:
    """It covers its subdomains anyway."""
    return _bare_domain(text).removeprefix("*").removeprefix("@").removeprefix(".")


def _is_listener(text: str) -> bool:
    port = re.fullmatch(r"\S+:([0-9]{1,5})", text)
    return text != "unix:" if text.startswith("unix:") else bool(port and int(port[1]) < 65536)


def _is_network(text: str) -> bool:
    from ipaddress import ip_network

    try:
        return bool(ip_network(text, strict=False))
    except ValueError:
        return False


def _matching(pattern: str, wanted: str, tidy: Callable[[str], str] = str, separators: str = "") -> Rule:
    return Rule(wanted, lambda text: re.fullmatch(pattern, text), tidy, separators)


_APART = r"[\s,;]+"
_DOMAIN = _matching(r"(?!\.|.*://)[^@\s,;*]+", 'one domain like "example.com"', _bare_domain, _APART)

Probability = Annotated[float, Rule("a probability above 0 and below 1", lambda number: 0 < number < 1)]
Positive = Annotated[int, Rule("a whole number above 0", lambda number: number > 0)]
Days = Annotated[int, Rule("a whole number of days", lambda number: number >= 0)]
Name = Annotated[str, _matching(r"[^\0]+", "text in quotes, not empty")]
FilePath = Annotated[str, _matching(r"[^\0]+", "a path in quotes")]
Listener = Annotated[str, Rule('"HOST:PORT", "inet:HOST:PORT" or "unix:PATH"', _is_listener)]
HubUrl = Annotated[str, _matching(r"postgres(ql)?://.*", 'a URL like "postgresql://USER@HOST/DATABASE"')]
HeaderName = Annotated[str, _matching(r"[A-Za-z0-9-]{0,59}[A-Za-z0-9]", 'a header name like "X-Spam"')]
Domain = Annotated[str, _DOMAIN]
ParentDomain = Annotated[str, _DOMAIN._replace(tidy=_bare_parent_domain)]
Login = Annotated[str, _matching(r"[^\0]+", "text in quotes, not empty", str.strip, "[,;]")]
Delimiters = Annotated[str, _matching(r"[^@\s]*", 'characters in quotes, like "+-"')]
Template = Annotated[
    str,
    _matching(r"/[^\0]*%[^\0]+", 'a path that starts with /, like "/var/vmail/%d/%n/Maildir"', bare_template),
]
Tag = Annotated[str, _matching(r"[!-~][ -~]{0,39}", 'up to 40 plain characters, like "[SPAM]"')]
Network = Annotated[
    str, Rule('an IP address, or a network like "192.0.2.0/24"', _is_network, separators=_APART)
]
Forwarding = Annotated[str, _matching("deliver|hold|reject", '"deliver", "hold" or "reject"')]
Check = Annotated[str, _matching("spf|dkim|dmarc", '"spf", "dkim" or "dmarc"', separators=_APART)]
ImapUrl = Annotated[str, _matching(r"imaps?://[^\s/@]+", 'a URL like "imaps://mail.example.com"')]


class Policy(NamedTuple):
    """What a probability of spam leads to. Can be set for a domain or a user."""

    enabled: bool = True
    flag_at: Probability = DEFAULT_FLAG_AT
    reject_at: Probability | None = None
    subject_tag: Tag | None = None


class Listen(NamedTuple):
    milter: Listener | None = None
    lmtp: Listener | None = None
    next_hop: Listener | None = None
    spamd: Listener | None = None
    spamd_tell: Listener | None = None
    metrics: Listener | None = None
    workers: Positive | None = None  # one for each core
    socket_group: Name | None = None
    tell_group: Name | None = None
    max_connections: Positive = 4096  # for each worker and listener
    idle_seconds: Positive = 7200  # an MTA keeps its milter connection for a whole SMTP session


class Addresses(NamedTuple):
    delimiters: Delimiters = "+"
    default_domain: Domain | None = None
    alias_file: FilePath | None = None
    alias_command: tuple[Name, ...] | None = None
    local_domains: tuple[Domain, ...] = ()


class Learning(NamedTuple):
    overlay_bytes: Positive = 32 * 1024
    ledger_messages: Positive = 3000
    site_messages: Positive = 20_000  # of each class
    share_labels: bool = True


class Mailboxes(NamedTuple):
    template: Template | None = None
    # Folder names. None stands for the usual names in common languages.
    junk: tuple[Name, ...] | None = None
    sent: tuple[Name, ...] | None = None
    trash: tuple[Name, ...] | None = None
    drafts: tuple[Name, ...] | None = None
    wanted: tuple[Name, ...] | None = None
    doveadm: tuple[Name, ...] = ("doveadm",)
    kept_days: Days = 14
    gone_days: Days = 30
    seconds_each: Positive = 120


class Imap(NamedTuple):
    server: ImapUrl | None = None
    master_user: Name | None = None
    password_file: FilePath | None = None
    ca_file: FilePath | None = None
    users: tuple[Login, ...] | None = None
    users_command: tuple[Name, ...] | None = None


class Trust(NamedTuple):
    authserv_id: Name | None = None
    domains: tuple[ParentDomain, ...] = ()
    networks: tuple[Network, ...] = ()
    checks: tuple[Check, ...] = ("spf", "dkim", "dmarc")
    upstream: bool = False


class History(NamedTuple):
    days: Days = 30  # 0 keeps none
    max_megabytes: Positive = 1024
    subjects: bool = False


class Console(NamedTuple):
    listen: Listener = "127.0.0.1:8896"


class Settings(NamedTuple):
    store: FilePath = "/var/lib/milterd"
    hub: HubUrl | None = None
    method: Name = "default"
    header_prefix: HeaderName = "X-Spam"
    score_authenticated: bool = False
    forwarded_spam: Forwarding = "deliver"
    policy: Policy = Policy()
    listen: Listen = Listen()
    addresses: Addresses = Addresses()
    learning: Learning = Learning()
    mailboxes: Mailboxes = Mailboxes()
    imap: Imap = Imap()
    trust: Trust = Trust()
    history: History = History()
    console: Console = Console()
    # By domain or mailbox: the fields of Policy that differ there.
    policy_for: Mapping[str, Mapping[str, bool | float | str | None]] = {}
    # The contents of `addresses.alias_file`.
    aliases: Mapping[str, str] = {}
