"""The rows of bench.speed that time whole processes."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from bench import peers, stores
from bench.clients import PERSONAL
from bench.mail import write_files
from bench.measuring import BenchError, Run, Target, interleaved, print_ratio, require_classifying, run
from bench.stores import USER
from bench.workbench import Workbench
from milterd.store.database import SITE, Store
from milterd.store.state import read_status

SITE_MODEL = "model=site"
STARTS_A_ROUND = 3
MIN_DISTINCT = 0.85  # a corpus has repeats of its own, which milterd reads but learns once


def _bulk_files(bench: Workbench) -> Iterator[tuple[str, Path]]:
    for number, (name, mails) in enumerate(bench.real_mail(bench.options.bulk).items()):
        directory = bench.directory / f"bulk{number}"
        if not directory.exists():
            write_files(directory, mails)
        yield name, directory


def _require_classifying(who: str, directory: Path, flagged: list[bool]) -> None:
    truth = [kind == "spam" for kind in ("ham", "spam") for _ in (directory / kind).iterdir()]
    require_classifying(who, flagged, truth)


def _check_with_bogofilter(home: Path, directory: Path) -> Run:
    """Its own cut of 0.99 leaves much spam unsure, so its score is cut at 0.6."""
    result = peers.bogofilter(home, "-T", [directory / "ham", directory / "spam"])
    scores = [float(line.split()[-1]) for line in result.output.splitlines()]
    _require_classifying("bogofilter", directory, [score > 0.6 for score in scores])
    return result


def _check_with_milterd(store: Path, directory: Path, model: str, before: Sequence[object] = ()) -> Run:
    user = ["--user", USER] if model == PERSONAL else []
    result = stores.milterd("check", store, *user, directory / "ham", directory / "spam", before=before)
    lines = [line for line in result.output.splitlines() if model in line.split()]
    _require_classifying("milterd check", directory, [": spam " in line for line in lines])
    return result


def check(bench: Workbench) -> None:
    home = bench.directory / "bogofilter"
    peers.train_bogofilter(home, bench.learned_files)
    for name, directory in _bulk_files(bench):
        ours = partial(_check_with_milterd, bench.store, directory)
        trials = {
            "theirs": partial(_check_with_bogofilter, home, directory),
            "`check` on one core": partial(ours, SITE_MODEL, stores.ONE_CORE),
            "`check --user` on one core": partial(ours, PERSONAL, stores.ONE_CORE),
            "`check --user` on all cores": partial(ours, PERSONAL),
        }
        runs = interleaved(bench.options.bulk_rounds, trials)
        theirs = runs.pop("theirs")
        for command, results in runs.items():
            what = f"bogofilter / {command}, {bench.options.bulk:,} messages"
            times = ([each.cpu for each in side] for side in (theirs, results))
            print_ratio(what, name, "CPU s", *times, Target(least=2))
        times = ([each.wall for each in side] for side in (theirs, results))
        print_ratio("the same", name, "wall s", *times, Target(least=2))


def train(bench: Workbench) -> None:
    """What each has learned is then tried on the mail that the other rows learn, which is new to it."""
    home = bench.directory / "trained"

    def theirs(directory: Path) -> float:
        seconds = peers.train_bogofilter(home, directory)
        _check_with_bogofilter(home, samples[directory])
        shutil.rmtree(home)
        return seconds

    def ours(directory: Path) -> float:
        seconds = stores.train(home, directory).wall
        _check_with_milterd(home, samples[directory], SITE_MODEL)
        with Store(str(home)) as store, store.read() as transaction:
            learned = sum(read_status(transaction, SITE).fit.counts)
        if learned < MIN_DISTINCT * bench.options.bulk:
            raise BenchError(f"milterd learned only {learned} of {bench.options.bulk} messages")
        shutil.rmtree(home)
        return seconds

    samples = {}
    for name, directory in _bulk_files(bench):
        samples[directory] = directory.with_suffix(".sample")
        write_files(samples[directory], bench.corpora[name].to_learn[:100])
        trials = {"theirs": partial(theirs, directory), "ours": partial(ours, directory)}
        costs = interleaved(bench.options.bulk_rounds, trials)
        what = f"bogofilter / `train`, {bench.options.bulk:,} messages"
        print_ratio(what, name, "wall s", *costs.values(), Target(least=1))


def start(bench: Workbench) -> None:
    starts = STARTS_A_ROUND * bench.rounds  # each on another message, since HTML needs more imports
    files = iter(write_files(bench.directory / "single", bench.first.to_time[:starts]))
    bare = partial(run, sys.executable, "-c", "import numpy, lmdb")
    trials = {
        "ours": lambda: stores.milterd("check", bench.store, "--user", USER, next(files)),
        "": bare,
        ", one BLAS thread as in milterd": partial(bare, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"}),
    }
    runs = interleaved(starts, trials)
    if not all(PERSONAL in each.output for each in runs["ours"]):
        raise BenchError("milterd check did not score with a personal model")
    times = {name: [1000 * each.wall for each in results] for name, results in runs.items()}
    ours = times.pop("ours")
    for how, theirs in times.items():
        what = f"`check` on one message / importing numpy and lmdb{how}"
        print_ratio(what, bench.first_name, "wall ms", ours, theirs, Target(most=1.5))
