"""Measures a method on a corpus, or on your own mail. Needs no store, and changes none.

On your own mail, the oldest fifth of each class trains the site's model. The rest is replayed in the
order of arrival: scored first, and then learned without its labels, as the nightly job would. If another
filter has tagged the mail, its verdicts are compared with milterd's.

With --train and --test, a method that can do so adapts to each test set without its labels.
FILE is an ECML or svmlight file, a PU folder, a GenSpam file, an Enron-Spam folder or a TREC index.

methods:
  default                        what milterd serves
  dtwc pssf1 pssf2               Junejo and Karim (2012)
  ilm ilm-unigram                Medlock (2006)
  nb me bw svm blr               baselines; these need pip install 'milterd[evaluate]'
  nb-ssl me-ssl bw-ssl svm-ssl   baselines that learn from their own guesses

examples:
  milterd evaluate --ham ~/Maildir --spam ~/Maildir/.Junk --html trial.html
  milterd evaluate --method default pssf1 --train ecml-b/train.tf --test ecml-b/u*.tf
  milterd evaluate --method dtwc --train pu1 --test pu1
  milterd evaluate --replay trec07p/full/index --feedback
  milterd evaluate --papers corpora --html papers.html
"""

import argparse
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from milterd.admin import pages
from milterd.cli.terminal import Problems, with_progress
from milterd.core.errors import MilterdError
from milterd.core.models.dtwc_pools import Selection
from milterd.core.settings import Settings
from milterd.evaluation import formats, plots, runs, summary
from milterd.evaluation.corpus import Corpus, refuse_mixture
from milterd.evaluation.filters import BASELINES, NAMES, POOLED, Options, require_extra
from milterd.evaluation.own_mail import Verdicts, read_own_mail
from milterd.evaluation.tables import Table, json_line
from milterd.mailboxes.paths import read_paths
from milterd.store.starter import starter_model

# Each way to name the mail: the options that it needs, and those that it also takes.
MODES = {
    ("train", "test"): {"method", "adapt", "min_ratio", "min_difference"},
    ("ham", "spam"): {"method", "feedback"},
    ("replay",): {"method", "feedback"},
    ("papers",): {"markdown"},
}


class Trial(NamedTuple):
    training: Corpus
    tests: Sequence[Corpus]
    results: summary.Results
    verdicts: Verdicts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def several(name: str, metavar: str, text: str) -> None:
        parser.add_argument(name, nargs="+", action="extend", metavar=metavar, help=text)

    parser.add_argument(
        "--method",
        nargs="+",
        action="extend",
        type=str.lower,
        choices=NAMES,
        metavar="METHOD",
        help="one or more (default: the config's)",
    )
    several("--ham", "PATH", "your wanted mail: Maildirs, mboxes, directories or files")
    several("--spam", "PATH", "your unwanted mail")
    parser.add_argument("--replay", metavar="FILE", help="replay an Enron-Spam folder or a TREC index")
    parser.add_argument(
        "--feedback", action="store_true", help="in a replay, reveal each label after scoring"
    )
    several("--train", "FILE", "the site's labelled mail")
    several("--test", "FILE", "one mailbox each")
    several("--adapt", "FILE", "labelled mail of the user who is tested")
    rule = "dtwc and pssf keep terms whose two probabilities have a greater"
    parser.add_argument("--min-ratio", type=float, metavar="T", help=f"{rule} ratio (default: 1)")
    parser.add_argument("--min-difference", type=float, metavar="T", help=f"{rule} difference (default: 0)")
    parser.add_argument(
        "--papers", metavar="DIR", help="reproduce the papers' tables from the corpora in DIR"
    )
    parser.add_argument("--markdown", metavar="FILE", help="with --papers, also write the tables as Markdown")
    parser.add_argument(
        "--json", action="store_true", help="print a line of JSON for each test set and method"
    )
    parser.add_argument("--html", metavar="FILE", help="also write a page with plots")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    methods = list(dict.fromkeys(arguments.method or [settings.method]))
    _check(arguments, methods)
    if arguments.papers:
        _reproduce(arguments)
        return 0
    problems = Problems()
    trial = (
        _held_out(arguments, methods)
        if arguments.train
        else _replayed(arguments, methods, settings, problems)
    )
    results = [result for results in trial.results.values() for result in results]
    tables = [summary.results_table(trial.results)]
    tables += [table for result in results for table in summary.beside_other_filter(result, trial.verdicts)]
    if arguments.json:
        print("\n".join(json_line(summary.record(result, trial.verdicts)) for result in results))
    else:
        print("\n".join(table.as_text() for table in tables), end="")
    if arguments.html:
        Path(arguments.html).write_text(pages.page("milterd: evaluation", *_page(trial, tables)), "utf-8")
    return problems.exit_status


def _check(arguments: argparse.Namespace, methods: Sequence[str]) -> None:
    """Whatever can be refused is refused before the long part."""
    known = {name for needed, optional in MODES.items() for name in (*needed, *optional)}
    given = {name for name in known if (value := getattr(arguments, name)) is not None and value is not False}
    needed = next((needed for needed in MODES if given.issuperset(needed)), None)
    if needed is None:
        raise MilterdError("name the mail with --ham and --spam, --train and --test, --replay, or --papers")
    if extra := given - {*needed, *MODES[needed]}:
        raise MilterdError(f"--{min(extra).replace('_', '-')} does not go with --{needed[0]}")
    if given & {"min_ratio", "min_difference"} and not set(methods) & set(POOLED):
        raise MilterdError("--min-ratio and --min-difference apply only to dtwc, pssf1 and pssf2")
    if arguments.min_ratio is not None and not 1 <= arguments.min_ratio < math.inf:
        raise MilterdError("--min-ratio must be a number from 1 up")
    if not 0 <= (arguments.min_difference or 0) < 1:
        raise MilterdError("--min-difference must be at least 0 and below 1")
    for output in filter(None, (arguments.html, arguments.markdown)):
        if Path(output).is_dir() or not os.access(Path(output).parent, os.W_OK):
            raise MilterdError(f"cannot write {output}: name a file in a directory that you may write to")
    if arguments.html:
        require_extra("--html", "matplotlib")
    if arguments.papers or set(methods) & set(BASELINES):
        require_extra("--papers" if arguments.papers else "a baseline", "scipy", "sklearn")


def _held_out(arguments: argparse.Namespace, methods: Sequence[str]) -> Trial:
    training = formats.read_together(arguments.train, formats.PU_TRAINING)
    tests = formats.read_corpora(arguments.test, formats.PU_TEST)
    labelled = (
        formats.read_together(arguments.adapt, formats.PU_TRAINING) if arguments.adapt else training[:0]
    )
    refuse_mixture([training, labelled, *tests])
    options = Options(Selection(arguments.min_ratio or 1.0, arguments.min_difference or 0.0))
    return Trial(
        training, tests, {m: runs.held_out(m, training, tests, options, labelled) for m in methods}, {}
    )


def _replayed(
    arguments: argparse.Namespace, methods: Sequence[str], settings: Settings, problems: Problems
) -> Trial:
    if arguments.replay:
        corpus, verdicts = formats.read_corpus(arguments.replay), Verdicts()
    else:
        for path in {*arguments.ham, *arguments.spam} - {"-"}:
            os.stat(path)  # a mistyped path must not give figures for a part of the mail
        classes = (read_paths(paths, problems.report) for paths in (arguments.ham, arguments.spam))
        corpus, verdicts = read_own_mail(*(with_progress(mails, "messages") for mails in classes))
    training, later = runs.split_for_replay(corpus)
    learning, feedback = settings.learning, arguments.feedback
    options = Options(overlay_bytes=learning.overlay_bytes, as_served=True, starter=starter_model())
    results = {name: [runs.replay(name, training, later, options, learning, feedback)] for name in methods}
    return Trial(training, [later], results, verdicts)


def _page(trial: Trial, tables: Sequence[Table]) -> Iterator[str]:
    for table in tables:
        yield from table.as_html()
    title = trial.tests[0].name if len(trial.tests) == 1 else f"{len(trial.tests)} test sets"
    yield pages.heading("Plots")
    yield plots.roc(trial.results, title)
    yield from (plots.pools(first) for first, *_ in trial.results.values() if first.after.pools is not None)
    curves = {name: list(runs.by_size(name, trial.training, trial.tests)) for name in trial.results}
    if any(curves.values()):
        yield plots.sizes({name: curve for name, curve in curves.items() if curve}, title)
    yield from summary.beside_published(trial.results, trial.training, trial.tests).as_html()


def _reproduce(arguments: argparse.Namespace) -> None:
    from milterd.evaluation.reproduce import INTRODUCTION, TITLE, Reproduction

    reproduction, tables = Reproduction(Path(arguments.papers)), []
    for table in reproduction.tables():
        print(table.as_json() if arguments.json else table.as_text(), flush=True)
        tables.append(table)
    if arguments.markdown:
        parts = [f"# {TITLE}\n", f"{INTRODUCTION}\n", *(table.as_markdown() for table in tables)]
        Path(arguments.markdown).write_text("\n".join(parts), "utf-8")
    if arguments.html:
        parts = [part for table in tables for part in (*table.as_html(), *reproduction.plots_for(table))]
        Path(arguments.html).write_text(pages.page(TITLE, *parts), "utf-8")
