"""What the default method and each of its parts are worth. Prints the tables of docs/method.md.

    python -m bench.method CORPORA_DIR [PLOT.svg]

CORPORA_DIR holds spamassassin/{old,new}/{ham,spam}, enron{1,3,5}/{ham,spam}, modern-ham and modern-spam.
"""

import math
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

from bench.method_cases import cases
from milterd.core.models import default
from milterd.core.models.default.logistic import sigmoid
from milterd.core.models.default.tuning import TUNING
from milterd.core.policy import DEFAULT_CUT
from milterd.core.settings import Learning
from milterd.evaluation.metrics import figures
from milterd.store.starter import starter_model

DEFAULT_BYTES = Learning().overlay_bytes
SIZES = [1024 << step for step in range(9)]
BANDS = (0, 0.01, 0.1, 0.5, 0.9, 0.99, 1.001)
REMOVALS = {
    "rounds of guessing": {"rounds": 0},
    "the site's anchor in each round": {"anchor": 0},
    "doubtful mail left out": {"spam_above": 0, "spam_above_by_site": 0, "ham_below": 0},
    "near-copies counted as few": {"novelty": 1e-9},
    "caution with campaigns": {"campaign_caution": 0},
    "the shift for strange ham": {"hammiest_tenth": 99, "strange_caution": 0},
    "long messages counted for less": {"length_power": 0},
    "distrust of scarce spam": {"usual_spam_share": 1e-9},
    "the site's spam as a prior": {"spam_prior": 1e-3},
    "unknown terms as evidence": {"unknown_risk": 1},
    "the site's score in the line": {"site_odds": 0},
    "fading": {"half_life": math.inf},
}


class Trial:
    def __init__(self, case):
        self.users, self.site = case.users, default.fit_site(case.site, None) or starter_model()

    def scored(self, size=DEFAULT_BYTES, tuning=TUNING):
        """Each user's log odds and labels. With a size of 0, from the site model alone."""
        for mailbox, later in self.users:
            personal = default.fit_personal(self.site, mailbox, size, tuning) if size else None
            odds = [default.opinion(self.site, personal, mail.terms).log_odds for mail in later]
            yield np.array(odds), np.array([mail.is_spam for mail in later])

    def measured(self, *arguments):
        """Loss, ham flagged and spam missed, averaged over the users."""
        rows = [figures(odds - DEFAULT_CUT, is_spam) for odds, is_spam in self.scored(*arguments)]
        return np.mean([(100 - row.auc, row.ham_flagged, row.spam_missed) for row in rows], axis=0)


def print_table(columns, rows):
    for row in (columns, ["---"] * len(columns), *rows):
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print(flush=True)


def calibration(trials):
    """Of the messages given a probability in each band, the share that is spam."""
    for label, size in (("site", 0), ("personal", DEFAULT_BYTES)):
        odds, is_spam = map(
            np.concatenate, zip(*(user for t in trials for user in t.scored(size)), strict=True)
        )
        chances = sigmoid(odds)
        yield [
            label,
            *(100 * is_spam[(chances >= low) & (chances < high)].mean() for low, high in pairwise(BANDS)),
        ]


def plot(trials, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6.4, 3.6), layout="constrained").subplots()
    for name in ("foreign", "no-spam", "drift", "filed", "colleague"):
        axes.loglog(
            [s // 1024 for s in SIZES], [trials[name].measured(s)[0] for s in SIZES], ".-", label=name
        )
    axes.axvline(DEFAULT_BYTES // 1024, color="grey", linestyle=":")
    axes.set(xlabel="learning.overlay_bytes, in KiB", ylabel="loss (1 - AUC), in percent")
    axes.set_xticks([s // 1024 for s in SIZES], [str(s // 1024) for s in SIZES])
    axes.set_yticks([0.1, 0.3, 1, 3], ["0.1", "0.3", "1", "3"])
    axes.minorticks_off()
    axes.figure.legend(loc="outside right upper", frameon=False)
    axes.figure.savefig(path, metadata={"Date": None})


def main(corpora, plot_path=None):
    trials = {name: Trial(case) for name, case in cases(Path(corpora)).items()}
    columns = [
        f"{model}: {figure}" for model in ("site", "personal") for figure in ("loss", "flagged", "missed")
    ]
    print_table(["case", *columns], [[name, *t.measured(0), *t.measured()] for name, t in trials.items()])
    shown = {name: trial for name, trial in trials.items() if name not in ("modern", "cold", "own", "few")}
    print_table(
        ["without", *shown],
        [
            [part, *(trial.measured(DEFAULT_BYTES, TUNING._replace(**change))[0] for trial in shown.values())]
            for part, change in {"nothing": {}, **REMOVALS}.items()
        ],
    )
    bands = [f"{low:g} to {min(high, 1):g}" for low, high in pairwise(BANDS)]
    print_table(
        ["model", *bands], calibration([trials[name] for name in ("drift", "colleague", "foreign", "own")])
    )
    if plot_path:
        plot(trials, plot_path)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)
