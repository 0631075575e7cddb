"""Teaches, forgets and rolls back, for a mailbox or (with None for the address) the site.

No lock is held while parsing or fitting. If another process changes the same owner meanwhile,
the work is done again on top of its result, so no update is lost.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from milterd.core.addresses import mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.evidence import Evidence
from milterd.core.ledger import GROUP_OF, Group
from milterd.core.models import method_named
from milterd.core.settings import Settings
from milterd.core.sharing import SHARED
from milterd.learning.drafts import Draft, MailboxDraft
from milterd.learning.examples import Example, example_of
from milterd.learning.site import SiteDraft
from milterd.store.database import SITE, Store, Table, Transaction, key_of
from milterd.store.state import check_scheme, commit

PLAIN_CORRECTION = 10  # so few messages are never held back for their effect on others

T = TypeVar("T")
D = TypeVar("D", bound=Draft)


class HeldBackError(MilterdError):
    """The new model failed its check, and nothing was changed."""

    def __init__(self, reason: str, can_be_forced: bool) -> None:
        super().__init__(f"nothing was learned, since the new model is held back: {reason}")
        self.can_be_forced = can_be_forced


class Taught(NamedTuple):
    learned: int  # the others were known with that label already, or did not fit the ledger
    relabelled: int  # of those learned


class Learner:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.settings = store, settings
        self.scheme = method_named(settings.method).SCHEME

    def teach(self, address: str | None, raws: Iterable[bytes], is_spam: bool) -> Taught:
        """The new model serves from the next message on."""
        examples = [example_of(raw, self.settings.method) for raw in raws]
        return self.teach_examples(address, [] if is_spam else examples, examples if is_spam else [])

    def teach_examples(
        self, address: str | None, ham: Sequence[Example], spam: Sequence[Example], force: bool = False
    ) -> Taught:
        """Each class oldest first."""
        labels = _interleaved(ham, spam)

        def teach(draft: Draft) -> Taught:
            draft.terms = dict((*ham, *spam))
            before = draft.ledger.teach(labels, draft.now, draft.bound)
            draft.ledger.trim(draft.bound)
            if before or draft.has_old_recipe:
                compare = address is None and len(before) > PLAIN_CORRECTION and not force
                if held := draft.refit(compare):
                    raise HeldBackError(held, can_be_forced=compare)
            calls = [(GROUP_OF[old.evidence] if old else None, GROUP_OF[new]) for old, new in before]
            if address is not None:
                draft.count_corrections(new for old, new in calls if old != new)
            return Taught(len(before), sum(map(_is_reversal, calls)))

        return self._change(address, teach)

    def forget(self, address: str | None, raws: Iterable[bytes] | None) -> int:
        """Unlearns these messages, or with None all of a user. Returns how many had been remembered.

        No earlier model is kept that has seen them, the site's included.
        """
        if raws is None:
            assert address is not None
            forgotten = self._change(address, _erase)
        else:
            keys = [example_of(raw, self.settings.method).content for raw in raws]
            forgotten = self._change(address, lambda draft: _forget(draft, keys))
        if address is not None and (raws is None or SHARED.intersection(forgotten)):
            self.purge_site()
        return len(forgotten)

    def knows(self, address: str) -> bool:
        with self.store.read() as transaction:
            owner = self.owner_of(address)
            return transaction.has(Table.STANDINGS, owner) or transaction.has(Table.SCANS, owner)

    def roll_back(self, address: str | None) -> int:
        """Returns how many messages' lessons were undone."""

        def roll_back(draft: Draft) -> int:
            if draft.standing.previous is None:
                raise MilterdError(f"there is no earlier model for {address or 'the site'} to go back to")
            return draft.roll_back()

        return self._change(address, roll_back)

    def refresh_site(self) -> tuple[bool, str | None]:
        """Refits the site if its lessons have changed. Returns whether it did, or why it held back."""

        def refresh(draft: SiteDraft) -> tuple[bool, str | None]:
            draft.ledger.trim(draft.bound)
            if not draft.is_stale():
                return False, None
            # Another method may well do worse, but it is what the administrator asked for.
            held = draft.refit(compare=not draft.has_old_recipe)
            if held:  # or these labels would block every later model
                draft.bar_labels_since(draft.standing.fit.at)
            return not held, held

        return self.attempt(self.site_draft, refresh)

    def purge_site(self) -> None:
        """Leaves no site model that rests on labels which users no longer share."""

        def purge(draft: SiteDraft) -> None:
            if draft.standing.fit.users and draft.is_stale() and draft.refit(compare=False):
                draft.drop_model()
            if draft.standing.previous and draft.standing.previous.users:
                draft.drop_previous()
            draft.touch()  # a fit that is under way has read the labels that are gone

        self.attempt(self.site_draft, purge)

    def owner_of(self, address: str | None) -> bytes:
        return SITE if address is None else key_of(mailbox_of(address, self.settings))

    def draft_of(self, transaction: Transaction, owner: bytes) -> Draft:
        return self.site_draft(transaction) if owner == SITE else self.mailbox_draft(transaction, owner)

    def site_draft(self, transaction: Transaction) -> SiteDraft:
        return SiteDraft(transaction, SITE, self.settings, time.time())

    def mailbox_draft(self, transaction: Transaction, owner: bytes) -> MailboxDraft:
        return MailboxDraft(transaction, owner, self.settings, time.time())

    def attempt(self, start: Callable[[Transaction], D], work: Callable[[D], T]) -> T:
        """Commits what `work` does to a draft, trying again until no other process has got ahead."""
        while True:
            with self.store.read() as transaction:
                check_scheme(transaction, self.scheme)
                draft = start(transaction)
                result, change = work(draft), draft.change()
            if change is None or commit(self.store, [change], self.scheme)[0]:
                return result

    def _change(self, address: str | None, work: Callable[[Draft], T]) -> T:
        owner = self.owner_of(address)
        return self.attempt(lambda transaction: self.draft_of(transaction, owner), work)


def _interleaved(ham: Sequence[Example], spam: Sequence[Example]) -> list[tuple[int, Evidence]]:
    """Evenly, so that neither class counts as older for having been named first."""
    spread = [
        ((rank + 1) / len(examples), example.content, evidence)
        for examples, evidence in ((ham, Evidence.TAUGHT_HAM), (spam, Evidence.TAUGHT_SPAM))
        for rank, example in enumerate(examples)
    ]
    return [(content, evidence) for _, content, evidence in sorted(spread)]


def _is_reversal(call: tuple[Group | None, Group]) -> bool:
    old, new = call
    labelled = old in (Group.WANTED, Group.CALLED_HAM, Group.CALLED_SPAM)
    return labelled and (old == Group.CALLED_SPAM) != (new == Group.CALLED_SPAM)


def _erase(draft: Draft) -> list[int]:
    draft.erase = True
    return [entry.evidence for _, entry in draft.ledger.lessons()]


def _forget(draft: Draft, keys: Sequence[int]) -> list[int]:
    forgotten = draft.ledger.forget(keys, draft.now)
    draft.ledger.trim(draft.bound)
    if forgotten:
        if draft.refit(compare=False):
            draft.drop_model()
        draft.drop_previous()
    return forgotten
