"""Measures milterd on your own mail, or a method on a corpus. Needs no store, and changes none.

--maildirs replays your site's last weeks as if milterd had been installed then. Each day's mail is
scored, and each night it learns from the folders. If another filter has tagged the mail, its mistakes
are counted beside milterd's. TEMPLATE is like that of personalize, or is the path of one mailbox.

--ham and --spam replay mail that you have sorted by hand. The oldest fifth of each class trains the
site's model. The rest is scored in the order of arrival, and then learned without its labels.

With --train and --test, a method that can do so adapts to each test set without its labels.
FILE is an ECML or svmlight file, a PU folder, a GenSpam file, an Enron-Spam folder or a TREC index.

methods:
  default                        what milterd serves
  dtwc pssf1 pssf2               Junejo and Karim (2012)
  ilm ilm-unigram                Medlock (2006)
  nb me bw svm blr               baselines; these need pip install 'milterd[evaluate]'
  nb-ssl me-ssl bw-ssl svm-ssl   baselines that learn from their own guesses

examples:
  milterd evaluate --maildirs '/var/vmail/%d/%n/Maildir' --html trial.html
  milterd evaluate --ham inbox.mbox --spam junk.mbox
  milterd evaluate --method default pssf1 --train ecml-b/train.tf --test ecml-b/u*.tf
  milterd evaluate --method dtwc --train pu1 --test pu1
  milterd evaluate --replay trec07p/full/index --feedback
  milterd evaluate --papers corpora --html papers.html
"""

import argparse
import math
import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from milterd.cli.terminal import Problems, warn, with_progress
from milterd.core.errors import MilterdError
from milterd.core.models.dtwc_pools import Selection
from milterd.core.settings import Settings
from milterd.evaluation import formats, summary, trials
from milterd.evaluation.filters import BASELINES, NAMES, POOLED, require_extra
from milterd.evaluation.tables import json_line

# Each way to name the mail: the options that it needs, and those that it also takes.
MODES = {
    ("maildirs",): {"days"},
    ("train", "test"): {"method", "adapt", "min_ratio", "min_difference"},
    ("ham", "spam"): {"method", "feedback"},
    ("replay",): {"method", "feedback"},
    ("papers",): {"markdown"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def several(name: str, metavar: str, text: str) -> None:
        parser.add_argument(name, nargs="+", action="extend", metavar=metavar, help=text)

    parser.add_argument(
        "--maildirs",
        nargs="?",
        const="",
        metavar="TEMPLATE",
        help="replay these mailboxes (default: the config's)",
    )
    parser.add_argument("--days", type=int, metavar="N", help="with --maildirs, replay the last N days")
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
    trial = _trial(arguments, methods, settings, problems)
    if arguments.json:
        for result in chain(*trial.results.values()):
            print(json_line(summary.record(result, trial.verdicts)))
    else:
        print("\n".join(table.as_text() for table in trial.tables), end="")
    if arguments.html:
        from milterd.evaluation.page import page, sections_of

        Path(arguments.html).write_text(page("milterd: evaluation", sections_of(trial)), "utf-8")
    return problems.exit_status


def _check(arguments: argparse.Namespace, methods: Sequence[str]) -> None:
    """Whatever can be refused is refused before the long part."""
    known = {name for needed, optional in MODES.items() for name in (*needed, *optional)}
    given = {name for name in known if (value := getattr(arguments, name)) is not None and value is not False}
    needed = next((needed for needed in MODES if given.issuperset(needed)), None)
    if needed is None:
        raise MilterdError(
            "name the mail with --maildirs, --ham and --spam, --train and --test, --replay, or --papers"
        )
    if extra := given - {*needed, *MODES[needed]}:
        raise MilterdError(f"--{min(extra).replace('_', '-')} does not go with --{needed[0]}")
    if given & {"min_ratio", "min_difference"} and not set(methods) & set(POOLED):
        raise MilterdError("--min-ratio and --min-difference apply only to dtwc, pssf1 and pssf2")
    if arguments.min_ratio is not None and not 1 <= arguments.min_ratio < math.inf:
        raise MilterdError("--min-ratio must be a number from 1 up")
    if not 0 <= (arguments.min_difference or 0) < 1:
        raise MilterdError("--min-difference must be at least 0 and below 1")
    if arguments.days is not None and arguments.days < 1:
        raise MilterdError("--days must be a whole number above 0")
    for output in filter(None, (arguments.html, arguments.markdown)):
        if Path(output).is_dir() or not os.access(Path(output).parent, os.W_OK):
            raise MilterdError(f"cannot write {output}: name a file in a directory that you may write to")
    if arguments.html:
        require_extra("--html", "jinja2", "matplotlib")
    if arguments.papers or set(methods) & set(BASELINES):
        require_extra("--papers" if arguments.papers else "a baseline", "matplotlib", "scipy", "sklearn")


def _trial(
    arguments: argparse.Namespace, methods: Sequence[str], settings: Settings, problems: Problems
) -> trials.Trial:
    if arguments.maildirs is not None:
        return trials.lived(arguments.maildirs, arguments.days, settings, problems.report, with_progress)
    if arguments.train:
        rule = Selection(arguments.min_ratio or 1.0, arguments.min_difference or 0.0)
        return trials.held_out(methods, arguments.train, arguments.test, arguments.adapt or (), rule)
    if arguments.replay is not None:
        return trials.replayed(
            methods, formats.read_corpus(arguments.replay), {}, settings, arguments.feedback
        )
    corpus, verdicts = trials.sorted_mail(
        arguments.ham, arguments.spam, settings, problems.report, warn, with_progress
    )
    return trials.replayed(methods, corpus, verdicts, settings, arguments.feedback)


def _reproduce(arguments: argparse.Namespace) -> None:
    from milterd.evaluation.reproduce import TITLE, Reproduction, markdown

    reproduction, tables = Reproduction(Path(arguments.papers)), []
    for table in reproduction.tables():
        print(table.as_json() if arguments.json else table.as_text(), flush=True)
        tables.append(table)
    if arguments.markdown:
        Path(arguments.markdown).write_text(markdown(tables), "utf-8")
    if arguments.html:
        from milterd.evaluation.page import Section, page

        sections = (Section(table, list(reproduction.plots_for(table))) for table in tables)
        Path(arguments.html).write_text(page(TITLE, sections), "utf-8")
