"""Replaces all that the store holds with a backup, which is checked first.

A running daemon uses the restored models from its next message on. A damaged store is kept
beside the new one, under another name. A backup from an earlier release is upgraded.

example:
  milterd restore /var/backups/milterd.mdb
"""

import argparse

from milterd.cli.opening import open_upgraded
from milterd.cli.terminal import printable
from milterd.core.settings import Settings
from milterd.store.copies import backup_file, restore


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="what 'milterd backup' wrote")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    kept = restore(settings.store, backup_file(arguments.file))
    print(printable(f"restored {settings.store}" + (f"; its old file is now {kept}" if kept else "")))
    open_upgraded(settings, and_others=True).close()
    return 0
