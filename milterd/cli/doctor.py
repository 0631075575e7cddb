"""Checks the installation, and says how to fix what is wrong. Run it as root.

It checks the store, the hub, permissions, Postfix's settings, the mailboxes and the last nightly
run, and sends a probe through each listener. With Dovecot, it files and moves one probe in a
scratch mailbox. It changes no model.
Exits with 1 if a check fails; a warning does not count.

The listeners are those of the config file. If 'serve' was given others, name them here too.

examples:
  milterd doctor
  milterd doctor --milter unix:/var/spool/postfix/milterd/milter.sock
"""

import argparse
from functools import partial
from pathlib import Path

from milterd.cli.terminal import counted, printable
from milterd.config import config_file
from milterd.core.settings import Settings
from milterd.doctor.checks import examine
from milterd.doctor.findings import Installation
from milterd.doctor.listeners import endpoints_of
from milterd.doctor.probes import DIALOGUES
from milterd.setup.trust import find_trust
from milterd.store.database import Store
from milterd.store.summary import HubState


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
    parser.add_argument(
        "--dovecot",
        metavar="DIR",
        type=Path,
        default="/etc/dovecot",
        help="where dovecot.conf is (default: %(default)s)",
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    installation = Installation(
        settings,
        config_file(arguments.config),
        endpoints_of({name: getattr(arguments, name) for name in DIALOGUES}, settings),
        arguments.postfix,
        arguments.dovecot,
        lambda: find_trust(arguments.postfix.absolute().parent.parent).domains,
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


def _hub_state(url: str, store: Store) -> HubState:
    from milterd.hub.health import hub_state

    return hub_state(url, store)
