"""Lists the allow and block rules, or imports SpamAssassin's.

With --user or --domain it lists the rules that apply there, the narrowest scope first.

examples:
  milterd rules
  milterd rules --user ann@example.com
  milterd rules --import /etc/spamassassin/local.cf
"""

import argparse
import json

from milterd.cli.missing_store import warn_without_store
from milterd.cli.rule_options import add_import, add_scope, import_rules
from milterd.cli.terminal import printable
from milterd.core.errors import MilterdError
from milterd.core.senders.rule_text import scope_of
from milterd.core.senders.rules import WHOLE_SITE, Rule, scopes_for
from milterd.core.settings import Settings
from milterd.store.faults import open_store
from milterd.store.rules import list_rules


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scope(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object a rule")
    add_import(parser, "add the welcomelist_from and blocklist_from lines of SpamAssassin's settings")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.file is not None:
        if arguments.json:
            raise MilterdError("--json is for listing, not for --import")
        return import_rules(arguments, settings, None)
    scope = scope_of(arguments.user, arguments.domain, settings)
    scopes = [None] if scope == WHOLE_SITE else dict.fromkeys(scopes_for(scope))
    if warn_without_store(settings, "there are no rules"):
        return 0
    with open_store(settings.store) as store, store.read() as transaction:
        rules = [rule for each in scopes for rule in list_rules(transaction, each)]
    for rule in rules:  # after the transaction, which a slow pager would hold open
        print(_json_line(rule) if arguments.json else _text_line(rule))
    return 0


def _whose(scope: str) -> tuple[str, str]:
    return "site" if not scope else "domain" if scope.startswith("@") else "user", scope.removeprefix("@")


def _text_line(rule: Rule) -> str:
    return printable(f"{rule.action:6}  {rule.sender:32}  {' '.join(_whose(rule.scope))}".rstrip())


def _json_line(rule: Rule) -> str:
    kind, name = _whose(rule.scope)
    return json.dumps({"action": rule.action, "sender": rule.sender, "scope": kind, "for": name or None})
