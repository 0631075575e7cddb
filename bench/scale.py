"""Measures milterd with many mailboxes and large ones, and prints the figures in Markdown.

At full size it needs about 8 GB in /tmp, which it frees again. bench/README.md gives the method.

examples:
  python -m bench.scale CORPUS_DIR
  python -m bench.scale CORPUS_DIR --rows night --night-mailboxes 200
"""

import json
import time
from argparse import Namespace
from functools import partial
from pathlib import Path
from random import Random

import numpy as np

from bench import mail, stores
from bench.clients import cpu_a_message, play_milter, server_of
from bench.mail import Corpus, Mail, write_files
from bench.measuring import (
    BenchError,
    Target,
    exit_after,
    interleaved,
    parser_of,
    print_amount,
    print_ratio,
    print_ratio_head,
    private_memory,
)
from bench.scale_nights import first, large, night, site_store
from bench.stores import USER
from tests.servers.milterd import Daemon
from tests.servers.process import open_directory


def _start_ms(store: Path, message: Mail) -> float:
    """Until the first verdict."""
    started = time.perf_counter()
    with Daemon(store.parent, store=store) as daemon:
        play_milter(server_of(daemon), [message])
        return 1000 * (time.perf_counter() - started)


def serving(directory: Path, corpus: Corpus, options: Namespace) -> None:
    count, chance, mails = options.mailboxes, Random(0), mail.repeated(corpus.to_time, options.messages)
    write_files(directory / "learned", corpus.to_learn)
    many = stores.personal_store(directory / "many", directory / "learned", count)
    one = stores.personal_store(directory / "one", directory / "learned")
    stores.read_into_cache(many)
    what = f"{count:,} mailboxes / one"
    starts = interleaved(
        options.rounds, {store: partial(_start_ms, store, mails[0]) for store in (many, one)}
    )
    print_ratio(f"{what}: start", options.mail, "wall ms", *starts.values(), Target(most=1.1))

    def cost(daemon: Daemon, store: Path, mailboxes: int) -> float:
        stores.read_into_cache(store)
        play = partial(
            play_milter, kept=True, recipients=lambda: [stores.address(chance.randrange(mailboxes))]
        )
        return cpu_a_message(play, server_of(daemon), mails)

    with Daemon(directory, store=many) as busy, Daemon(directory, store=one) as quiet:
        costs = interleaved(
            options.rounds, {"many": partial(cost, busy, many, count), "one": partial(cost, quiet, one, 1)}
        )
        memories = [private_memory(*daemon.children()) / 1e6 for daemon in (busy, quiet)]
    print_ratio(
        f"{what}: random recipients", options.mail, "CPU µs a message", *costs.values(), Target(most=1.3)
    )
    print_amount(
        f"a worker's private memory, {count:,} mailboxes", options.mail, "MB", memories[:1], Target(most=100)
    )
    print_amount("a worker's private memory, one mailbox", options.mail, "MB", memories[1:])
    sizes = [(store / "data.mdb").stat().st_size for store in (many, one)]
    print_amount(
        "store for a mailbox's served model alone", options.mail, "KB", [(sizes[0] - sizes[1]) / count / 1000]
    )


def _loss(store: Path, held_out: Path) -> float:
    """1 - AUC in percent, with USER's model."""
    scores = []
    for kind in ("ham", "spam"):
        lines = stores.milterd("check", store, "--json", "--user", USER, held_out / kind).output.splitlines()
        rows = list(map(json.loads, lines))
        if any(row["model"] != "personal" for row in rows):
            raise BenchError("mail was not scored with the personal model")
        scores.append(np.array([row["score"] for row in rows]))
    return 50 * float(1 + np.sign(scores[0][:, None] - scores[1]).mean())


def retrain(directory: Path, corpus: Corpus, options: Namespace) -> None:
    """The site learns as much mail again, or more. The user's mail is all in the inbox, with no labels."""
    store, third = site_store(directory, corpus), len(corpus.to_time) // 3
    for number, name in enumerate(("inbox", "later", "held-out")):
        write_files(directory / name, corpus.to_time[number * third :][:third])
    (directory / "Maildir/cur").mkdir(parents=True)
    (directory / "Maildir/new").mkdir()
    for file in directory.glob("inbox/*/*"):
        file.rename(directory / "Maildir/new" / file.name)
    personalize = partial(stores.milterd, "personalize", store, "--user", USER, directory / "Maildir")
    personalize()
    overlay, before = stores.model_of(store), _loss(store, directory / "held-out")
    stores.train(store, directory / "later")
    if stores.model_of(store) != overlay:
        raise BenchError("training the site rewrote a personal model")
    stale = _loss(store, directory / "held-out")
    personalize()
    refitted = _loss(store, directory / "held-out")
    unit, what = "1 - AUC, %", "a personal model"
    print_amount(f"{what} before the site is retrained", options.mail, unit, [before])
    print_amount(
        f"{what} after it, not rewritten", options.mail, unit, [stale], Target(most=round(before, 4))
    )
    print_amount(f"{what} after it, refitted", options.mail, unit, [refitted])


ROWS = {row.__name__: row for row in (serving, night, first, large, retrain)}


def main() -> None:
    parser = parser_of(
        __doc__,
        rounds=(5, "rounds of the quick measurements"),
        mailboxes=(100_000, "mailboxes that are served"),
        messages=(2000, "messages a round to them"),
        night_mailboxes=(2000, "mailboxes of the nightly job"),
        history=(1000, "messages that each already holds"),
        new=(50, "new messages in each"),
        small_mailboxes=(5000, "mailboxes on the first night"),
        small=(10, "messages in each of those"),
        large_mailbox=(100_000, "messages in the large mailbox"),
        learn=(1500, "messages that the site learns"),
    )
    parser.add_argument("corpora", type=Path, metavar="CORPUS_DIR")
    parser.add_argument(
        "--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help=" ".join(ROWS)
    )
    parser.add_argument("--mail", default="old", help="old (the default), modern, or a directory")
    options = parser.parse_args()
    corpus = mail.load(options.corpora, options.mail, options.learn)
    print_ratio_head()
    for row in options.rows:
        with open_directory() as directory:
            ROWS[row](directory, corpus, options)


if __name__ == "__main__":
    exit_after(main)
