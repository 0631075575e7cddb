"""Fits the site's model from what `train` has taught it, and the labels that users share with it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import msgpack
from xxhash import xxh3_64_intdigest

from milterd.core import sharing, vetting
from milterd.core.evidence import Evidence
from milterd.core.ledger import Bound
from milterd.core.models import SITE_MINIMUM, method_named
from milterd.core.models.types import Lesson, Model
from milterd.core.scorer import Scorer
from milterd.core.sharing import SharedLabel
from milterd.learning.types import Learned
from milterd.learning.update import EVIDENCE, Update
from milterd.scoring.models import site_model
from milterd.store.database import Table
from milterd.store.records import pack_model
from milterd.store.starter import starter_model
from milterd.store.state import read_shares, read_terms, terms_key


class Timed(NamedTuple):
    when: float
    lesson: Lesson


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
        taught = {
            key: Timed(self._ledger.entries[key].when, lesson) for key, lesson in self._lessons().items()
        }
        credible = self._credible(shared, list(taught.values()))
        timed = [*taught.values(), *chain.from_iterable(credible.values())]
        fit = self._fit_of((each.lesson for each in timed), self._basis(shared), len(credible))
        model = self._model_of(timed)
        if model is None:
            return self._settle(None, fit, None)
        held = vetting.unsound(model) or (self._objection(model, taught) if compare else None)
        return self._settle(pack_model(model), fit, held)

    def _model_of(self, timed: Sequence[Timed]) -> Model | None:
        starter = None if min(self._taught()) >= SITE_MINIMUM else starter_model()
        lessons = [each.lesson for each in sorted(timed, key=lambda each: each.when)]
        return method_named(self._settings.method).fit_site(lessons, starter) if lessons else None

    def _credible(self, shared: Sequence[SharedLabel], taught: list[Timed]) -> dict[bytes, list[Timed]]:
        """By user, the labels that a model made without that user's half of the site does not rule out.

        So a campaign that several users report gets through, and what one user alone claims does not.
        """
        by_user: dict[bytes, list[Timed]] = {}
        for mailbox, label, weight in shared:
            lesson = Lesson(
                read_terms(self._transaction, mailbox, label.content), EVIDENCE[label.evidence], weight
            )
            by_user.setdefault(mailbox, []).append(Timed(label.changed, lesson))
        users, credible = sorted(by_user, key=xxh3_64_intdigest), {}
        for judged, judges in ((users[::2], users[1::2]), (users[1::2], users[::2])) if users else ():
            others = [each for user in judges for each in by_user[user]]
            judge = self._model_of(taught + others)
            for user in judged:
                labels = by_user[user]
                if judge:
                    doubts = vetting.contradicted(_scorer(judge), [label.lesson for label in labels])
                    labels = [
                        label for label, is_doubted in zip(labels, doubts, strict=True) if not is_doubted
                    ]
                if labels:
                    credible[user] = labels
        return credible

    def _objection(self, model: Model, taught: Mapping[int, Timed]) -> str | None:
        """The new model has an unfair lead on the labels that only it has seen, right or wrong."""
        old, unfitted = site_model(self._transaction), self._ledger.unfitted
        if old.rests_on_starter:
            return None
        earlier = [each.lesson for key, each in taught.items() if key not in unfitted]
        added = [taught[key].lesson for key, before in unfitted.items() if key in taught and before is None]
        return vetting.seems_swapped(_scorer(old), added) or vetting.clearly_worse(
            _scorer(model), _scorer(old), earlier
        )

    def _taught(self) -> tuple[int, int]:
        counts = Counter(entry.evidence for entry in self._ledger.entries.values())
        return counts[Evidence.TAUGHT_HAM], counts[Evidence.TAUGHT_SPAM]

    def _at_hand(self, chosen: Sequence[SharedLabel]) -> list[SharedLabel]:
        """While the hub is down, the terms of another host's label may not be here."""
        has = partial(self._transaction.has, Table.TERMS)
        return [each for each in chosen if has(terms_key(each.mailbox, each.label.content))]

    def chosen_labels(self) -> list[SharedLabel]:
        """The users' labels that count. What the administrator taught, or had forgotten, stands."""
        if not self._settings.learning.share_labels:
            return []
        offers, entries, barred = {}, self._ledger.entries, self._status.barred
        for mailbox, labels in read_shares(self._transaction):
            for start, end in barred:
                labels = [label for label in labels if not start < label.changed <= end]
            if labels := [label for label in labels if label.content not in entries]:
                offers[mailbox] = labels
        return sharing.weigh(offers, self._taught(), self._bound.messages)

    def _basis(self, shared: Sequence[SharedLabel]) -> int:
        taught = sorted((key, entry.evidence) for key, entry in self._ledger.lessons())
        return xxh3_64_intdigest(msgpack.packb((self._settings.method, taught, shared)))


def _scorer(site: Model) -> vetting.Scorer:
    return Scorer(site).opinions
