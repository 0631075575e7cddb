"""Sites and mailboxes on which to measure the default method, built from public corpora."""

import random
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from milterd.core.arrays import Terms
from milterd.core.evidence import Evidence
from milterd.core.models.types import Lesson
from milterd.core.text.reading import read_message
from milterd.core.text.terms import distinct, terms_of


class Mail(NamedTuple):
    name: str  # sorts in arrival order
    terms: Terms
    is_spam: bool


class Case(NamedTuple):
    site: list[Lesson]  # empty for a fresh install
    users: list[tuple[list[Lesson], list[Mail]]]  # each one's mailbox, and the mail that comes next


@cache
def read(directory: Path, is_spam: bool) -> list[Mail]:
    files = sorted(directory.iterdir())
    return [Mail(file.name, terms_of(read_message(file.read_bytes())), is_spam) for file in files]


def lessons(mails: list[Mail], ham: Evidence = Evidence.NONE, spam: Evidence = Evidence.NONE) -> list[Lesson]:
    return [Lesson(mail.terms, spam if mail.is_spam else ham) for mail in sorted(mails, key=lambda m: m.name)]


def taught(mails: list[Mail]) -> list[Lesson]:
    return lessons(mails, Evidence.TAUGHT_HAM, Evidence.TAUGHT_SPAM)


def with_campaigns(mails: list[Mail], seed: int) -> list[Mail]:
    """Each spam comes with up to 150 near-copies, mostly few; then all is shuffled."""
    chance, copies = np.random.default_rng(seed), []
    for mail in mails:
        for _ in range(min(int(0.6 * chance.pareto(1)), 150) if mail.is_spam else 0):
            kept = mail.terms[chance.random(len(mail.terms)) > 0.08]
            copies.append(
                mail._replace(terms=distinct(np.append(kept, chance.integers(0, 1 << 28, 6, np.uint32))))
            )
    mixed = random.Random(seed).sample(mails + copies, len(mails) + len(copies))
    return [mail._replace(name=f"{number:06}") for number, mail in enumerate(mixed)]


def cases(corpora: Path) -> dict[str, Case]:
    def classes(name: str) -> tuple[list[Mail], list[Mail]]:
        return read(corpora / name / "ham", False), read(corpora / name / "spam", True)

    def halves(ham: list[Mail], spam: list[Mail]) -> tuple[list[Mail], list[Mail], list[Mail]]:
        """The earlier ham, the earlier spam, and the later mail."""
        return ham[: len(ham) // 2], spam[: len(spam) // 2], ham[len(ham) // 2 :] + spam[len(spam) // 2 :]

    def busy(later: list[Mail]) -> list[tuple[list[Lesson], list[Mail]]]:
        mixes = (with_campaigns(later, seed) for seed in (11, 12, 13))
        return [(lessons(mails[:2000]), mails[2000:]) for mails in mixes]

    old, new, first = (
        ham + spam for ham, spam in map(classes, ("spamassassin/old", "spamassassin/new", "enron1"))
    )
    public = old + new
    site, enron = taught(public), [halves(*classes(f"enron{number}")) for number in (1, 3, 5)]
    whole = [(lessons(ham + spam), later) for ham, spam, later in enron]
    ham, spam, later = halves(read(corpora / "modern-ham", False), read(corpora / "modern-spam", True))
    modern = [(lessons(ham + spam), later)]
    filed = [(lessons(h[-300:] + s[-30:], Evidence.KEPT, Evidence.JUNKED), later) for h, s, later in enron]
    return {
        "drift": Case(taught(old), [(lessons(new[::2]), new[1::2])]),
        "colleague": Case(taught(first), whole[1:]),
        "foreign": Case(site, whole),
        "no-spam": Case(site, [(lessons(ham), later) for ham, _, later in enron]),
        "filed": Case(site, filed),
        "modern": Case(site, modern),
        "cold": Case([], modern),
        "strange": Case(taught(first), [(lessons(new[::2]), new[1::2])]),
        "own": Case(taught(public[::3]), [(lessons(public[1::3]), public[2::3])]),
        "busy": Case(taught(public[::3]), busy(public[1::3] + public[2::3])),
        "campaigns": Case(taught(enron[2][0] + enron[2][1]), busy(enron[2][2])),
        "few": Case(
            taught(first), [(lessons(ham[::120] + spam[::120]), later) for ham, spam, later in enron[1:]]
        ),
    }
