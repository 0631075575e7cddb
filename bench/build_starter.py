"""Builds the starter model, and prints what it flags of mail that it has not seen.

    python -m bench.build_starter CORPUS_DIR [--without SOURCE...] [--output FILE]

docs/starter.md lists the sources and what CORPUS_DIR must hold. Needs the `starter` extra, pip and npm.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.starter.caution import Caution, Scores, by_source, caution_for, held_out, scores_of
from bench.starter.examples import examples_among
from bench.starter.sources import SOURCES, Sample, balanced, samples_of
from milterd.core.models.default import fit_starter, recalibrated
from milterd.core.models.default.line import Charge
from milterd.core.models.default.tuning import TUNING
from milterd.core.models.types import Model
from milterd.store.records import pack_model
from milterd.store.starter import STARTER_PATH

MAX_BYTES = 2_500_000  # more gains under a point
# Most samples have no headers, so what their signs are worth cannot be learned from them.
CHARGE = Charge(each=1.8, free=2)
# Rare words and a looser fit carry over better to other people's mail, and a build has time for more steps.
STARTER_TUNING = TUNING._replace(rarity=1.5, penalty=1, steps=20, floor=0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path, metavar="CORPUS_DIR")
    parser.add_argument(
        "--without", nargs="+", default=(), choices=SOURCES, metavar="SOURCE", help="do not learn these"
    )
    parser.add_argument("--output", type=Path, default=Path(STARTER_PATH), metavar="FILE")
    arguments = parser.parse_args()
    try:
        samples = [sample for name in SOURCES for sample in samples_of(name, arguments.corpora)]
    except FileNotFoundError as error:
        sys.exit(str(error))

    def fit(chosen: Sequence[Sample]) -> Model:
        chosen = [each for each in chosen if each.source not in arguments.without]
        model = fit_starter(balanced(chosen), examples_among(chosen), MAX_BYTES, STARTER_TUNING)
        return model._replace(values={**model.values, "signs": tuple(CHARGE)})

    learned = [sample for sample in samples if sample.lesson.weight]
    model, scores = fit(learned), by_source(held_out(learned, fit))
    caution = caution_for(scores)
    checks = by_source(scores_of(model, [sample for sample in samples if not sample.lesson.weight]))
    size = arguments.output.write_bytes(pack_model(recalibrated(model, *caution)))
    print(f"{arguments.output}: {size:,} bytes, slope {caution.slope:.2f}, shift {caution.shift:.2f}")
    _print_table("held out in turn", scores, caution)
    _print_table("never learned", checks, caution)


def _print_table(title: str, scores: Scores, caution: Caution) -> None:
    print(f"\n| {title} | wanted mail flagged | spam caught |\n|---|--:|--:|")
    for source in dict.fromkeys(source for source, _ in scores):
        ham, spam = scores.get((source, False)), scores.get((source, True))
        flagged = "" if ham is None else f"{caution.flagged(ham)} of {len(ham):,}"
        caught = "" if spam is None else f"{caution.flagged(spam) / len(spam):.0%} of {len(spam):,}"
        print(f"| {source} | {flagged} | {caught} |")


if __name__ == "__main__":
    main()
