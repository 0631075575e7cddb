"""Attaches Postfix in the chosen ways, and detaches it from the others. Each command is safe to repeat."""

import re
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from milterd.admin.mail_host import milters_in, postfix_services, postfix_settings
from milterd.config.listeners import DEFAULT_LMTP, DEFAULT_MILTER, DEFAULT_NEXT_HOP
from milterd.core.errors import MilterdError

MILTER_LISTS = ("smtpd_milters", "non_smtpd_milters")
FILTER_SERVICES = ("milterd/unix", f"{DEFAULT_NEXT_HOP}/inet", "milterd-cleanup/unix")
FILTER_PORTS = tuple(address.partition(":")[2] for address in (DEFAULT_LMTP, DEFAULT_NEXT_HOP))


class Attachment(NamedTuple):
    """How Postfix is set up now."""

    milters: dict[str, list[str]]  # by the names in MILTER_LISTS
    own_milters: list[str]
    content_filter: str
    services: list[str]  # as NAME/TYPE

    @property
    def other_milters(self) -> list[str]:
        return [each for each in self.milters["smtpd_milters"] if each not in self.own_milters]

    @property
    def has_filter(self) -> bool:
        return self.content_filter.startswith("milterd:")


def find_attachment(directory: Path, milter_address: str | None) -> Attachment | None:
    main = postfix_settings(directory, (*MILTER_LISTS, "content_filter"))
    if main is None:
        return None
    milters = {name: milters_in(main[name]) for name in MILTER_LISTS}
    # Postfix may call the host localhost, and see a socket from inside its chroot.
    ends = {
        "/".join(Path(each.rpartition(":")[2]).parts[-2:])
        for each in (DEFAULT_MILTER, milter_address)
        if each
    }
    own = re.compile(rf"[:/](?:{'|'.join(map(re.escape, ends))})(?![^\s,}}])")
    own_milters = [each for entries in milters.values() for each in entries if own.search(each)]
    return Attachment(milters, own_milters, main["content_filter"], postfix_services(directory))


def check_room_for_filter(now: Attachment) -> None:
    """Postfix has one content filter, and amavis uses the same ports."""
    ports = [each for each in now.services if each.removesuffix("/inet").rpartition(":")[2] in FILTER_PORTS]
    if now.content_filter and not now.has_filter:
        obstacle = f"Postfix already has content_filter = {now.content_filter}"
    elif ports and "milterd/unix" not in now.services:
        obstacle = f"master.cf already has a service on {ports[0].removesuffix('/inet')}"
    else:
        return
    raise MilterdError(f"{obstacle}: remove that first, or use --attach milter, which runs beside it")


def commands_for(
    now: Attachment, listeners: Collection[str], moved: Collection[str], snippets: Path
) -> list[str]:
    """A listener that the site has `moved` to another address is left as the site has attached it."""

    def apply(snippet: str) -> str:
        return f"grep '^[a-z]' {snippets}/{snippet} | xargs -d '\\n' postconf -e"

    commands = []
    if "milter" not in listeners:
        for name, entries in now.milters.items():
            if (others := [each for each in entries if each not in now.own_milters]) != entries:
                commands.append(f"postconf -e {shlex.quote(f'{name}=' + ', '.join(others))}")
    elif "milter" not in moved:
        commands.append(apply("milter.main.cf"))
    if "lmtp" not in listeners:
        commands += ["postconf -X content_filter"] if now.has_filter else []
    elif "lmtp" not in moved:
        commands += [
            "postconf -P pickup/unix/content_filter=",
            f"postconf -MX {' '.join(FILTER_SERVICES)}",
            f"grep -v '^ *#' {snippets}/filter.master.cf >> /etc/postfix/master.cf",
            apply("filter.main.cf"),
        ]
    return [*commands, "postfix reload"] if commands else []


def beside_other_milters(snippet: str, others: list[str]) -> str:
    """Keeps the site's milters, and gives our fallback and timeouts to ours alone."""
    [address] = re.findall(r"(?m)^smtpd_milters = (.*)$", snippet)
    options = [f"{name}={value}" for name, value in re.findall(r"(?m)^milter_(\w+) = (.*)$", snippet)]
    entries = ", ".join([*others, f"{{ {', '.join([address, *options])} }}"])
    return f"# milterd, after the milters that were there before.\nsmtpd_milters = {entries}\n"
