"""Copies the store to one file, also while the daemon and the nightly job run.

The copy is compact, private, and checked page by page before it replaces an earlier backup.
In a directory it is named data.mdb.

example:
  milterd backup /var/backups/milterd.mdb
"""

import argparse
import os

from milterd.cli.terminal import printable, size_text
from milterd.core.settings import Settings
from milterd.store.copies import back_up, backup_file
from milterd.store.faults import open_store
from milterd.store.files import require_store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    require_store(settings.store)  # or an empty one would replace the last good backup
    target = backup_file(arguments.file)
    with open_store(settings.store) as store:
        back_up(store, target)
    print(f"wrote {printable(target)} ({size_text(os.path.getsize(target))})")
    return 0
