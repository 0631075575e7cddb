"""An owner's state, read from one snapshot and changed in memory until it is committed."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from functools import cached_property, partial

import msgpack

from milterd.core import sharing, vetting
from milterd.core.arrays import Terms
from milterd.core.evidence import Evidence
from milterd.core.ledger import Bound, Group, Ledger
from milterd.core.models import method_named
from milterd.core.models.types import Lesson, Model
from milterd.core.settings import Settings
from milterd.scoring.models import personal_model, site_model
from milterd.store.database import SITE, Table, Transaction
from milterd.store.records import pack_model
from milterd.store.state import (
    MISSING_TERMS,
    Change,
    Fit,
    pack_ledger,
    read_all_terms,
    read_ledger,
    read_standing,
)

HEADER_ROOM = 512  # of a stored model, beside the method's arrays
EVIDENCE = tuple(Evidence)
NO_MODEL = b""
MAX_BARRED_SPANS = 100


class Draft(ABC):
    def __init__(self, transaction: Transaction, owner: bytes, settings: Settings, now: float) -> None:
        self.transaction, self.owner, self.settings, self.now = transaction, owner, settings, now
        self.standing = self._first_standing = read_standing(transaction, owner)
        self.records: dict[Table, bytes | None] = {}
        self.terms: dict[int, Terms] = {}  # of the messages at hand
        self.corrections = [0, 0]
        self.erase = self.published = False
        self._stored_terms: set[int] | None = None

    @cached_property
    def ledger(self) -> Ledger:
        ledger = read_ledger(self.transaction, self.owner)
        self._stored_terms = ledger.needed_terms()
        return ledger

    @property
    @abstractmethod
    def bound(self) -> Bound: ...

    @property
    @abstractmethod
    def recipe(self) -> str:
        """What a model depends on, beside its lessons."""

    @property
    def has_old_recipe(self) -> bool:
        """Such a model is due for a refit, with or without new mail."""
        return self.standing.fit.recipe not in ("", self.recipe)

    @abstractmethod
    def refit(self, compare: bool) -> str | None:
        """Fits and publishes a model, or returns why it is held back.

        With `compare` it must not be clearly worse than the current one.
        """

    def count_corrections(self, acts: Iterable[Group]) -> None:
        for act in acts:
            self.corrections[act == Group.CALLED_SPAM] += 1

    def touch(self) -> None:
        """Makes every other draft of this owner start again."""
        self.standing = self.standing._replace(revision=-1)

    def roll_back(self) -> int:
        assert self.standing.previous is not None
        self.bar_labels_since(self.standing.previous.at)
        self.records[Table.MODELS] = self._stored(Table.PREVIOUS) or None
        self.standing = self.standing._replace(fit=self.standing.previous, waiting=0, held=None)
        self.drop_previous()
        return self.ledger.roll_back(self.now)

    def bar_labels_since(self, start: float) -> None:
        spans = (*self.standing.barred, (start, self.now))
        self.standing = self.standing._replace(barred=spans[-MAX_BARRED_SPANS:])

    def drop_previous(self) -> None:
        self.records[Table.PREVIOUS] = None
        self.standing = self.standing._replace(previous=None)

    def drop_model(self) -> None:
        self.records[Table.MODELS] = None
        self.standing = self.standing._replace(fit=Fit())

    def change(self) -> Change | None:
        """None if committing would change nothing."""
        revision = self._first_standing.revision
        if self.erase:
            return Change(self.owner, revision, erase=True)
        stored = self._stored_terms
        if stored is not None:
            self._put_ledger()
        records = {table: record for table, record in self.records.items() if record != self._stored(table)}
        if records.keys() <= {Table.SCANS} and self.standing == self._first_standing:
            return Change(self.owner, revision, records=records) if records else None
        stored, needed = (set(), set()) if stored is None else (stored, self.ledger.needed_terms())
        new_terms = {content: self.terms[content] for content in needed - stored}
        return Change(
            self.owner, revision, self.standing, records, new_terms, stored - needed, self.corrections
        )

    def _put_ledger(self) -> None:
        self.records[Table.LEDGERS] = pack_ledger(self.ledger) if self.ledger.entries else None

    def _stored(self, table: Table) -> bytes | None:
        record = self.transaction.get(table, self.owner)
        return None if record is None else bytes(record)

    def _lessons(self) -> dict[int, Lesson]:
        """By content id, oldest first."""
        terms = read_all_terms(self.transaction, self.owner) | self.terms
        try:
            return {key: Lesson(terms[key], EVIDENCE[entry.evidence]) for key, entry in self.ledger.lessons()}
        except KeyError:
            raise self.transaction.damage(MISSING_TERMS) from None

    def _fit_of(self, lessons: Iterable[Lesson], basis: int, users: int = 0) -> Fit:
        counts = Counter(lesson.evidence for lesson in lessons)
        return Fit(self.now, tuple(counts[evidence] for evidence in Evidence), self.recipe, basis, users)

    def _settle(self, record: bytes | None, fit: Fit, held: str | None) -> str | None:
        self.standing = self.standing._replace(waiting=0, held=held)
        if held is None:
            self.records[Table.PREVIOUS] = self._stored(Table.MODELS) or NO_MODEL
            self.records[Table.MODELS] = record
            self.standing = self.standing._replace(fit=fit, previous=self.standing.fit)
            self.ledger.mark_fitted()
            self.published = True
        return held


class MailboxDraft(Draft):
    @property
    def bound(self) -> Bound:
        return Bound(self.settings.learning.ledger_messages)

    @cached_property
    def site(self) -> Model:
        return site_model(self.transaction)

    @property
    def recipe(self) -> str:
        return f"{self.site.method} {self.settings.learning.overlay_bytes} {self.site.rests_on_starter:d}"

    @property
    def basis(self) -> int:
        return read_standing(self.transaction, SITE).fit.basis

    def refit(self, compare: bool) -> str | None:
        site, method = self.site, method_named(self.site.method)
        lessons = list(self._lessons().values())
        fit = self._fit_of(lessons, self.basis)
        if method.SCHEME != method_named(self.settings.method).SCHEME:
            return self._settle(None, fit, f"the method {self.settings.method} needs a trained site model")
        limit = self.settings.learning.overlay_bytes
        model = method.fit_personal(site, lessons, max(limit - HEADER_ROOM, limit // 2)) if lessons else None
        if model is None:
            return self._settle(None, fit, None)
        record, held = pack_model(model), vetting.unsound(model)
        if len(record) > limit:
            held = f"it takes {len(record)} bytes, and learning.overlay_bytes is {limit}"
        if compare and not held:
            old = personal_model(self.transaction, site, self.owner.decode(errors="replace"))
            held = vetting.clearly_worse(
                partial(method.opinions, site, model), partial(method.opinions, site, old), lessons
            )
        return self._settle(record, fit, held)

    def _put_ledger(self) -> None:
        super()._put_ledger()
        labels = sharing.labels_to_share(self.ledger.entries)
        self.records[Table.SHARES] = msgpack.packb(labels) if labels else None
