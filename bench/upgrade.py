"""The upgrade from store format 1: how long mail and the models wait, and the errors before and after.

python -m bench.upgrade CORPUS_DIR
"""

import json
import os
import subprocess
import time
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

import lmdb

from bench import mail, stores
from bench.mail import Mail, write_files
from bench.measuring import exit_after, figure, parser_of, print_head, print_row, server_cpu
from milterd.store.tables import MAX_TABLES, Table
from tests.servers.milterd import MILTERD, Daemon
from tests.servers.process import open_directory
from tests.upgrading.released import COMMAND, judged, unpacked_release

Environment = Mapping[str, str]


def _output(environment: Environment, *command: object) -> bytes:
    return subprocess.check_output(list(map(str, command)), env=environment)


def _errors(command: Sequence[str], environment: Environment, store: Path, mails: Path) -> str:
    wrong = []
    for name in ("ham", "spam"):
        words = ("--config", os.devnull, "--store", store, "check", "--json", "--user", stores.USER)
        lines = _output(environment, *command, *words, mails / name).splitlines()
        wrong.append(f"{sum(json.loads(line)['verdict'] != name for line in lines)} of {len(lines)}")
    return " / ".join(wrong)


def _add_mailboxes(store: Path, count: int) -> None:
    """They have learned nothing, so they cost what it takes to list them."""
    with lmdb.open(str(store), max_dbs=MAX_TABLES, map_size=1 << 34) as env, env.begin(write=True) as handle:
        ledgers = env.open_db(Table.LEDGERS.encode(), txn=handle)
        for number in range(count):
            handle.put(b"idle%d@example.com" % number, b"", db=ledgers)


def _first_verdict(store: Path, message: Mail) -> tuple[str, ...]:
    started = time.perf_counter()
    with Daemon(store.parent, store=store, listeners=["spamd"]) as daemon:
        ready = time.perf_counter()
        _, model = judged(daemon.address["spamd"], message.raw, stores.USER)
        waited, cpu = time.perf_counter() - ready, server_cpu(daemon.children("upgrader")[0])
    return figure(ready - started), f"{figure(waited)} ({model})", figure(cpu)


def measure(name: str, released: Environment, directory: Path, options: Namespace) -> None:
    corpus, store = mail.load(options.corpus, name, options.site + options.user), directory / "store"
    cut = len(corpus.to_learn) * options.site // (options.site + options.user)
    parts = {"site": corpus.to_learn[:cut], "user": corpus.to_learn[cut:], "new": corpus.to_time[:1500]}
    for part, mails in parts.items():
        write_files(directory / part, mails)
    for part, who in (("site", ()), ("user", ("--user", stores.USER))):
        lessons = ("--ham", directory / part / "ham", "--spam", directory / part / "spam")
        _output(released, *COMMAND, "--config", os.devnull, "--store", store, "train", *who, *lessons)
    before = _errors(COMMAND, released, store, directory / "new")
    _add_mailboxes(store, options.mailboxes)
    times = _first_verdict(store, corpus.to_time[0])
    after = _errors(MILTERD, os.environ, store, directory / "new")
    print_row(name, f"{len(parts['site']):,} + {len(parts['user']):,}", *times, before, after)


def main() -> None:
    parser = parser_of(
        __doc__,
        site=(2000, "messages that the site has learned"),
        user=(1000, "messages that the mailbox has learned"),
        mailboxes=(100_000, "others in the store"),
    )
    parser.add_argument("corpus", type=Path, metavar="CORPUS_DIR", help="see bench/README.md")
    options = parser.parse_args()
    print_head(
        "mail",
        "lessons, site + user",
        "start, s",
        "first verdict, s",
        "refits, CPU s",
        "ham flagged / spam missed, before",
        "after",
    )
    with unpacked_release() as released:
        for name in mail.CORPORA:
            with open_directory() as directory:
                measure(name, released, directory, options)


if __name__ == "__main__":
    exit_after(main)
