"""Scores messages as the daemon would, and changes nothing.

PATH is a message file, a directory of them, a Maildir, an mbox, or - for standard input.
Exits with 0 when every message was scored, whatever the verdicts. Many messages are spread over all cores.

examples:
  milterd check message.eml
  milterd check --user ann@example.com --explain message.eml
  milterd check --json /var/vmail/example.com/ann/Maildir/.Junk
"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from itertools import chain

from milterd.cli.commands import add_user
from milterd.cli.missing_store import making_no_store
from milterd.cli.opening import open_upgraded
from milterd.cli.terminal import Problems, printable, with_progress
from milterd.core.delivery import Delivery, Envelope
from milterd.core.headers import shown_scores
from milterd.core.models.types import TermWeight
from milterd.core.outcome import Outcome
from milterd.core.settings import Settings
from milterd.learning.parallel import cores, in_parallel
from milterd.mailboxes.paths import Share, SourceError, in_batches, in_shares, read_share
from milterd.scoring.pipeline import explain, judge
from milterd.scoring.reading import read_deliveries
from milterd.store.database import Store

SHOWN_TERMS = 15

Checked = tuple[list[str], list[SourceError]]  # the lines to print, and what could not be read


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_user(parser, "score for this recipient (default: the site)")
    parser.add_argument("--json", action="store_true", help="print one JSON object a message")
    parser.add_argument("--explain", action="store_true", help="add the deciding words and their weights")
    parser.add_argument("paths", nargs="+", metavar="PATH")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    problems, scored = Problems(), 0
    with making_no_store(settings, "the starter model judges") as settings:
        lines = _lines(arguments, settings, problems)
        for line in lines if sys.stdout.isatty() else with_progress(lines, "messages"):
            sys.stdout.write(line)
            scored += 1
    if not scored and not problems.count:
        raise SourceError(f"no messages in {', '.join(arguments.paths)}")
    return problems.exit_status


def _lines(arguments: argparse.Namespace, settings: Settings, problems: Problems) -> Iterator[str]:
    """This process takes the first share, so any others start with an upgraded store and warm caches."""
    shares = in_shares(arguments.paths, problems.report)
    check = partial(_check_shares, arguments, settings)
    for lines, errors in chain(check([next(shares, [])]), check(shares)):
        for error in errors:
            problems.report(error)
        yield from lines


def _check_shares(
    arguments: argparse.Namespace, settings: Settings, shares: Iterable[Share]
) -> Iterator[Checked]:
    """Each process opens the store once, after any fork."""
    with ExitStack() as opened:
        store = cache(lambda: opened.enter_context(open_upgraded(settings, arguments.user)))
        yield from in_parallel(lambda each: _check_share(arguments, settings, store(), each), shares, cores())


def _check_share(arguments: argparse.Namespace, settings: Settings, store: Store, share: Share) -> Checked:
    lines: list[str] = []
    errors: list[SourceError] = []
    user, line_of = arguments.user, _json_line if arguments.json else _text_line
    envelope = Envelope(recipients=() if user is None else (user,))
    # Each step runs over many messages in a row, which keeps its code in the CPU's caches.
    for batch in in_batches(read_share(share, errors.append)):
        readings = read_deliveries([Delivery(mail.raw, envelope) for mail in batch], settings)
        terms = [
            explain(store, settings, reading, user)[:SHOWN_TERMS] if arguments.explain else None
            for reading in readings
        ]
        lines += map(line_of, (mail.source for mail in batch), judge(store, settings, readings), terms)
    return lines, errors


def _owner(term: TermWeight) -> str:
    return "user" if term.personal else "site"


def _text_line(source: str, outcome: Outcome, terms: list[TermWeight] | None) -> str:
    reasons = f" reasons={','.join(outcome.reasons)}" if outcome.reasons else ""
    if not (verdict := outcome.verdict):
        return f"{printable(source)}: unscored{reasons}\n"
    score, required = shown_scores(verdict)
    line = (
        f"{printable(source)}: {'spam' if verdict.is_spam else 'ham'} score={score:.1f}"
        f" required={required:.1f} probability={verdict.probability:.4f} model={verdict.model}{reasons}\n"
    )
    return line + "".join(f"  {t.weight:+9.2f}  {_owner(t)}  {printable(t.term)}\n" for t in terms or ())


def _json_line(source: str, outcome: Outcome, terms: list[TermWeight] | None) -> str:
    import json

    row: dict[str, object] = {"source": source, "verdict": "unscored"}
    if verdict := outcome.verdict:
        row |= {
            "verdict": "spam" if verdict.is_spam else "ham",
            "score": float(verdict.score),
            "probability": verdict.probability,
            "model": verdict.model,
            "model_version": outcome.model_version,
            "spam_pool": float(verdict.spam_pool),
            "ham_pool": float(verdict.ham_pool),
        }
        if terms is not None:
            row["terms"] = [{"term": t.term, "weight": float(t.weight), "from": _owner(t)} for t in terms]
    return json.dumps(row | {"reasons": outcome.reasons}) + "\n"
