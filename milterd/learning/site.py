"""Fits the site's model from what `train` has taught it, and the labels that users share with it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import TypeAlias

import msgpack
from xxhash import xxh3_64_intdigest

from milterd.core import sharing, vetting
from milterd.core.evidence import Evidence
from milterd.core.ledger import Bound
from milterd.core.models import SITE_MINIMUM, method_named
from milterd.core.models.types import Lesson, Model
from milterd.core.scorer import Scorer
from milterd.core.sharing import Label, SharedLabel
from milterd.core.text.terms import SCHEME
from milterd.learning.types import Learned
from milterd.learning.update import EVIDENCE, Update
from milterd.scoring.models import site_model
from milterd.store.database import Table
from milterd.store.pages import with_few_pages
from milterd.store.records import pack_model
from milterd.store.starter import starter_model
from milterd.store.state import read_shares, read_terms, terms_key

JURIES = 3  # with two, one liar among three users could be the only judge of the others

ByUser: TypeAlias = dict[bytes, list[Lesson]]


class SiteUpdate(Update):
    @property
    def _bound(self) -> Bound:
        return Bound(self._settings.learning.site_messages, of_each_class=True)

    @property
    def _recipe(self) -> str:
        return self._settings.method

    def refit_if_due(self, eager: bool = True) -> Learned:
        self._ledger.trim(self._bound)
        learned = super().refit_if_due(eager)
        if learned.held:  # or these labels would block every later model
            self._bar_labels_since(self._status.fit.at)
        return learned

    def purge(self) -> None:
        """Leaves no model that rests on labels which users no longer share."""
        if self._status.fit.users and self._has_new_basis() and self._refit(compare=False):
            self._drop_model()
        if self._status.previous and self._status.previous.users:
            self._drop_previous()
        self._touch()  # a fit that is under way has read the labels that are gone

    def _has_new_basis(self) -> bool:
        """Whether a refit would have other lessons, or another method, than the current model had."""
        chosen, basis = self.chosen_labels(), self._status.fit.basis
        if not basis:
            return bool(self._at_hand(chosen) or self._ledger.lessons())
        return basis != self._basis(chosen) and basis != self._basis(self._at_hand(chosen))

    def _refit(self, compare: bool) -> str | None:
        shared = self._at_hand(self.chosen_labels())
        taught = self._lessons()
        credible = self._credible(self._lessons_by_user(shared), list(taught.values()))
        lessons = self._pooled(credible, list(taught.values()))
        fit, model = self._fit_of(lessons, self._basis(shared), len(credible)), self._model_of(lessons)
        if model is None:
            return self._settle(None, fit, None)
        held = vetting.unsound(model) or (self._objection(model, taught) if compare else None)
        return self._settle(pack_model(model), fit, held)

    def _lessons_by_user(self, shared: Sequence[SharedLabel]) -> ByUser:
        by_user: ByUser = {}
        for mailbox, label, weight in with_few_pages(self._transaction, shared):
            terms = read_terms(self._transaction, mailbox, label.content)
            by_user.setdefault(mailbox, []).append(
                Lesson(terms, EVIDENCE[label.evidence], weight, label.changed)
            )
        return by_user

    def _pooled(self, by_user: ByUser, taught: Sequence[Lesson]) -> list[Lesson]:
        """Another scheme's terms are no set from which some could be taken."""
        if by_user and method_named(self._settings.method).SCHEME == SCHEME:
            by_user = sharing.without_private_terms(by_user, taught)
        return [*taught, *chain.from_iterable(by_user.values())]

    def _model_of(self, lessons: Sequence[Lesson]) -> Model | None:
        starter = None if min(self._taught()) >= SITE_MINIMUM else starter_model()
        oldest_first = sorted(lessons, key=lambda lesson: lesson.when)
        return method_named(self._settings.method).fit_site(oldest_first, starter) if lessons else None

    def _credible(self, by_user: ByUser, taught: Sequence[Lesson]) -> ByUser:
        """By user, the labels that pass before a model made without that user's third of the site.

        A liar may have been among the judges, so those who fail get a second hearing from those who passed.
        """
        users = sorted(by_user, key=xxh3_64_intdigest)
        credible: ByUser = {}

        def hear(judged: Sequence[bytes], judges: Iterable[list[Lesson]]) -> ByUser:
            judge = self._model_of([*taught, *chain.from_iterable(judges)]) if judged else None
            if judge is None:
                return {user: by_user[user] for user in judged}
            score = _scorer(judge)
            return {user: passed for user in judged if (passed := vetting.credible(score, by_user[user]))}

        for part in range(JURIES):
            others = (by_user[user] for at, user in enumerate(users) if at % JURIES != part)
            credible |= hear(users[part::JURIES], others)
        return credible | hear([user for user in users if user not in credible], credible.values())

    def _objection(self, model: Model, taught: Mapping[int, Lesson]) -> str | None:
        """The new model has an unfair lead on the labels that only it has seen, right or wrong."""
        old, unfitted = site_model(self._transaction), self._ledger.unfitted
        if old.rests_on_starter:
            return None
        earlier = [lesson for key, lesson in taught.items() if key not in unfitted]
        added = [taught[key] for key, before in unfitted.items() if key in taught and before is None]
        return vetting.seems_swapped(_scorer(old), added) or vetting.clearly_worse(
            _scorer(model), _scorer(old), earlier
        )

    def _taught(self) -> tuple[int, int]:
        counts = Counter(entry.evidence for entry in self._ledger.entries.values())
        return counts[Evidence.TAUGHT_HAM], counts[Evidence.TAUGHT_SPAM]

    def _at_hand(self, chosen: Sequence[SharedLabel]) -> list[SharedLabel]:
        """While the hub is down, the terms of another host's label may not be here."""
        has = partial(self._transaction.has, Table.TERMS)
        labels = with_few_pages(self._transaction, chosen)
        return [each for each in labels if has(terms_key(each.mailbox, each.label.content))]

    def chosen_labels(self) -> list[SharedLabel]:
        """The users' labels that count. What the administrator taught, or had forgotten, stands."""
        if not self._settings.learning.share_labels:
            return []
        entries, barred = self._ledger.entries, self._status.barred

        def is_allowed(label: Label) -> bool:
            if barred and any(start < label.changed <= end for start, end in barred):
                return False
            return label.content not in entries and label.known_as not in entries

        offers = with_few_pages(self._transaction, read_shares(self._transaction))
        return sharing.weigh(offers, self._taught(), self._bound.messages, is_allowed)

    def _basis(self, shared: Sequence[SharedLabel]) -> int:
        taught = sorted((key, entry.evidence) for key, entry in self._ledger.lessons())
        return xxh3_64_intdigest(msgpack.packb((self._settings.method, taught, shared)))


def _scorer(site: Model) -> vetting.Scorer:
    return Scorer(site).opinions
