"""Rewrites the store's file without its free pages, and so without any trace of what was forgotten.

Free pages are reused anyway, so this is seldom needed. It refuses to run while another process has
the store open, and needs room for a second copy.

example:
  systemctl stop 'milterd-*.socket' milterd
  milterd compact
  systemctl start milterd-milter.socket milterd-metrics.socket milterd
"""

import argparse

from milterd.cli.terminal import printable, size_text
from milterd.core.settings import Settings
from milterd.store.copies import compact


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    before, after = compact(settings.store)
    print(f"compacted {printable(settings.store)} from {size_text(before)} to {size_text(after)}")
    return 0
