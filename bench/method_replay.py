"""Replays mailboxes day by day through the real commands, with no feedback, to see if errors creep up.

    python -m bench.method_replay SITE_CORPUS MAILBOX_CORPUS...

Each corpus has ham/ and spam/, with file names in arrival order. Each day's mail is scored with the
model of the night before.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.method import print_table
from milterd.core.policy import REQUIRED
from milterd.evaluation.metrics import figures
from tests.sites import ANN, FLAGGED, Site

NIGHTS, PERIODS = 90, 3


def replay(site, days, filing, nights=NIGHTS):
    """Yields each day's scores. With `filing` flagged mail goes to Junk; otherwise all stays in the inbox."""
    mailbox = site.maildir(ANN)
    for number, raws in enumerate(days):
        rows = site.check(raws, ANN)
        for raw, row in zip(raws, rows, strict=True):
            is_flagged = row["verdict"] == "spam"
            folder = ".Junk" if is_flagged and filing else ""
            mailbox.add(FLAGGED + raw if is_flagged else raw, folder, days_old=-number)
        if number < nights:
            site.night(days_later=number + 1)
        yield [row["score"] for row in rows]


def days_of(corpus):
    """Each day gets its share of both classes."""
    ham, spam = (np.array_split(sorted((corpus / name).iterdir()), NIGHTS) for name in ("ham", "spam"))
    days = [[file.read_bytes() for file in (*good, *bad)] for good, bad in zip(ham, spam, strict=True)]
    return days, [[False] * len(good) + [True] * len(bad) for good, bad in zip(ham, spam, strict=True)]


def by_period(scores, labels):
    for start in range(0, NIGHTS, NIGHTS // PERIODS):
        days = slice(start, start + NIGHTS // PERIODS)
        row = figures(np.concatenate(scores[days]) - REQUIRED, np.concatenate(labels[days]))
        yield f"{100 - row.auc:.2f} / {row.ham_flagged:.1f} / {row.spam_missed:.1f}"


def rows_for(training, corpus):
    days, labels = days_of(corpus)
    for name, filing, nights in (
        ("filed by our verdicts", True, NIGHTS),
        ("all left in the inbox", False, NIGHTS),
        (f"no learning after day {NIGHTS // PERIODS}", False, NIGHTS // PERIODS),
    ):
        with tempfile.TemporaryDirectory() as directory:
            site = Site(Path(directory))
            site.run("train", "--ham", training / "ham", "--spam", training / "spam")
            if filing:
                alone = [[row["score"] for row in site.check(raws)] for raws in days]
                yield [corpus.name, "site model alone", *by_period(alone, labels)]
            yield [corpus.name, name, *by_period(list(replay(site, days, filing, nights)), labels)]


def main(training, *corpora):
    periods = [
        f"days {start + 1} to {start + NIGHTS // PERIODS}" for start in range(0, NIGHTS, NIGHTS // PERIODS)
    ]
    print_table(
        ["mailbox", "run", *periods], [row for corpus in corpora for row in rows_for(training, corpus)]
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if len(sys.argv) > 2 else sys.exit(__doc__)
