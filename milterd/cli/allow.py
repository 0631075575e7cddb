"""Lets a sender's mail through, whatever its words, unless it fails the sender's checks.

A domain covers its subdomains. The rule acts from the next message on.
A user's rule comes before their domain's, and that before the site's.

examples:
  milterd allow --user ann@example.com billing@supplier.example
  milterd allow --domain example.com supplier.example
  milterd allow --remove supplier.example
  milterd allow --import partners.txt
"""

import argparse

from milterd.cli.rule_options import add_senders, change_rules
from milterd.core.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_senders(parser)


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    return change_rules(arguments, settings, "allow")
