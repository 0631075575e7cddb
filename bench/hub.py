"""The hub: a new MX's load, how soon a model arrives, and what following costs a message.

python -m bench.hub CORPUS_DIR
"""

import shutil
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from bench import mail, stores
from bench.clients import cpu_a_message, play_milter, server_of
from bench.mail import Mail, write_files
from bench.measuring import (
    BenchError,
    Target,
    exit_after,
    interleaved,
    parser_of,
    print_amount,
    print_ratio,
    print_ratio_head,
    run,
)
from milterd.store.database import Store, Table, key_of
from tests.servers.milterd import Daemon
from tests.servers.postgres import READ_ONLY_TABLES, Postgres, sql
from tests.servers.process import open_directory, wait_until
from tests.spamd.clients import ask, request

# Rows as publishers would have left them, each with USER's model.
MULTIPLY = """
    INSERT INTO milterd_models
    SELECT convert_to('user' || n || '@example.com', 'UTF8'), clock + n,
        milterd_models.version, changed, erased, checksum, model || ''
    FROM milterd_models, milterd_hub, generate_series(1, %s) AS n WHERE owner = %s
"""


def _config(url: str) -> str:
    return f'hub = "{url}"'


def _publish(postgres: Postgres, store: Path, learned: Path, mailboxes: int) -> None:
    url = postgres.url()
    stores.personal_store(store, learned)
    (config := store.with_suffix(".toml")).write_text(_config(url))
    run(stores.MILTERD, "train", "--config", config, "--store", store, "--ham", learned / "ham")
    sql(url, MULTIPLY, mailboxes - 1, key_of(stores.USER))
    sql(url, "UPDATE milterd_hub SET clock = clock + %s", mailboxes - 1)
    sql(url, "INSERT INTO milterd_log SELECT clock, '' FROM milterd_hub ON CONFLICT DO NOTHING")
    for statement in (f"GRANT SELECT ON {READ_ONLY_TABLES} TO mx", "VACUUM ANALYZE", "CHECKPOINT"):
        sql(url, statement)


def _copy_seconds(postgres: Postgres, file: Path, form: str) -> float:
    command = f"\\copy milterd_models TO '{file}' (FORMAT {form})"
    seconds = run(postgres.programs / "psql", "-c", command, postgres.url("mx")).wall
    file.unlink()
    return seconds


def _load_seconds(postgres: Postgres, store: Path, mailboxes: int) -> float:
    """From starting the daemon until its store has every mailbox."""
    shutil.rmtree(store, ignore_errors=True)
    started = time.perf_counter()
    with Daemon(store.parent, store=store, config=_config(postgres.url("mx"))) as mx:
        while mx.metric("milterd_mailboxes") < mailboxes:
            if mx.metric("milterd_errors_total"):
                raise BenchError(mx.log())
            time.sleep(0.1)
        return time.perf_counter() - started


def _arrival_seconds(tell: str, lesson: Mail, mx: Store) -> float:
    """From sending a TELL to one host until another host's store has the new model."""

    def model() -> bytes:
        with mx.read() as transaction:
            return bytes(transaction.get(Table.MODELS, key_of(stores.USER)))

    old, started = model(), time.perf_counter()
    label = f"Message-class: {'spam' if lesson.is_spam else 'ham'}"
    ask(tell, request("TELL", lesson.raw, label, "Set: local", f"User: {stores.USER}"))
    wait_until(lambda: model() != old, "the new model")
    return time.perf_counter() - started


def _cost(daemon: Daemon, mails: list[Mail]) -> Callable[[], float]:
    return partial(cpu_a_message, partial(play_milter, kept=True), server_of(daemon), mails)


def measure(postgres: Postgres, directory: Path, options: Namespace) -> None:
    corpus, count = mail.load(options.corpus, "old", 1000), options.mailboxes
    publisher, mx = directory / "publisher", directory / "mx"
    write_files(directory / "learned", corpus.to_learn)
    _publish(postgres, publisher, directory / "learned", count)
    size = f"{len(stores.model_of(publisher)):,}-byte models"
    print_ratio_head()
    trials = {form: partial(_copy_seconds, postgres, directory / "copy", form) for form in ("text", "binary")}
    seconds = interleaved(options.rounds, {**trials, "load": partial(_load_seconds, postgres, mx, count)})
    for form in trials:
        what = f"a new MX loads {count:,} mailboxes / {form} COPY"
        print_ratio(what, size, "wall s", seconds["load"], seconds[form], Target(most=3))

    mails = mail.repeated(corpus.to_time, options.messages)
    with Daemon(directory, store=mx, config=_config(postgres.url("mx"))) as follower:
        with Daemon(directory, store=mx) as alone:
            costs = interleaved(3 * options.rounds, {each: _cost(each, mails) for each in (follower, alone)})
        print_ratio("a message, with a hub / without", "old", "CPU µs", *costs.values(), Target(most=1.05))

        tell = f"unix:{directory}/tell.sock"
        with (
            Daemon(directory, "--spamd-tell", tell, store=publisher, config=_config(postgres.url())) as host,
            closing(Store(str(mx))) as store,
        ):
            wait_until(lambda: host.metric("milterd_mailboxes") == count, "the publisher's own load", 600)
            arrivals = [_arrival_seconds(tell, lesson, store) for lesson in corpus.to_time[:20]]
        print_amount(
            "from a TELL on one host to the model on another", "old", "wall s", arrivals, Target(most=2)
        )


def main() -> None:
    parser = parser_of(
        __doc__,
        mailboxes=(100_000, "on the hub"),
        rounds=(3, "of each comparison"),
        messages=(3000, "in each round"),
    )
    parser.add_argument("corpus", type=Path, metavar="CORPUS_DIR", help="see bench/README.md")
    options = parser.parse_args()
    with Postgres() as postgres, open_directory() as directory:
        measure(postgres, directory, options)


if __name__ == "__main__":
    exit_after(main)
