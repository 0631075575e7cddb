"""The default method on living sites. Prints the tables of docs/method.md.

    python -m bench.method CORPUS_DIR [TABLE...] [--starter FILE] [--every NIGHTS]

CORPUS_DIR is laid out as for the starter (docs/starter.md), and also holds genspam, pu1 and pu2.
Give a starter that was built without the mail of `home` and `server`.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.special import expit

from bench.method_mail import Site, sites_in
from bench.method_replay import DAYS, FIRST_DAY, HABITS, Trial, Verdict, replay
from milterd.core.models.default.tuning import TUNING
from milterd.core.policy import DEFAULT_CUT
from milterd.evaluation.metrics import figures
from milterd.store.records import unpack_model
from milterd.store.starter import STARTER_PATH

FLAGGED_COSTS = 9  # missed spam
MAIN_SITES = ("headers", "home", "server", "lists")
BANDS = (0, 0.01, 0.1, 0.5, 0.9, 0.99, 1.001)
REMOVALS = {
    "nothing": {},
    "the mailbox's regression": {"penalty": 1e6},
    "the pools": {"pooling": 1e-9},
    "the stress on hard messages": {"alike": 1e9},
    "the site's regression": {"site_least": 0, "site_most": 0},
    "the site's rates in the pools": {"spam_prior": 1e-9, "ham_prior": 1e-9},
    "the examples of wanted mail": {"example": 1e-9, "general_example": 1e-9},
    "the second guess": {"suspect_above": np.inf, "clear_below": -np.inf},
    "the signs": {"point": 0},
    "leaving padding unlearned": {"padded_below": -np.inf},
}

Rows = Iterator[Sequence[object]]


def errors(verdicts: Iterable[Verdict]) -> tuple[float, float]:
    """Ham flagged and spam missed, in percent, averaged over the mailboxes."""
    users, _, margins, is_spam = map(np.array, zip(*verdicts, strict=True))
    rows = [figures(margins[users == user], is_spam[users == user]) for user in set(users)]
    return np.mean([row.ham_flagged for row in rows]), np.mean([row.spam_missed for row in rows])


def cost(verdicts: Iterable[Verdict]) -> str:
    flagged, missed = errors(verdicts)
    return f"{missed + FLAGGED_COSTS * flagged:.1f}"


def habits(sites: dict[str, Site], trial: Trial) -> Rows:
    yield "site", *HABITS, "lazy: first month", "lazy: last month"
    for name, site in sites.items():
        runs = {habit: list(replay(site, HABITS[habit], trial)) for habit in HABITS}
        months = [
            [v for v in runs["lazy"] if (2 * v.day >= FIRST_DAY + DAYS) == late] for late in (False, True)
        ]
        yield name, *("{:.2f} / {:.1f}".format(*errors(run)) for run in (*runs.values(), *months))


def parts(sites: dict[str, Site], trial: Trial) -> Rows:
    yield "without", *MAIN_SITES
    for part, change in REMOVALS.items():
        changed = trial._replace(tuning=TUNING._replace(**change))
        yield part, *(cost(replay(sites[name], HABITS["tidy"], changed)) for name in MAIN_SITES)


def sizes(sites: dict[str, Site], trial: Trial) -> Rows:
    yield "KiB", *MAIN_SITES
    for size in (2, 8, 32, 128):
        changed = trial._replace(overlay_bytes=size * 1024)
        yield size, *(cost(replay(sites[name], HABITS["tidy"], changed)) for name in MAIN_SITES)


def calibration(sites: dict[str, Site], trial: Trial) -> Rows:
    verdicts = [verdict for name in MAIN_SITES for verdict in replay(sites[name], HABITS["tidy"], trial)]
    _, _, margins, is_spam = map(np.array, zip(*verdicts, strict=True))
    bands = np.digitize(expit(margins + DEFAULT_CUT), BANDS) - 1
    yield "probability", *(f"{low:g} to {min(high, 1):g}" for low, high in pairwise(BANDS))
    yield "was spam", *(f"{is_spam[bands == band].mean():.1%}" for band in range(len(BANDS) - 1))


TABLES = {table.__name__: table for table in (habits, parts, sizes, calibration)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path, metavar="CORPUS_DIR")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}; all by default")
    parser.add_argument("--starter", type=Path, default=Path(STARTER_PATH), metavar="FILE")
    parser.add_argument("--every", type=int, default=3, metavar="NIGHTS", help="between fits (default: 3)")
    arguments = parser.parse_args()
    sites, trial = (
        sites_in(arguments.corpora),
        Trial(unpack_model(arguments.starter.read_bytes()), arguments.every),
    )
    for name in arguments.tables or TABLES:
        for number, row in enumerate(TABLES[name](sites, trial)):
            print(
                "|", " | ".join(map(str, row)), "|" if number else "|\n" + "|---" * len(row) + "|", flush=True
            )
        print()


if __name__ == "__main__":
    main()
