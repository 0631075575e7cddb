"""Fills in the [trust] table from the MTA's settings and from the checkers that it uses."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_network
from pathlib import Path

from milterd.admin.checkers import find_checkers, find_mta, has_spam_filter, text_of
from milterd.admin.mail_host import postfix_settings
from milterd.core.senders.hops import is_inside
from milterd.core.settings import Trust

DOMAIN_LISTS = (
    *("mydestination", "virtual_mailbox_domains", "virtual_alias_domains", "relay_domains", "myorigin"),
    "myhostname",
)
MOST_ADDRESSES = {4: 1 << 16, 6: 1 << 96}  # a wider network in mynetworks is not one site's

_TEXT_TABLE = re.compile(r"(?:(?:proxy:)?(?:hash|btree|lmdb|cdb|dbm|texthash|cidr):)?/(\S+)")
_DOMAIN = re.compile(r"[\w-]+(?:\.[\w-]+)+")


class _NotListableError(Exception):
    """A table in a database, or of patterns."""


def find_trust(root: Path) -> Trust:
    etc, trust = root / "etc", Trust()
    if not (mta := find_mta(etc / "postfix")):
        return trust
    if main := postfix_settings(etc / "postfix", (*DOMAIN_LISTS, "mynetworks")):
        with suppress(_NotListableError):  # some of the domains would be worse than none
            names = [name for setting in DOMAIN_LISTS for name in _entries(root, main[setting])]
            trust = trust._replace(domains=_domains(names))
        trust = trust._replace(networks=tuple(dict.fromkeys(_networks(root, main["mynetworks"]))))
    else:
        trust = trust._replace(domains=_domains([mta.name, *text_of(etc / "mail/local-host-names").split()]))
    if checkers := [checker for checker in find_checkers(etc, mta) if not checker.flaw]:
        authserv_id = checkers[0].authserv_id
        checked = {kind for each in checkers if each.authserv_id == authserv_id for kind in each.checks}
        checks = tuple(kind for kind in Trust().checks if kind in checked)
        trust = trust._replace(authserv_id=authserv_id, checks=checks)
    return trust._replace(upstream=has_spam_filter(mta))


def trust_values(trust: Trust) -> dict[str, object]:
    """The settings that differ from their defaults."""
    return {name: value for name, value in trust._asdict().items() if value != getattr(Trust(), name)}


def _entries(root: Path, setting: str) -> Iterator[str]:
    """The words of a list, with each file or table replaced by its keys."""
    for word in setting.replace(",", " ").split():
        if table := _TEXT_TABLE.fullmatch(word):
            if not (source := root / table[1]).is_file():
                raise _NotListableError
            lines = [line.replace(",", " ").split() for line in re.findall(r"(?m)^\S.*", text_of(source))]
            yield from (each for words in lines for each in (words if word[0] == "/" else words[:1]))
        elif re.match(r"[a-z]+:", word):
            raise _NotListableError
        else:
            yield word


def _domains(names: list[str]) -> tuple[str, ...]:
    """Keys with an @ are aliases: virtual_alias_domains is by default the table of aliases."""
    domains = {name.lower().strip(".") for name in names} - {"localhost.localdomain"}
    domains = {
        domain for domain in domains if _DOMAIN.fullmatch(domain) and not domain.startswith("localhost.")
    }
    return tuple(sorted(domain for domain in domains if domain.partition(".")[2] not in domains))


def _networks(root: Path, setting: str) -> Iterator[str]:
    """None if some are excepted, since [trust] cannot say that."""
    for word in setting.replace(",", " ").split() if "!" not in setting else ():
        with suppress(_NotListableError):
            for entry in _entries(root, word):
                with suppress(ValueError):
                    network = ip_network(entry.replace("[", "").replace("]", ""), strict=False)
                    is_small = network.num_addresses <= MOST_ADDRESSES[network.version]
                    if is_small and not is_inside(str(network.network_address), ()):
                        yield str(network)
