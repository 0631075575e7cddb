"""Checks the installation, and says how to fix what is wrong. Run it as root.

It checks the store, the hub, permissions, Postfix's settings, the mailbox template and the last
nightly run, and sends a probe through each listener. It delivers no mail and teaches nothing.
Exits with 1 if a check fails; a warning does not count.

The listeners are those of the config file. If 'serve' was given others, name them here too.

examples:
  milterd doctor
  milterd doctor --milter unix:/var/spool/postfix/milterd/milter.sock
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from milterd.cli.terminal import counted, printable
from milterd.config import config_file
from milterd.config.endpoint import Endpoint, parse_endpoint
from milterd.config.listeners import DEFAULT_METRICS, DEFAULT_MILTER, MAIL_LISTENERS
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.doctor.checks import examine
from milterd.doctor.findings import Installation
from milterd.doctor.probes import DIALOGUES
from milterd.mailboxes.folders import Tree
from milterd.mailboxes.template import homes_of, open_home
from milterd.nightly.night import wanted_homes
from milterd.store.database import Store
from milterd.store.summary import HubState

OPENED_MAILBOXES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in DIALOGUES:
        parser.add_argument(f"--{name.replace('_', '-')}", metavar="ADDR", help="as for 'serve'")
    parser.add_argument(
        "--postfix",
        metavar="DIR",
        type=Path,
        default="/etc/postfix",
        help="where main.cf is (default: %(default)s)",
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    installation = Installation(
        settings,
        config_file(arguments.config),
        _endpoints(arguments, settings),
        arguments.postfix,
        partial(_count_mailboxes, settings),
        partial(_hub_state, settings.hub) if settings.hub else None,
    )
    grades = []
    for topic, finding in examine(installation):
        print(f"{finding.grade:5} {topic:12} {printable(finding.text)}", flush=True)
        if finding.fix:
            print(f"{'fix:':>23} {printable(finding.fix)}")
        grades.append(finding.grade)
    print(f"\n{counted(grades.count('FAIL'), 'failure')}, {counted(grades.count('warn'), 'warning')}")
    return int("FAIL" in grades)


def _endpoints(arguments: argparse.Namespace, settings: Settings) -> dict[str, Endpoint]:
    """Those that 'serve' would open with the same arguments, and the filter's next hop."""
    given, configured = (
        {name: address for name in DIALOGUES if name != "next_hop" and (address := getattr(source, name))}
        for source in (arguments, settings.listen)
    )
    addresses = given or configured or {"milter": DEFAULT_MILTER, "metrics": DEFAULT_METRICS}
    if not given and addresses.keys().isdisjoint(MAIL_LISTENERS):
        addresses["milter"] = DEFAULT_MILTER
    if "lmtp" in addresses and (next_hop := arguments.next_hop or settings.listen.next_hop):
        addresses["next_hop"] = next_hop
    return {name: parse_endpoint(address) for name, address in addresses.items()}


def _hub_state(url: str, store: Store) -> HubState:
    from milterd.hub.health import hub_state

    return hub_state(url, store)


def _count_mailboxes(settings: Settings, template: str, report: Callable[[str], None]) -> int:
    """Opens the first few, which shows a format that the nightly job cannot read."""
    homes = wanted_homes(list(homes_of(template, report)), settings, report)
    has_folders = []
    for home in homes[:OPENED_MAILBOXES]:
        root = open_home(home)
        try:
            has_folders.append(any(Tree(root, home.path, settings.mailboxes.seconds_each, report).folders()))
        finally:
            os.close(root)
    if homes and not any(has_folders):
        raise MilterdError(f"{homes[0].path} holds no Maildir and no mbox: correct mailboxes.template")
    return len(homes)
