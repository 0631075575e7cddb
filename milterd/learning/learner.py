"""The one way to change what a mailbox or the site has learned. An address of None means the site.

No lock is held while parsing or fitting. If another process changes the same owner meanwhile, the work is
done again on top of its result, so nothing is lost. A new model serves from the next message on.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from milterd.core.addresses import mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.evidence import CORRECTIONS, Evidence
from milterd.core.models import method_named
from milterd.core.settings import Settings
from milterd.core.sharing import SHARED, SharedLabel
from milterd.history.acts import erase_user, note_acts
from milterd.learning.examples import Example
from milterd.learning.mailbox import MailboxUpdate
from milterd.learning.site import SiteUpdate
from milterd.learning.types import HubCopy, Learned, Observation
from milterd.learning.update import Update
from milterd.store.database import SITE, Store, Table, Transaction, key_of
from milterd.store.state import Change, check_scheme, commit

T = TypeVar("T")
Work = Callable[[Transaction], tuple[T, Change | None]]


class HeldBackError(MilterdError):
    """The new model failed its check, and nothing was changed."""

    def __init__(self, reason: str, can_be_forced: bool) -> None:
        super().__init__(f"nothing was learned, since the new model is held back: {reason}")
        self.can_be_forced = can_be_forced


class Learner:
    def __init__(self, store: Store, settings: Settings, clock: Callable[[], float] | None = None) -> None:
        self.store, self.settings, self.clock = store, settings, clock or time.time
        self.scheme = method_named(settings.method).SCHEME

    def owner_of(self, address: str | None) -> bytes:
        return SITE if address is None else key_of(mailbox_of(address, self.settings))

    def knows(self, address: str) -> bool:
        with self.store.read() as transaction:
            owner = self.owner_of(address)
            return transaction.has(Table.STATUSES, owner) or transaction.has(Table.SCANS, owner)

    def teach(
        self, address: str | None, ham: Sequence[Example], spam: Sequence[Example], force: bool = False
    ) -> Learned:
        """Takes each class oldest first, and refits once for them all."""

        def teach(update: Update) -> Learned:
            learned = update.teach(_interleaved(ham, spam), force, refit=True)
            if learned.held:
                raise HeldBackError(learned.held, learned.can_be_forced)
            return learned

        owner = self.owner_of(address)
        return self._noted(owner, [*ham, *spam], self._change(owner, teach))

    def note_move(self, address: str, example: Example, into_junk: bool) -> Learned:
        """Records that a person has just moved a message. Follow a run of these with `refit_if_due`.

        If nobody does, the next night refits.
        """
        owner, labels = (
            self.owner_of(address),
            [(example, Evidence.JUNKED if into_junk else Evidence.RESCUED)],
        )
        learned = self._change(owner, lambda update: update.teach(labels, force=False, refit=False))
        return self._noted(owner, [example], learned)

    def scan_of(self, owner: bytes) -> bytes | None:
        """The record that the last scan of this mailbox left. Only the scanner knows its form."""
        with self.store.read() as transaction:
            record = transaction.get(Table.SCANS, owner)
            return None if record is None else bytes(record)

    def observe(self, observations: Sequence[Observation], eager: bool = False) -> list[Learned]:
        """Commits them together, since a commit waits for the disk. A fault spoils only its own mailbox.

        With `eager`, any change to the mailbox or to the site model is reason for a refit.
        """

        def observe(seen: Observation, transaction: Transaction) -> tuple[Learned, Change | None]:
            if transaction.get(Table.SCANS, seen.owner) != seen.earlier_scan:
                return Learned(), None  # another run has made this scan, or the user has been forgotten
            try:
                update = self._update(transaction, seen.owner)
                return update.observe(seen.sightings, seen.examples, seen.scan, eager), update.change()
            except Exception as error:
                cause = str(error) if isinstance(error, MilterdError) else f"internal error: {error!r}"
                return Learned(problem=cause), None

        results = self._commit([partial(observe, each) for each in observations])
        return [
            self._noted(x.owner, x.examples, result) for x, result in zip(observations, results, strict=True)
        ]

    def note_scan(self, owner: bytes, scan: bytes | None) -> None:
        self._change(owner, lambda update: update.note_scan(scan))

    def forget(self, address: str | None, examples: Sequence[Example]) -> int:
        """Returns how many had been remembered. No model is kept that has seen them, the site's included."""
        forgotten = self._change(self.owner_of(address), lambda update: update.forget(examples))
        if address is not None and SHARED.intersection(forgotten):
            self.purge_site()
        return len(forgotten)

    def erase(self, owners: Sequence[bytes]) -> int:
        """Forgets these users altogether. Returns how many messages had been remembered."""
        forgotten = sum(map(len, self._change_each(owners, Update.erase)))
        if owners:
            self.purge_site()
        for owner in owners:
            erase_user(self.settings, owner.decode(errors="replace"))
        return forgotten

    def roll_back(self, address: str | None) -> int:
        """Returns how many messages' lessons were undone."""
        undone = self._change(self.owner_of(address), Update.roll_back)
        if undone is None:
            raise MilterdError(f"there is no earlier model for {address or 'the site'} to go back to")
        return undone

    def refit(self, owners: Sequence[bytes]) -> list[Learned]:
        """Fits each owner's model anew from its ledger, as after an upgrade. One commit."""
        return self._change_each(owners, Update.refit)

    def with_old_recipe(self, owners: Sequence[bytes]) -> list[bytes]:
        """Those whose model is due for a refit, since the settings or the site's basis have changed."""
        with self.store.read() as transaction:
            return [owner for owner in owners if self._update(transaction, owner).has_old_recipe]

    def refit_if_due(self, owners: Sequence[bytes]) -> list[Learned]:
        """For the site, any change in the labels that users share is reason enough. One commit."""
        return self._change_each(owners, lambda update: update.refit_if_due())

    def purge_site(self) -> None:
        """Leaves no site model that rests on labels which users no longer share."""

        def purge(transaction: Transaction) -> tuple[None, Change | None]:
            (update := self._site_update(transaction)).purge()
            return None, update.change()

        self._commit([purge])

    def shared_labels(self) -> list[SharedLabel]:
        """The users' labels that the site's next fit would take."""
        with self.store.read() as transaction:
            return self._site_update(transaction).chosen_labels()

    def merge(self, owner: bytes, download: Callable[[set[int]], HubCopy]) -> bool:
        """Returns whether that took lessons away from the hub's copy.

        `download` is told which messages' terms it need not fetch.
        """
        return self._change(owner, lambda update: update.merge(download(update.remembered())))

    def _noted(self, owner: bytes, examples: Sequence[Example], learned: Learned) -> Learned:
        """Tells the history of a user's corrections."""
        if owner != SITE and not CORRECTIONS.isdisjoint(learned.news.values()):
            acts = [
                (x.history_id, learned.news.get(x.content, Evidence.NONE), self.clock()) for x in examples
            ]
            note_acts(self.settings, owner.decode(errors="replace"), [x for x in acts if x[1] in CORRECTIONS])
        return learned

    def _site_update(self, transaction: Transaction) -> SiteUpdate:
        return SiteUpdate(transaction, SITE, self.settings, self.clock())

    def _update(self, transaction: Transaction, owner: bytes) -> Update:
        if owner == SITE:
            return self._site_update(transaction)
        return MailboxUpdate(transaction, owner, self.settings, self.clock())

    def _change(self, owner: bytes, act: Callable[[Update], T]) -> T:
        return self._change_each([owner], act)[0]

    def _change_each(self, owners: Sequence[bytes], act: Callable[[Update], T]) -> list[T]:
        def work(owner: bytes, transaction: Transaction) -> tuple[T, Change | None]:
            update = self._update(transaction, owner)
            return act(update), update.change()

        return self._commit([partial(work, owner) for owner in owners])

    def _commit(self, works: Sequence[Work[T]]) -> list[T]:
        """Does each on a snapshot, and again for as long as another process gets ahead of it."""
        results: dict[int, T] = {}
        waiting = list(range(len(works)))
        while waiting:
            changes = {}
            self.store.follow_files()
            for index in waiting:
                with self.store.read() as transaction:
                    check_scheme(transaction, self.scheme)
                    results[index], change = works[index](transaction)
                if change:
                    changes[index] = change
            committed = commit(self.store, list(changes.values()), self.scheme)
            waiting = [index for index, is_done in zip(changes, committed, strict=True) if not is_done]
        return list(results.values())


def _interleaved(ham: Sequence[Example], spam: Sequence[Example]) -> list[tuple[Example, Evidence]]:
    """Evenly, so that neither class counts as older for having been named first."""
    spread = [
        ((rank + 1) / len(examples), example, evidence)
        for examples, evidence in ((ham, Evidence.TAUGHT_HAM), (spam, Evidence.TAUGHT_SPAM))
        for rank, example in enumerate(examples)
    ]
    return [each[1:] for each in sorted(spread, key=lambda each: (each[0], each[1].content))]
