"""The rows of bench.scale on the nightly job."""

import math
import os
import re
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import cycle, islice
from pathlib import Path
from random import Random

from bench import stores
from bench.clients import PERSONAL
from bench.mail import Corpus, repeated, write_files
from bench.measuring import (
    BenchError,
    Run,
    Target,
    descendants_memory,
    interleaved,
    print_amount,
    print_ratio,
)
from bench.stores import USER, address, fill, maildir_of
from milterd.core.text.terms import SCHEME
from milterd.learning.update import REFIT_AT
from milterd.mailboxes.disk import SETTLED_SECONDS
from milterd.mailboxes.meaning import DAY
from milterd.store.database import Store, Table, key_of
from milterd.store.state import OWNED, Change, commit, read_ledger, read_packed_terms, read_status

MAILBOXES_A_COMMIT = 50
HISTORY_DAYS = 365
SAMPLE_SECONDS = 0.1
# A child's peak counts the memory of whatever started it, so a small process does that.
PEAK_KIB = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def site_store(directory: Path, corpus: Corpus) -> Path:
    write_files(directory / "learned", corpus.to_learn)
    stores.train(directory / "store", directory / "learned")
    return directory / "store"


def _aged(files: list[Path]) -> list[Path]:
    """Over the past year, and so long ago that no read message becomes long kept during the run."""
    for number, file in enumerate(files):
        arrived = time.time() - DAY * (15 + HISTORY_DAYS * (1 - number / len(files)))
        os.utime(file, (arrived, arrived))
    return files


def _size(store: Path) -> int:
    return (store / "data.mdb").stat().st_size


def _night(store: Path, root: Path, **expected: int) -> Run:
    result = stores.milterd("personalize", store, "--all", "--maildirs", stores.template_of(root))
    if not all(f"{name}={value}" in result.output.split() for name, value in expected.items()):
        raise BenchError(f"expected {expected} of the night, which says: {result.output}")
    return result


def _copy_state(store: Path, mailboxes: int, new_a_night: int) -> None:
    """USER's, to the others. A refit comes every few nights, so each gets its own place in that cycle."""
    source = key_of(USER)
    with Store(str(store)) as opened:
        with opened.read() as transaction:
            standing = read_status(transaction, source)
            records = {
                t: bytes(transaction.get(t, source) or b"") or None for t in OWNED if t != Table.STATUSES
            }
            needed = read_ledger(transaction, source).needed_terms()
            terms = {content: read_packed_terms(transaction, source, content) for content in needed}
        records[Table.PREVIOUS] = records[Table.MODELS]  # as after any second fit
        nights = math.ceil(REFIT_AT * sum(standing.fit.counts) / new_a_night)
        changes = [
            Change(key_of(address(n)), 0, standing._replace(waiting=n % nights * new_a_night), records, terms)
            for n in range(1, mailboxes)
        ]
        for start in range(0, len(changes), MAILBOXES_A_COMMIT):
            commit(opened, changes[start : start + MAILBOXES_A_COMMIT], SCHEME)


def _directory_check(maildirs: Sequence[Path]) -> float:
    """The least that tells whether a mailbox has changed: list its folders, and stat their cur/ and new/."""
    started = time.process_time()
    for maildir in map(str, maildirs):
        for folder in ["", *(name for name in os.listdir(maildir) if name.startswith("."))]:
            os.stat(f"{maildir}/{folder}/cur")
            os.stat(f"{maildir}/{folder}/new")
    return time.process_time() - started


def _unchanged_night(store: Path, root: Path, maildirs: Sequence[Path], options: Namespace) -> None:
    """With the job's start and the site's turn, shared out among the mailboxes."""
    trials = {
        "night": lambda: _night(store, root, messages=0, updated=0, mailboxes=len(maildirs)).cpu,
        "check": lambda: _directory_check(maildirs),
    }
    times = interleaved(options.rounds, trials)
    nights, checks = (
        [1e6 * seconds / len(maildirs) for seconds in times[name]] for name in ("night", "check")
    )
    print_ratio("unchanged night / directory check", options.mail, "CPU µs a mailbox", nights, checks)


def night(directory: Path, corpus: Corpus, options: Namespace) -> None:
    store, root, count = site_store(directory, corpus), directory / "mail", options.night_mailboxes
    files = stores.delivered_files(
        directory / "files", repeated(corpus.to_time, 2 * options.history + options.new)
    )
    history, unseen = _aged(files[: options.history]), files[options.history :]
    maildirs = [maildir_of(root, number) for number in range(count)]
    for maildir in maildirs:
        fill(maildir, history)
    empty = _size(store)
    stores.milterd("personalize", store, "--user", USER, maildirs[0])
    _copy_state(store, count, options.new)
    time.sleep(SETTLED_SECONDS)
    _night(store, root, messages=0)  # notes each mailbox's own time stamps
    each = (_size(store) - empty) / count / 1000
    print_amount(f"store for a mailbox of {options.history:,} messages", options.mail, "KB", [each])
    _unchanged_night(store, root, maildirs, options)
    _busy_night(store, root, maildirs, unseen, options)


def _busy_night(
    store: Path, root: Path, maildirs: Sequence[Path], unseen: list[Path], options: Namespace
) -> None:
    chance, messages = Random(0), len(maildirs) * options.new
    for maildir in maildirs:
        fill(maildir, chance.sample(unseen, options.new), "new")
    os.sync()
    new = [maildir / folder / "new" for maildir in maildirs for folder in ("", ".Junk")]
    check = stores.milterd("check", store, "--user", USER, *new, before=stores.ONE_CORE)
    if check.output.count(PERSONAL) != messages:
        raise BenchError("milterd check did not score every new message")
    stores.read_into_cache(store)
    busy = _night(store, root, messages=messages, failed=0)
    refitted = re.search(r"updated=(\d+)", busy.output)[1]
    what = (
        f"night of {options.new} new messages in {len(maildirs):,} mailboxes ({refitted} refitted) / `check`"
    )
    print_ratio(what, options.mail, "CPU s", [busy.cpu], [check.cpu], Target(most=5))
    print_ratio("the same", options.mail, "wall s", [busy.wall], [check.wall])


def first(directory: Path, corpus: Corpus, options: Namespace) -> None:
    """Every mailbox is really read and fitted. Each holds its own sample of the mail."""
    store, root, count = site_store(directory, corpus), directory / "mail", options.small_mailboxes
    files, chance = _aged(stores.delivered_files(directory / "files", corpus.to_time)), Random(0)
    for number in range(count):
        fill(maildir_of(root, number), chance.sample(files, options.small))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(_night, store, root, messages=count * options.small, updated=count, failed=0)
        peak = private = 0
        while wait([running], SAMPLE_SECONDS).not_done:
            memory = descendants_memory(os.getpid())
            peak, private = max(peak, memory["Pss"] + memory["VmPTE"]), max(private, memory["Pss_Anon"])
    what = f"the first night of {count:,} mailboxes of {options.small} messages"
    print_amount(f"{what}: peak memory", options.mail, "MB", [peak / 1e6], Target(most=2000))
    print_amount(f"{what}: peak private memory", options.mail, "MB", [private / 1e6])
    print_amount(what, options.mail, "CPU s", [running.result().cpu])


def large(directory: Path, corpus: Corpus, options: Namespace) -> None:
    """Its newest 15,000 messages are all different, and the older ones are links to another 5,000."""
    store, maildir, count = site_store(directory, corpus), directory / "Maildir", options.large_mailbox
    files = _aged(stores.delivered_files(directory / "files", repeated(corpus.to_time, min(count, 20_000))))
    fill(maildir, [*islice(cycle(files[: len(files) // 4]), count - len(files)), *files])
    empty = _size(store)
    result = stores.milterd(
        "personalize", store, "--user", USER, maildir, before=[sys.executable, "-c", PEAK_KIB]
    )
    if "model updated" not in result.output:
        raise BenchError(f"the large mailbox got no model: {result.output}")
    what, limit = f"a mailbox of {count:,} messages", Target(most=500)
    print_amount(
        f"{what}: peak memory", options.mail, "MB", [int(result.output.split()[-1]) * 1024 / 1e6], limit
    )
    print_amount(f"{what}: store", options.mail, "MB", [(_size(store) - empty) / 1e6], limit)
    print_amount(f"{what}: first night", options.mail, "CPU s", [result.cpu])
