"""The list of commands, and their parsers."""

import argparse
from importlib import import_module

from milterd import __version__

SUMMARY = "A spam filter that learns each recipient's mail without asking them to label it."
COMMANDS = {
    "serve": "run the filter",
    "check": "score messages as the daemon would",
    "read": "show what the filter sees of a message",
    "train": "learn labelled mail, for the site or for one user",
    "personalize": "learn from the mail in users' mailboxes (the nightly job)",
    "status": "show what the models rest on",
    "allow": "never flag a sender's mail",
    "block": "always flag a sender's mail",
    "rules": "list or import the allowed and blocked senders",
    "history": "list past verdicts",
    "why": "explain one past verdict",
    "release": "move a message out of Junk, and learn that it is wanted",
    "console": "serve the helpdesk's web pages",
    "rollback": "go back to the previous model",
    "forget": "unlearn messages, or a whole user",
    "evaluate": "measure a method on a corpus or on your own mail",
    "report": "write an HTML page on the site or on one user",
    "setup": "write the config, systemd units and MTA snippets for this host",
    "doctor": "check the installation and say how to fix it",
    "man": "write the manual pages",
    "backup": "copy the store, also while it serves",
    "restore": "replace the store's contents with a backup",
    "compact": "shrink the store's file",
}


def parse(argv: list[str]) -> argparse.Namespace:
    """Imports only the command that is named, since start-up time counts for `check`."""
    is_first = argv and argv[0] in COMMANDS
    chosen = argv[0] if is_first else next(iter(_shared_options().parse_known_args(argv)[1]), None)
    parser, _ = parsers_for(chosen)
    return parser.parse_args(argv, argparse.Namespace(config=None, store=None))


def parsers_for(chosen: str | None) -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    """The program's and the chosen command's. If that is no command, the program's twice."""
    parser = argparse.ArgumentParser(
        prog="milterd",
        parents=[_shared_options()],
        description=SUMMARY,
        epilog="Start with 'milterd serve'. 'milterd COMMAND --help' has examples.",
    )
    parser.add_argument("--version", action="version", version=f"milterd {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    if chosen not in COMMANDS:
        for name, summary in COMMANDS.items():
            commands.add_parser(name, help=summary)
        return parser, parser
    module = import_module(f"milterd.cli.{chosen}")
    command = commands.add_parser(
        chosen,
        parents=[_shared_options()],
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    module.add_arguments(command)
    command.set_defaults(run=module.run)
    return parser, command


def add_user(parser: "argparse._ActionsContainer", help: str) -> None:
    parser.add_argument("--user", metavar="ADDRESS", type=_address, help=help)


def _address(text: str) -> str:
    """Also as a mail client shows it, `Ann <ann@example.com>`."""
    from milterd.core.addresses import bare_address

    address = bare_address(text)
    if address.count("@") > 1 and ("," in address or ";" in address):
        raise argparse.ArgumentTypeError("give one address at a time")
    if address.startswith("@"):
        raise argparse.ArgumentTypeError("give a user's address, not a domain")
    return _not_empty(address)


def _not_empty(text: str) -> str:
    """A shell variable that is not set must not turn a command on the whole site, or on another store."""
    if not text:
        raise argparse.ArgumentTypeError("must not be empty")
    return text


def _shared_options() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument(
        "--config", metavar="FILE", type=_not_empty, help="TOML settings (default: /etc/milterd/milterd.toml)"
    )
    shared.add_argument(
        "--store", metavar="DIR", type=_not_empty, help="where the models live (or set MILTERD_STORE)"
    )
    return shared
