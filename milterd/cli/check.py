"""Scores messages as the daemon would, and changes nothing.

PATH is a message file, a directory of them, a Maildir, an mbox, or - for standard input.
Exits with 0 when every message was scored, whatever the verdicts.

examples:
  milterd check message.eml
  milterd check --user ann@example.com --explain message.eml
  milterd check --json /var/vmail/example.com/ann/Maildir/.Junk
"""

import argparse
import sys

from milterd.cli.terminal import Problems, printable, with_progress
from milterd.core.headers import shown_scores
from milterd.core.settings import Settings
from milterd.core.text.reading import read_message
from milterd.core.types import Reason, Verdict
from milterd.engine import Engine
from milterd.sources import SourceError, in_batches, read_paths
from milterd.store.faults import open_store

SHOWN_REASONS = 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", metavar="ADDRESS", help="score for this recipient (default: the site)")
    parser.add_argument("--json", action="store_true", help="print one JSON object a message")
    parser.add_argument("--explain", action="store_true", help="add the deciding words and their weights")
    parser.add_argument("paths", nargs="+", metavar="PATH")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    problems, scored = Problems(), 0
    line_of = _json_line if arguments.json else _text_line
    mails = read_paths(arguments.paths, problems.report)
    with open_store(settings.store) as store:
        engine = Engine(store, settings)
        # Each step runs over many messages in a row, which keeps its code in the CPU's caches.
        for batch in in_batches(mails if sys.stdout.isatty() else with_progress(mails, "messages")):
            messages = [read_message(mail.raw) for mail in batch]
            verdicts = engine.score(messages, arguments.user)
            reasons = [
                engine.explain(message, arguments.user)[:SHOWN_REASONS] if arguments.explain else None
                for message in messages
            ]
            sys.stdout.write("".join(map(line_of, (mail.source for mail in batch), verdicts, reasons)))
            scored += len(batch)
    if not scored and not problems.count:
        raise SourceError(f"no messages in {', '.join(arguments.paths)}")
    return problems.exit_status


def _owner(reason: Reason) -> str:
    return "user" if reason.personal else "site"


def _text_line(source: str, verdict: Verdict, reasons: list[Reason] | None) -> str:
    score, required = shown_scores(verdict)
    line = (
        f"{printable(source)}: {'spam' if verdict.is_spam else 'ham'} score={score:.1f}"
        f" required={required:.1f} probability={verdict.probability:.4f} model={verdict.model}\n"
    )
    return line + "".join(f"  {r.weight:+9.2f}  {_owner(r)}  {printable(r.term)}\n" for r in reasons or ())


def _json_line(source: str, verdict: Verdict, reasons: list[Reason] | None) -> str:
    import json

    row: dict[str, object] = {
        "source": source,
        "verdict": "spam" if verdict.is_spam else "ham",
        "score": float(verdict.score),
        "probability": verdict.probability,
        "model": verdict.model,
        "spam_pool": float(verdict.spam_pool),
        "ham_pool": float(verdict.ham_pool),
    }
    if reasons is not None:
        row["reasons"] = [{"term": r.term, "weight": float(r.weight), "from": _owner(r)} for r in reasons]
    return json.dumps(row) + "\n"
