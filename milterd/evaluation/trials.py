"""The trials that `evaluate` runs: each takes the names of its mail, and gives results and tables."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, timedelta
from itertools import chain
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from milterd.core.errors import MilterdError
from milterd.core.models.dtwc_pools import Selection
from milterd.core.outcome import Verdict
from milterd.core.settings import Settings
from milterd.evaluation import formats, runs, summary
from milterd.evaluation.corpus import Corpus, Item, refuse_mixture
from milterd.evaluation.filters import Options
from milterd.evaluation.own_mail import Verdicts, read_own_mail, with_silence_as_ham
from milterd.evaluation.scores import Scores
from milterd.evaluation.site_replay import MOST_DAYS, Judged, SiteReplay, days_to_replay
from milterd.evaluation.snapshot import snapshot
from milterd.evaluation.tables import Table
from milterd.mailboxes.finding import NO_SOURCE, all_locations, check_server, location_of, to_learn_from
from milterd.mailboxes.paths import read_paths
from milterd.mailboxes.sorting import Sorter
from milterd.mailboxes.source import Location
from milterd.store.database import Store
from milterd.store.starter import starter_model

T = TypeVar("T")
Report = Callable[[object], None]
SOLE_USER = "user@localhost"  # for a mailbox that is named by its path alone
EPOCH = date(1970, 1, 1)


class Progress(Protocol):
    def __call__(self, items: Iterable[T], unit: str, total: int | None = None) -> Iterator[T]: ...


class Trial(NamedTuple):
    results: summary.Results
    tables: Sequence[Table]
    verdicts: Verdicts
    training: Corpus | None = None  # None if the site's model grew from the mailboxes

    @classmethod
    def of(cls, results: summary.Results, verdicts: Verdicts, training: Corpus) -> "Trial":
        beside = (summary.beside_other_filter(each, verdicts) for each in chain(*results.values()))
        return cls(results, [summary.results_table(results), *chain(*beside)], verdicts, training)


def held_out(
    methods: Sequence[str], train: Sequence[str], test: Sequence[str], adapt: Sequence[str], rule: Selection
) -> Trial:
    training = formats.read_together(train, formats.PU_TRAINING)
    tests = formats.read_corpora(test, formats.PU_TEST)
    labelled = formats.read_together(adapt, formats.PU_TRAINING) if adapt else training[:0]
    refuse_mixture([training, labelled, *tests])
    results = {name: runs.held_out(name, training, tests, Options(rule), labelled) for name in methods}
    return Trial.of(results, {}, training)


def sorted_mail(
    ham: Sequence[str],
    spam: Sequence[str],
    settings: Settings,
    report: Report,
    warn: Report,
    progress: Progress,
) -> tuple[Corpus, Verdicts]:
    for path in {*ham, *spam} - {"-"}:
        os.stat(path)  # a mistyped path must not give figures for a part of the mail
    mails = (
        read_paths(paths, report, Sorter(is_spam, settings.mailboxes, warn).unfit)
        for is_spam, paths in ((False, ham), (True, spam))
    )
    return read_own_mail(*(progress(each, "messages") for each in mails))


def replayed(
    methods: Sequence[str], corpus: Corpus, verdicts: Verdicts, settings: Settings, feedback: bool
) -> Trial:
    training, later = runs.split_for_replay(corpus)
    learning = settings.learning
    options = Options(overlay_bytes=learning.overlay_bytes, as_served=True, starter=starter_model())
    results = {name: [runs.replay(name, training, later, options, learning, feedback)] for name in methods}
    return Trial.of(results, verdicts, training)


def lived(maildirs: str, count: int | None, settings: Settings, report: Report, progress: Progress) -> Trial:
    """`maildirs` is a template, one mailbox, or empty for the config's. `count` is the number of days."""
    locations = _locations(maildirs, settings, report)
    with tempfile.TemporaryDirectory(prefix="milterd-") as scratch, tempfile.TemporaryFile() as spool:
        settings, mail = settings._replace(store=scratch, hub=None), []
        for location in progress(locations, "mailboxes", len(locations)):
            try:
                mail += snapshot(location, count or MOST_DAYS, settings, spool, report)
            except (PermissionError, MilterdError) as error:
                report(f"{location.address} is left out: {error}")
        days = days_to_replay(mail, count)
        with Store(scratch) as store:
            lives = SiteReplay(store, settings, spool, report).live(mail, days)
            judged = list(chain.from_iterable(progress(lives, "days", len(days))))
    return _site_trial(judged, days, settings.method)


def _locations(maildirs: str, settings: Settings, report: Report) -> list[Location]:
    if maildirs and ("%" not in maildirs or os.path.exists(maildirs)):
        os.stat(maildirs)
        return [location_of(SOLE_USER, settings, maildirs)]
    if not (maildirs or settings.mailboxes.template or settings.imap.server):
        raise MilterdError(f"--maildirs needs a TEMPLATE, or {NO_SOURCE}")
    locations = to_learn_from(all_locations(settings, report, maildirs), settings, lambda _: None)
    check_server(locations, settings)
    return locations


def _site_trial(judged: Sequence[Judged], days: range, method: str) -> Trial:
    items = {each.stored: Item(each.stored.source, []) for each in judged}
    tags = {items[each.stored]: each.tagged for each in judged if each.tagged is not None}
    verdicts = with_silence_as_ham(tags, list(items.values()))
    by_mailbox: dict[str, list[Judged]] = {}
    for each in judged:
        if each.stored.is_spam is not None:
            by_mailbox.setdefault(each.stored.address, []).append(each)
    if not by_mailbox:
        raise MilterdError(f"none of the mail of the last {len(days)} days has been read or lies in Junk")

    def result(name: str, rows: Sequence[Judged]) -> runs.Result:
        test = Corpus.of(name, [(items[each.stored], bool(each.stored.is_spam)) for each in rows], True)
        site, own = _scores(each.site_verdict for each in rows), _scores(each.verdict for each in rows)
        return runs.Result(method, test, site, own)

    whole = result("all mailboxes", list(chain(*by_mailbox.values())))
    parts = [result(address, rows) for address, rows in sorted(by_mailbox.items()) if len(by_mailbox) > 1]
    unsorted = [
        (x.verdict.is_spam, verdicts.get(items[x.stored])) for x in judged if x.stored.is_spam is None
    ]
    period = f"{EPOCH + timedelta(days[0])} to {EPOCH + timedelta(days[-1])}"
    tables = [
        summary.mailboxes_table([*parts, whole], period),
        *summary.beside_other_filter(whole, verdicts),
        *summary.unsorted_mail(unsorted),
    ]
    return Trial({method: [whole, *parts]}, tables, verdicts)


def _scores(verdicts: Iterable[Verdict]) -> Scores:
    """A score that just reaches the threshold is spam, so its margin must be above 0."""
    return Scores(
        np.array(
            [max(v.score - v.required, 1e-9) if v.is_spam else min(v.score - v.required, 0) for v in verdicts]
        )
    )
