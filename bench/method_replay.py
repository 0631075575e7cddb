"""Lives through 90 days of a site in one process, with the real ledger's bound, sharing and method.

An older filter files the first 30 days. Then our verdicts do, the users act, and models are refitted.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bench.method_mail import Mail, Site
from milterd.core import sharing
from milterd.core.evidence import Evidence
from milterd.core.ledger import Bound, Ledger
from milterd.core.models import default
from milterd.core.models.default.tuning import TUNING, Tuning
from milterd.core.models.types import Lesson, Model
from milterd.core.policy import DEFAULT_CUT
from milterd.core.settings import Learning
from milterd.core.sightings import Entry

FIRST_DAY, DAYS = 30, 90
NIGHTS_A_SITE_FIT = 7
LIMITS = Learning()
ENGAGED, READ, DELETED, UNREAD = Evidence.ENGAGED, Evidence.READ, Evidence.DELETED, Evidence.NONE


class Habits(NamedTuple):
    """What users do with mail on the day after it came. None is for mail that is gone before the night."""

    corrects: float  # the share of the filter's mistakes
    with_ham: dict[Evidence | None, int] = {ENGAGED: 8, READ: 52, DELETED: 25, UNREAD: 15}  # noqa: RUF012
    with_missed_spam: dict[Evidence | None, int] = {DELETED: 70, UNREAD: 25, READ: 5}  # noqa: RUF012
    older_filter: tuple[float, float] = (0.002, 0.9)  # the shares of ham and spam that it flagged


HABITS = {
    "tidy": Habits(0.8),
    "lazy": Habits(0),
    "reads spam": Habits(0.3, with_missed_spam={DELETED: 40, UNREAD: 10, READ: 50}),
    "keeps nothing": Habits(0.5, {ENGAGED: 2, READ: 3, DELETED: 90, UNREAD: 5}, {DELETED: 90, UNREAD: 10}),
    "POP": Habits(0, {UNREAD: 50, None: 50}, {UNREAD: 50, None: 50}),
    "no older filter": Habits(0.8, older_filter=(0, 0)),
}


class Verdict(NamedTuple):
    user: int
    day: int
    margin: float  # above 0 if it was flagged
    is_spam: bool


class Trial(NamedTuple):
    starter: Model
    every: int = 1  # nights
    tuning: Tuning = TUNING
    overlay_bytes: int = LIMITS.overlay_bytes


def replay(site: Site, habits: Habits, trial: Trial) -> Iterator[Verdict]:
    chance, ledgers = random.Random(1), [Ledger({}, {}, {}) for _ in site.mailboxes]
    shared, personal = trial.starter, [None] * len(ledgers)
    for day in range(DAYS):
        acts = []
        for user, (mails, ledger) in enumerate(zip(site.mailboxes, ledgers, strict=True)):
            for key in range(len(mails) * day // DAYS, len(mails) * (day + 1) // DAYS):
                mail, is_flagged = mails[key], chance.random() < habits.older_filter[mails[key].is_spam]
                if day >= FIRST_DAY:
                    margin = _margin(shared, personal[user], mail)
                    is_flagged = margin >= 0
                    yield Verdict(user, day, margin, mail.is_spam)
                if (fate := _fate(mail, is_flagged, habits, chance)) is not None:
                    ledger.entries[key] = Entry(Evidence.FILTERED if is_flagged else UNREAD, key, day)
                    acts.append((ledger, key, fate))
        if (night := day + 1 - FIRST_DAY) >= 0 and night % trial.every == 0:
            for ledger in ledgers:
                ledger.trim(Bound(LIMITS.ledger_messages))
            if not night or (len(ledgers) > 1 and night % NIGHTS_A_SITE_FIT < trial.every):
                shared = _site_model(site, ledgers, trial)
            personal = [
                default.fit_personal(shared, _lessons(ledger, mails), trial.overlay_bytes - 512, trial.tuning)
                for ledger, mails in zip(ledgers, site.mailboxes, strict=True)
            ]
        for ledger, key, fate in acts:
            if key in ledger.entries:
                ledger.entries[key] = ledger.entries[key]._replace(evidence=fate)


def _margin(site: Model, personal: Model | None, mail: Mail) -> float:
    """Near-copies of corrections get no help here, since that depends on their senders."""
    return default.opinion(site, personal, mail.terms).log_odds - DEFAULT_CUT


def _fate(mail: Mail, is_flagged: bool, habits: Habits, chance: random.Random) -> Evidence | None:
    """It takes the same random numbers whatever the verdict, so that runs differ by their filters alone."""
    usual = habits.with_missed_spam if mail.is_spam else habits.with_ham
    [fate], corrects = chance.choices(list(usual), list(usual.values())), chance.random() < habits.corrects
    if is_flagged != mail.is_spam and corrects:
        return Evidence.JUNKED if mail.is_spam else Evidence.RESCUED
    return Evidence.FILTERED if is_flagged else fate


def _lessons(ledger: Ledger, mails: list[Mail]) -> list[Lesson]:
    return [Lesson(mails[key].terms, Evidence(entry.evidence)) for key, entry in ledger.lessons()]


def _site_model(site: Site, ledgers: list[Ledger], trial: Trial) -> Model:
    """All the users are honest, so none is put before the others' judgement."""
    taught = [
        Lesson(m.terms, Evidence.TAUGHT_SPAM if m.is_spam else Evidence.TAUGHT_HAM) for m in site.taught
    ]
    counts = np.bincount([mail.is_spam for mail in site.taught], minlength=2).tolist() if taught else [0, 0]
    offers = [(bytes([user]), sharing.labels_to_share(each.entries)) for user, each in enumerate(ledgers)]
    by_user: dict[bytes, list[Lesson]] = {}
    for user, label, weight in sharing.weigh(offers, counts, LIMITS.site_messages):
        terms = site.mailboxes[user[0]][label.content].terms
        by_user.setdefault(user, []).append(Lesson(terms, Evidence(label.evidence), weight))
    shared = [lesson for each in sharing.without_private_terms(by_user, taught).values() for lesson in each]
    return default.fit_site(taught + shared, None if taught else trial.starter, trial.tuning) or trial.starter
