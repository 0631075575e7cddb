"""What `allow`, `block` and `rules` share: their options, and making a change known on every host."""

import argparse
import os
import sys

from milterd.cli.commands import add_user
from milterd.cli.hosts import learning
from milterd.cli.terminal import Problems, counted, printable
from milterd.core.errors import MilterdError
from milterd.core.senders.rule_lists import rules_in
from milterd.core.senders.rule_text import scope_of, sender_pattern, typed_pattern
from milterd.core.senders.rules import Action, Rule
from milterd.core.settings import Settings
from milterd.core.text.domains import is_top_level
from milterd.store.database import Store
from milterd.store.rules import action_for, remove_rule, set_rules

DONE: dict[Action, str] = {"allow": "allowed", "block": "blocked", "reject": "blocked and rejected"}


def add_scope(parser: argparse.ArgumentParser) -> None:
    scope = parser.add_mutually_exclusive_group()
    add_user(scope, "for this recipient (default: the whole site)")
    scope.add_argument("--domain", metavar="DOMAIN", help="for all recipients at this domain of the site")


def add_import(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--import", dest="file", metavar="FILE", help=f"{what}; - reads standard input")


def add_senders(parser: argparse.ArgumentParser) -> None:
    add_scope(parser)
    parser.add_argument("--remove", action="store_true", help="remove the rule instead")
    add_import(parser, "take the senders from a plain list, a CSV file, or SpamAssassin's settings")
    parser.add_argument("senders", nargs="*", metavar="SENDER", help="an address, or a domain")


def scope_name(scope: str) -> str:
    return printable(scope.removeprefix("@")) or "the site"


def change_rules(arguments: argparse.Namespace, settings: Settings, action: Action) -> int:
    if bool(arguments.senders) == (arguments.file is not None):
        raise MilterdError("give either SENDER, an address or a domain, or --import FILE")
    if arguments.file is not None and arguments.remove:
        raise MilterdError("--remove takes senders, not --import")
    if arguments.file is not None:
        return import_rules(arguments, settings, action)
    if not arguments.remove and (file := next(filter(_is_list, arguments.senders), None)):
        raise MilterdError(f"{file} is a file: to take the senders in it, write --import before it")
    problems, scope = Problems(), scope_of(arguments.user, arguments.domain, settings)
    pattern_of = sender_pattern if arguments.remove else typed_pattern
    rules = [Rule(scope, pattern_of(text), action) for text in arguments.senders]
    with learning(settings, problems) as (learner, _):
        if arguments.remove:
            _remove(learner.store, rules, problems)
        else:
            set_rules(learner.store, rules)
            print(*(f"{scope_name(scope)}: {DONE[action]} {rule.sender}" for rule in rules), sep="\n")
    return problems.exit_status


def _is_list(sender: str) -> bool:
    """`partners.txt` would pass for a domain. An mbox or a zone file may be named after a real sender."""
    return "@" not in sender and os.path.isfile(sender) and not is_top_level(sender.rpartition(".")[2])


def _remove(store: Store, rules: list[Rule], problems: Problems) -> None:
    for scope, sender, action in rules:
        with store.read() as transaction:
            present = action_for(transaction, [scope], [(sender, True)])
        if present and (present == "allow") == (action == "allow"):
            remove_rule(store, scope, sender)
            print(f"{scope_name(scope)}: {sender} is no longer {DONE[present]}")
        else:
            problems.report(f"{sender} is not {DONE[action]} for {scope_name(scope)}; see 'milterd rules'")


def import_rules(arguments: argparse.Namespace, settings: Settings, plain: Action | None) -> int:
    """Takes all that it can, and reports the rest."""
    problems, scope = Problems(), scope_of(arguments.user, arguments.domain, settings)
    name = "standard input" if arguments.file == "-" else arguments.file
    with open(sys.stdin.fileno() if arguments.file == "-" else arguments.file, "rb") as file:
        text = file.read().decode("utf-8-sig", "replace")
    if "\0" in text:
        raise MilterdError(f"{name} is not UTF-8 text; if it is UTF-16, save it as UTF-8")
    rules = rules_in(text, scope, plain, lambda line, flaw: problems.report(f"{name}, line {line}: {flaw}"))
    if not rules:
        raise MilterdError(f"{name} names no senders to allow or block")
    with learning(settings, problems) as (learner, _):
        set_rules(learner.store, rules)
    actions = [*{rule.sender: rule.action for rule in rules}.values()]
    counts = (
        f"{done} {counted(actions.count(each), 'sender')}" for each, done in DONE.items() if each in actions
    )
    print(f"{scope_name(scope)}: {', '.join(counts)}")
    return problems.exit_status
