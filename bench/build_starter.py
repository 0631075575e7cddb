#!/usr/bin/env python3
"""Builds the starter model from the SpamAssassin public corpus and Enron-Spam.

    bench/build_starter.py CORPORA_DIR

CORPORA_DIR holds spamassassin/*/{ham,spam} and enron*/{ham,spam}, one message a file. The model holds
hashed terms and their statistics, and no text.
"""

import sys
from pathlib import Path

from milterd.core.evidence import Evidence
from milterd.core.models import default
from milterd.core.models.default.table import INDEX
from milterd.core.models.types import Lesson, Model
from milterd.core.policy import DEFAULT_CUT
from milterd.core.text.reading import read_message
from milterd.store.records import pack_model
from milterd.store.starter import STARTER_PATH

TERMS = 120_000  # at 16 bytes each, under 2 MB
# Another site's ham looks spammier than one's own, so the starter is calibrated for a stranger's mail.
CUT, SLOPE = 2.5, 1.2


def lessons_in(corpora: Path) -> list[Lesson]:
    return [
        Lesson(default.terms(read_message(path.read_bytes())), evidence)
        for corpus in ("spamassassin/*", "enron*")
        for name, evidence in (("ham", Evidence.TAUGHT_HAM), ("spam", Evidence.TAUGHT_SPAM))
        for path in sorted(corpora.glob(f"{corpus}/{name}/*"))
    ]


def main(corpora: Path) -> None:
    lessons = lessons_in(corpora)
    model = default.fit_site(lessons, None, TERMS)
    if model is None:
        sys.exit(f"found no ham and spam in {corpora}")
    pooling, bias, _, _ = model.values["line"]
    values = {**model.values, "line": (pooling, bias, SLOPE, DEFAULT_CUT - SLOPE * CUT)}
    arrays = {name: array for name, array in model.arrays.items() if name not in INDEX}
    size = Path(STARTER_PATH).write_bytes(pack_model(Model(model.method, values, arrays, True)))
    print(f"{STARTER_PATH}: {size:,} bytes from {len(lessons):,} messages")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
