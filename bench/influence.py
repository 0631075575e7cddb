"""How far users' labels move the verdicts of everybody else.

    python -m bench.influence CORPUS

CORPUS has ham/ and spam/, with at least 3,001 and 1,500 messages: Enron-Spam's enron1 will do.
Each row trains a site, lets some users label mail, runs a night, and scores 500 ham and 500 spam
for a user who has no model.
"""

import random
import sys
import tempfile
from pathlib import Path

from tests.sites import ANN, BOB, Site

TESTED, TAUGHT = 500, (60, 600)


def one_liar(site, ham, spam):
    site.train(ham=spam, spam=ham, user=ANN)


def padded_flood(site, ham, spam):
    site.maildir(ANN).fill([bad + b"\n" + good for bad, good in zip(spam * 3, ham, strict=False)], ".Junk")


def twenty_honest_users(site, ham, spam):
    for start in range(0, 400, 20):
        mailbox = site.maildir(f"user{start}@example.com")
        mailbox.fill(spam[start : start + 20], ".Junk")
        mailbox.fill(ham[start : start + 20], flags="RS")


def errors(verdicts):
    return f"{verdicts[:TESTED].count('spam')}/{verdicts[TESTED:].count('ham')}"


def main(corpus):
    ham, spam = ([file.read_bytes() for file in sorted((corpus / c).iterdir())] for c in ("ham", "spam"))
    for messages in (ham, spam):
        random.Random(1).shuffle(messages)
    tested, spare = ham[:TESTED] + spam[:TESTED], TESTED + max(TAUGHT)
    for taught in TAUGHT:
        for users in (one_liar, padded_flood, twenty_honest_users):
            with tempfile.TemporaryDirectory() as directory:
                site = Site(Path(directory))
                site.train(ham[TESTED : TESTED + taught], spam[TESTED : TESTED + taught])
                before = site.verdicts(tested)
                site.maildir(BOB).add(ham[3000], flags="RS")  # one user alone is never shared
                users(site, ham[spare:2500], spam[spare:])
                site.night()
                after = site.verdicts(tested)
            changed = sum(old != new for old, new in zip(before, after, strict=True))
            print(
                f"taught {taught} of each, {users.__name__}: {changed} verdicts changed,"
                f" ham flagged/spam missed {errors(before)} -> {errors(after)}"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
