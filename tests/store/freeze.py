"""Writes a small store of the current format to tests/store/frozen/, for later releases to open.

Run `python -m tests.store.freeze` before releasing a new format. A released one is never rewritten.
"""

import gzip
import json
import tempfile
from pathlib import Path

from milterd.store.formats import FORMAT_VERSION
from tests.sites import ANN, BOB, FLAGGED, Site, message, messages

FROZEN = Path(__file__).parent / "frozen"
RESCUED, TAUGHT = message("hobby", 0), message("loans", 0)
PROBES = [message("work", 900), message("pills", 900), RESCUED, TAUGHT]


def freeze(site):
    site.train(messages("work", 50), messages("pills", 50))
    box = site.maildir(ANN)
    box.fill(messages("work", 5, 100), flags="S", days_old=30)
    box.fill(messages("pills", 5, 100))
    site.maildir(BOB).add(message("pills", 200), ".Junk")
    misfiled = box.add(FLAGGED + RESCUED, ".Junk")
    site.night()
    box.move(misfiled, "")
    site.night()
    site.train(spam=[TAUGHT], user=ANN)
    site.run("compact")
    FROZEN.mkdir(exist_ok=True)
    name = FROZEN / f"format-{FORMAT_VERSION}"
    name.with_suffix(".mdb.gz").write_bytes(gzip.compress((site.store / "data.mdb").read_bytes(), mtime=0))
    verdicts = [[row["verdict"], row["model"]] for row in site.check(PROBES, ANN)]
    name.with_suffix(".json").write_text(json.dumps(verdicts) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="milterd-") as directory:
        freeze(Site(Path(directory)))
