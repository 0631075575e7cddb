"""Copies the store to one file, also while the daemon and the nightly job run.

The copy is compact, private, and checked page by page before it replaces an earlier backup.
It replaces none that holds what the store has lost. In a directory it is named data.mdb.

example:
  milterd backup /var/backups/milterd.mdb
"""

import argparse
import os

from milterd.cli.terminal import printable, size_text
from milterd.core.settings import Settings
from milterd.store.copies import back_up, backup_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    target = backup_file(arguments.file)
    back_up(settings.store, target)
    print(f"wrote {printable(target)} ({size_text(os.path.getsize(target))})")
    return 0
