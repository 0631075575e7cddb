"""Flags a sender's mail, whatever its words, or with --reject refuses it.

A domain covers its subdomains. The rule acts from the next message on.
A user's rule comes before their domain's, and that before the site's.

examples:
  milterd block --user ann@example.com news@shop.example
  milterd block --reject pest.example
  milterd block --remove pest.example
  milterd block --import pests.txt
"""

import argparse

from milterd.cli.rule_options import add_senders, change_rules
from milterd.core.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_senders(parser)
    parser.add_argument("--reject", action="store_true", help="have the milter refuse the mail")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    return change_rules(arguments, settings, "reject" if arguments.reject else "block")
