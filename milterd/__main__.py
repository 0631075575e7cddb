"""Finds the command, loads the settings, and turns any failure into one line."""

import argparse
import gc
import os
import sys
from importlib import import_module

from milterd import __version__
from milterd.core.errors import MilterdError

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
    "backup": "copy the store, also while it serves",
    "restore": "replace the store's contents with a backup",
    "compact": "shrink the store's file",
}


def parse(argv: list[str]) -> argparse.Namespace:
    """Imports only the command that is named, since start-up time counts for `check`."""
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument("--config", metavar="FILE", help="TOML settings (default: /etc/milterd/milterd.toml)")
    shared.add_argument("--store", metavar="DIR", help="where the models live (or set MILTERD_STORE)")
    parser = argparse.ArgumentParser(
        prog="milterd",
        parents=[shared],
        description="A spam filter that learns each recipient's mail without asking them to label it.",
        epilog="Start with 'milterd serve'. 'milterd COMMAND --help' has examples.",
    )
    parser.add_argument("--version", action="version", version=f"milterd {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    chosen = next(iter(shared.parse_known_args(argv)[1]), None)
    for name, summary in COMMANDS.items():
        if name == chosen:
            module = import_module(f"milterd.cli.{name}")
            command = commands.add_parser(
                name,
                parents=[shared],
                description=module.__doc__,
                formatter_class=argparse.RawDescriptionHelpFormatter,
            )
            module.add_arguments(command)
            command.set_defaults(run=module.run)
        elif chosen not in COMMANDS:
            commands.add_parser(name, help=summary)
    return parser.parse_args(argv, argparse.Namespace(config=None, store=None))


def run(argv: list[str]) -> int:
    from milterd.config import load_settings

    arguments = parse(argv)
    settings = load_settings(arguments.config, arguments.store)
    gc.freeze()  # what the imports made lives until exit, so collecting it is wasted time
    status: int = arguments.run(arguments, settings)
    sys.stdout.flush()
    return status


def main() -> None:
    # BLAS threads only spin on arrays of our size. numpy reads this when it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    bytes(4 << 20)  # once it has freed a large block, glibc stops trimming the heap after each message
    try:
        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(141)  # as after SIGPIPE; a normal exit would flush and fail again
    except MilterdError as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except Exception as error:
        if os.environ.get("MILTERD_TRACEBACK"):
            raise
        cause = f"internal error: {error!r} (set MILTERD_TRACEBACK=1 for a bug report)"
    sys.exit("milterd: " + " ".join(cause.split()))


if __name__ == "__main__":
    main()
