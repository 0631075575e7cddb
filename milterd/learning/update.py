"""One change to what a mailbox or the site has learned: read from a snapshot, and made in memory.

The public methods are all that can be done to an owner. Only the Learner calls them, and commits `change()`.
mailbox.py and site.py say how each kind of owner fits its model.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from milterd.core.evidence import CORRECTIONS, SPAM, Evidence
from milterd.core.identity import is_from_format_1
from milterd.core.ledger import Bound, Ledger
from milterd.core.models.types import Lesson
from milterd.core.settings import Settings
from milterd.core.sightings import Sighting
from milterd.learning.examples import Example
from milterd.learning.merging import MAX_BARRED_SPANS, LocalNews, combine
from milterd.learning.types import HubCopy, Learned
from milterd.store.database import SITE, Table, Transaction
from milterd.store.records import is_outdated
from milterd.store.state import (
    MISSING_TERMS,
    Change,
    Fit,
    Merge,
    pack_ledger,
    pack_terms,
    read_all_packed_terms,
    read_ledger,
    read_status,
    unpack_terms,
)
from milterd.store.versions import HUB_PROGRESS, read_versions

EVIDENCE = tuple(Evidence)
NO_MODEL = b""  # in Table.PREVIOUS: a rollback leads to having none
PLAIN_CORRECTION = 10  # so few messages are never held back for their effect on others
REFIT_AT = 0.02  # of the lessons, in other news than PROMPT: the cost of fitting then follows the new mail
PROMPT = CORRECTIONS | {Evidence.SENT}  # the answer to what a user has sent may come the next day


class Update(ABC):
    def __init__(self, transaction: Transaction, owner: bytes, settings: Settings, now: float) -> None:
        self._transaction, self._owner, self._settings, self._now = transaction, owner, settings, now
        self._status = self._first_status = read_status(transaction, owner)
        self._records: dict[Table, bytes | None] = {}
        self._new_terms: dict[int, bytes] = {}  # of the messages at hand
        self._stored_terms: set[int] | None = None  # None until the ledger is read
        self._corrections = [0, 0]  # to ham, to spam
        self._merge: Merge | None = None
        self._erases = False

    @property
    @abstractmethod
    def _bound(self) -> Bound: ...

    @property
    @abstractmethod
    def _recipe(self) -> str:
        """The settings that a model depends on."""

    @abstractmethod
    def _has_new_basis(self) -> bool:
        """Whether what a model rests on, beside the owner's own ledger, has changed since the last fit."""

    @abstractmethod
    def _refit(self, compare: bool) -> str | None:
        """Fits and publishes a model, or returns why it is held back.

        With `compare` it must not be clearly worse than the current one.
        """

    def teach(self, labels: Sequence[tuple[Example, Evidence]], force: bool, refit: bool) -> Learned:
        """Takes them oldest first."""
        self._take_in([example for example, _ in labels])
        calls = self._ledger.teach([(x.content, label) for x, label in labels], self._now, self._bound)
        news = {content: label for content, _, label in calls}
        relabelled = sum(old.is_label and (old in SPAM) != (new in SPAM) for _, old, new in calls)
        if self._owner != SITE:
            acts = [new for _, old, new in calls if old not in CORRECTIONS or (old in SPAM) != (new in SPAM)]
            self._count_corrections(acts)
        compare = self._owner == SITE and len(news) > PLAIN_CORRECTION and not force
        self._note(news)
        learned = self._refit_if_due(compare) if refit else Learned()
        return learned._replace(news=news, relabelled=relabelled)

    def observe(
        self, sightings: Sequence[Sighting], examples: Sequence[Example], scan: bytes, eager: bool
    ) -> Learned:
        """`scan` is the record of the scan that found them."""
        is_first = not self._transaction.has(Table.SCANS, self._owner)
        self.note_scan(scan)
        news: dict[int, Evidence] = {}
        if sightings:
            self._take_in(examples, {x.known_as: x.content for x in sightings if x.known_as})
            news = self._ledger.observe(sightings, self._now)
        acts = [evidence for evidence in news.values() if evidence in CORRECTIONS]
        if not is_first:  # years of filing are not today's error rate
            self._count_corrections(acts)
        self._note(news)
        return self._refit_if_due(compare=not acts, eager=eager)._replace(news=news)

    def note_scan(self, scan: bytes | None) -> None:
        self._records[Table.SCANS] = scan

    def refit_if_due(self, eager: bool = False) -> Learned:
        """Another method or size may well do worse, but it is what the administrator asked for."""
        return self._refit_if_due(compare=not (self.has_old_recipe or self._status.is_urgent), eager=eager)

    def refit(self) -> Learned:
        """Replaces the current model without reading it. A rollback then undoes what it would have before."""
        previous, undo = self._status.previous, self._ledger.unfitted | self._ledger.fitted
        if held := self._refit(compare=False):
            self._drop_model()
        self._records.pop(Table.PREVIOUS, None)
        self._status = self._status._replace(previous=previous)
        self._ledger.unfitted, self._ledger.fitted = {}, undo
        return Learned(published=not held, held=held)

    def forget(self, examples: Sequence[Example]) -> list[int]:
        """Returns the evidence of those that were lessons."""
        self._take_in(examples)
        forgotten = self._ledger.forget([example.content for example in examples], self._now)
        self._ledger.trim(self._bound)
        if forgotten:
            self._refit_afresh()
        return forgotten

    def erase(self) -> list[int]:
        self._erases = True
        return [entry.evidence for _, entry in self._ledger.lessons()]

    def roll_back(self) -> int | None:
        """How many lessons that undid. None if there is no earlier model."""
        if (previous := self._status.previous) is None:
            return None
        self._bar_labels_since(previous.at)
        self._records[Table.MODELS] = record = self._stored(Table.PREVIOUS) or None
        self._status = self._status._replace(fit=previous, waiting=0, held=None, is_urgent=False)
        self._drop_previous()
        undone = self._ledger.roll_back(self._now)
        if record and is_outdated(record):
            self._refit_afresh()
        return undone

    def remembered(self) -> set[int]:
        """The messages whose terms this host has."""
        return self._ledger.needed_terms()

    def merge(self, theirs: HubCopy) -> bool:
        """Takes the hub's copy, and puts on top what only this host has learned.

        Returns whether that took lessons away from the hub's copy.
        """
        ours = read_versions(self._transaction, self._owner)
        if ours.includes(theirs.versions):
            return False
        has_news = self._transaction.has(Table.UNSENT, self._owner) and not theirs.versions.includes(ours)
        news = (
            LocalNews(self._ledger.entries, self._status.barred, ours.erased) if has_news else LocalNews({})
        )
        copy, one_sided, is_erased, retracted = combine(theirs, news, self._bound)
        if theirs.versions.erased > ours.erased:
            self.note_scan(None)
        self._adopt(copy)
        self._join_copies(one_sided)
        is_gone = is_erased or not theirs.status.revision
        self._erases = is_gone and not copy.ledger.entries and self._owner != SITE
        is_unfit = retracted or not theirs.is_sound
        # Either host may have made the site forget a user's labels, which the other's models still rest on.
        purging = has_news and self._owner == SITE and theirs.status.fit.users > 0
        added = (
            is_unfit
            or purging
            or copy.ledger.entries != theirs.ledger.entries
            or copy.status != theirs.status
        )
        if added and not self._erases:
            self._refit_merged(theirs, is_unfit, purging)
        self._merge = Merge(ours, ours.continued(theirs.versions) if added else theirs.versions, added)
        return retracted

    def change(self) -> Change | None:
        """None if committing would change nothing."""
        change = Change(self._owner, self._first_status.revision, merge=self._merge)
        if self._erases:
            return change._replace(erase=True)
        stored, needed = set[int](), set[int]()
        if self._stored_terms is not None:
            stored, needed = self._stored_terms, self._ledger.needed_terms()
            self._records |= self._ledger_records()
        records = {table: record for table, record in self._records.items() if record != self._stored(table)}
        if records.keys() <= {Table.SCANS} and self._status == self._first_status:
            return change._replace(records=records) if records else None
        return change._replace(
            status=self._status,
            records=records,
            new_terms={content: self._new_terms[content] for content in needed - stored},
            dropped_terms=stored - needed,
            corrections=self._corrections,
        )

    @property
    def has_old_recipe(self) -> bool:
        return self._status.fit.recipe not in ("", self._recipe)

    def _note(self, news: Mapping[int, Evidence]) -> None:
        if news:
            self._ledger.trim(self._bound)
            is_urgent = self._status.is_urgent or not PROMPT.isdisjoint(news.values())
            self._status = self._status._replace(
                waiting=self._status.waiting + len(news), is_urgent=is_urgent
            )

    def _refit_if_due(self, compare: bool, eager: bool = False) -> Learned:
        """The one rule for when to refit. With `eager`, any change at all is reason enough."""
        status = self._status
        if (
            self.has_old_recipe
            or status.is_urgent
            or status.waiting > (0 if eager else REFIT_AT * sum(status.fit.counts))
            or (eager and self._has_new_basis())
        ):
            held = self._refit(compare)
            return Learned(published=not held, held=held, can_be_forced=compare)
        return Learned()

    @cached_property
    def _ledger(self) -> Ledger:
        ledger = read_ledger(self._transaction, self._owner)
        self._stored_terms = ledger.needed_terms()
        return ledger

    @cached_property
    def _packed_terms(self) -> dict[int, bytes]:
        return read_all_packed_terms(self._transaction, self._owner)

    def _take_in(self, examples: Sequence[Example], known_as: Mapping[int, int] = {}) -> None:
        """A lesson from store format 1 gets its message's present identity and terms."""
        self._new_terms = {each.content: pack_terms(each.terms, each.sender) for each in examples}
        self._rename({old: new for old, new in known_as.items() if is_from_format_1(old)})
        if old := [content for content in self._ledger.needed_terms() if is_from_format_1(content)]:
            from milterd.learning.format_1 import earlier_identities

            lessons = {content: self._lesson(content).terms for content in old}
            self._rename(earlier_identities(examples, lessons))

    def _rename(self, identities: Mapping[int, int]) -> None:
        """The old identities stay behind while other hosts, or the site's ledger, may go by them."""
        if identities:
            is_shared = self._transaction.has(Table.META, HUB_PROGRESS.encode()) or (
                self._owner != SITE
                and not read_ledger(self._transaction, SITE).entries.keys().isdisjoint(identities)
            )
            self._ledger.rename(identities, is_shared)

    def _join_copies(self, one_sided: set[int]) -> None:
        """Hosts of two releases give one message two identities. Its Message-ID is no longer at hand."""
        lessons = [key for key, _ in self._ledger.lessons() if key in one_sided]
        if old := {key: self._lesson(key).terms for key in lessons if is_from_format_1(key)}:
            from milterd.learning.format_1 import earlier_identities

            new = [Example(key, self._lesson(key).terms) for key in lessons if key not in old]
            self._ledger.rename(earlier_identities(new, old, by_terms_alone=True), is_shared=True)

    def _lesson(self, content: int, evidence: int = Evidence.NONE, when: float = 0.0) -> Lesson:
        record = self._packed_terms.get(content, self._new_terms.get(content))
        if record is None:
            raise self._transaction.damage(MISSING_TERMS)
        terms, sender = unpack_terms(record)
        return Lesson(terms, EVIDENCE[evidence], 1.0, when, sender)

    def _lessons(self) -> dict[int, Lesson]:
        """By identity, oldest first."""
        return {key: self._lesson(key, entry.evidence, entry.when) for key, entry in self._ledger.lessons()}

    def _ledger_records(self) -> dict[Table, bytes | None]:
        return {Table.LEDGERS: pack_ledger(self._ledger) if self._ledger.entries else None}

    def _stored(self, table: Table) -> bytes | None:
        record = self._transaction.get(table, self._owner)
        return None if record is None else bytes(record)

    def _fit_of(self, lessons: Iterable[Lesson], basis: int, users: int = 0) -> Fit:
        counts = Counter(lesson.evidence for lesson in lessons)
        return Fit(self._now, tuple(counts[evidence] for evidence in Evidence), self._recipe, basis, users)

    def _settle(self, record: bytes | None, fit: Fit, held: str | None) -> str | None:
        """Publishes the record, unless it is `held`."""
        self._status = self._status._replace(waiting=0, held=held, is_urgent=False)
        if held is None:
            self._records[Table.PREVIOUS] = self._stored(Table.MODELS) or NO_MODEL
            self._records[Table.MODELS] = record
            self._status = self._status._replace(fit=fit, previous=self._status.fit)
            self._ledger.mark_fitted()
        return held

    def _refit_afresh(self) -> None:
        """Leaves no other model than one fitted now."""
        if self._refit(compare=False):
            self._drop_model()
        self._drop_previous()

    def _adopt(self, copy: HubCopy) -> None:
        self.remembered()  # notes which terms are stored, before the ledger is replaced
        self._ledger, self._status, self._new_terms = copy.ledger, copy.status, dict(copy.terms)
        self._records |= {Table.MODELS: copy.model, Table.PREVIOUS: copy.previous}
        self._touch()

    def _refit_merged(self, theirs: HubCopy, is_unfit: bool, purging: bool) -> None:
        """A rollback then returns to the hub's model, unless that has seen something which must go."""
        if is_unfit or (self._has_new_basis() if self._owner == SITE else self._ledger.unfitted):
            if not self._refit(compare=False):
                self._records[Table.PREVIOUS] = theirs.model or NO_MODEL
            elif is_unfit or purging:
                self._drop_model()
        if is_unfit or purging:
            self._drop_previous()

    def _count_corrections(self, acts: Iterable[Evidence]) -> None:
        for act in acts:
            self._corrections[act in SPAM] += 1

    def _touch(self) -> None:
        """Makes every other update of this owner that is under way start again."""
        self._status = self._status._replace(revision=-1)

    def _bar_labels_since(self, start: float) -> None:
        spans = (*self._status.barred, (start, self._now))
        self._status = self._status._replace(barred=spans[-MAX_BARRED_SPANS:])

    def _drop_previous(self) -> None:
        self._records[Table.PREVIOUS] = None
        self._status = self._status._replace(previous=None)

    def _drop_model(self) -> None:
        self._records[Table.MODELS] = None
        self._status = self._status._replace(fit=Fit())
