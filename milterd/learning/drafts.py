"""An owner's state, read from one snapshot and changed in memory until it is committed."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import msgpack
from xxhash import xxh3_64_intdigest

from milterd.core import sharing, vetting
from milterd.core.ledger import Bound, Group, Ledger
from milterd.core.models import method_named
from milterd.core.settings import Settings
from milterd.core.types import Evidence, Lesson, Model, Terms
from milterd.engine import personal_model, site_model
from milterd.store.database import SITE, Table, Transaction
from milterd.store.records import pack_model
from milterd.store.starter import starter_model
from milterd.store.state import Change, Fit, pack_ledger, read_ledger, read_shares, read_standing, read_terms

ENOUGH_WITHOUT_STARTER = 50  # ham, and spam, from `train`
HEADER_ROOM = 512  # of a stored model, beside the method's arrays
MAX_BARRED_SPANS = 100
EVIDENCE = tuple(Evidence)
NO_MODEL = b""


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
        self.records[Table.MODELS] = self._stored(Table.PREVIOUS) or None
        self.standing = self.standing._replace(fit=self.standing.previous, waiting=0, held=None)
        self.drop_previous()
        return self.ledger.roll_back(self.now)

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

    def _lesson(self, content: int, evidence: int) -> Lesson:
        terms = self.terms.get(content)
        if terms is None:
            terms = read_terms(self.transaction, self.owner, content)
        return Lesson(terms, EVIDENCE[evidence])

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
        lessons = [self._lesson(content, entry.evidence) for content, entry in self.ledger.lessons()]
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
                lambda terms: method.opinion(site, model, terms),
                lambda terms: method.opinion(site, old, terms),
                lessons,
            )
        return self._settle(record, fit, held)

    def _put_ledger(self) -> None:
        super()._put_ledger()
        labels = sharing.labels_to_share(self.ledger.entries)
        self.records[Table.SHARES] = msgpack.packb(labels) if labels else None


class SiteDraft(Draft):
    @property
    def bound(self) -> Bound:
        return Bound(self.settings.learning.site_messages, of_each_class=True)

    @property
    def recipe(self) -> str:
        return self.settings.method

    def is_stale(self) -> bool:
        """Whether a refit would have other lessons, or another method, than the current model had."""
        shared = self._shared()
        if not self.standing.fit.basis:
            return bool(shared or self.ledger.lessons())
        return self.standing.fit.basis != self._basis(shared)

    def roll_back(self) -> int:
        assert self.standing.previous is not None
        self.bar_labels_since(self.standing.previous.at)
        return super().roll_back()

    def bar_labels_since(self, start: float) -> None:
        spans = (*self.standing.barred, (start, self.now))
        self.standing = self.standing._replace(barred=spans[-MAX_BARRED_SPANS:])

    def refit(self, compare: bool) -> str | None:
        method, shared = method_named(self.settings.method), self._shared()
        taught = [(key, e.when, self._lesson(key, e.evidence)) for key, e in self.ledger.lessons()]
        timed = [(when, lesson) for _, when, lesson in taught]
        for mailbox, label, weight in shared:
            terms = read_terms(self.transaction, mailbox, label.content)
            timed.append((label.changed, Lesson(terms, EVIDENCE[label.evidence], weight)))
        lessons = [lesson for _, lesson in sorted(timed, key=lambda pair: pair[0])]
        starter = None if min(self._taught()) >= ENOUGH_WITHOUT_STARTER else starter_model()
        model = method.fit_site(lessons, starter) if lessons else None
        users = len({each.mailbox for each in shared})
        fit = self._fit_of(lessons, self._basis(shared), users)
        if model is None:
            return self._settle(None, fit, None)
        held = vetting.unsound(model)
        if compare and not held:
            old = site_model(self.transaction)
            held = vetting.clearly_worse(
                lambda terms: method_named(model.method).opinion(model, None, terms),
                lambda terms: method_named(old.method).opinion(old, None, terms),
                # The new model has an unfair lead on what only it has seen, right or wrong.
                []
                if old.rests_on_starter
                else [x for key, _, x in taught if key not in self.ledger.unfitted],
            )
        return self._settle(pack_model(model), fit, held)

    def _taught(self) -> tuple[int, int]:
        counts = Counter(entry.evidence for entry in self.ledger.entries.values())
        return counts[Evidence.TAUGHT_HAM], counts[Evidence.TAUGHT_SPAM]

    def _shared(self) -> list[sharing.SharedLabel]:
        """The users' labels that count. What the administrator taught, or had forgotten, stands."""
        if not self.settings.learning.share_labels:
            return []
        offers, entries, barred = {}, self.ledger.entries, self.standing.barred
        for mailbox, labels in read_shares(self.transaction):
            for start, end in barred:
                labels = [label for label in labels if not start < label.changed <= end]
            if labels := [label for label in labels if label.content not in entries]:
                offers[mailbox] = labels
        return sharing.weigh(offers, self._taught(), self.bound.messages)

    def _basis(self, shared: Sequence[sharing.SharedLabel]) -> int:
        taught = sorted((key, entry.evidence) for key, entry in self.ledger.lessons())
        return xxh3_64_intdigest(msgpack.packb((self.settings.method, taught, shared)))
