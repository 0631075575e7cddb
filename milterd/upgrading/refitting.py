"""Refits outdated models from their ledgers, the site's first, since the others rest on it.

An owner leaves the list in the commit that stores its new model, so the work can stop anywhere,
and any number of processes can share it. With a hub, ledgers come from there and models go there.
An owner whose ledger is out of reach stays listed.
"""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import inf

from milterd.core.errors import MilterdError
from milterd.learning.learner import Learner
from milterd.learning.peers import Peers
from milterd.store.database import SITE, Table, Transaction
from milterd.store.files import DamagedError
from milterd.store.state import leave_to_hub, name_of

OWNERS_A_COMMIT = 5  # few, since a message may be waiting for the next one


class Refitter:
    def __init__(self, learner: Learner, peers: Peers, report: Callable[[str], None]) -> None:
        self._learner, self._store, self._peers, self._report = learner, learner.store, peers, report

    def refit(self, owners: Sequence[bytes]) -> bool:
        """Those that are outdated. Returns False if the site's model has to stay so."""
        self._refit([SITE])
        if self._among([SITE], Table.OUTDATED):
            return False
        self._refit(owners)
        return True

    def refit_all(self, seconds: float = inf) -> None:
        deadline = time.monotonic() + seconds
        for owners in self.batches():
            if not self.refit(owners) or time.monotonic() > deadline:
                return

    def batches(self) -> Iterator[list[bytes]]:
        """This host's own mailboxes first. Each host takes another order, so that few are fitted twice."""
        with self._store.read() as transaction:
            owners = list(transaction.keys(Table.OUTDATED))
            random.shuffle(owners)
            owners.sort(key=partial(transaction.has, Table.STATUSES), reverse=True)
        return (owners[start : start + OWNERS_A_COMMIT] for start in range(0, len(owners), OWNERS_A_COMMIT))

    def _refit(self, owners: Sequence[bytes]) -> None:
        if not (owners := self._among(owners, Table.OUTDATED)):
            return
        borrowed = list({*owners} - {SITE, *self._among(owners, Table.STATUSES)})
        self._peers.fetch(owners)
        self._fit(self._among(self._among(owners, Table.OUTDATED), Table.STATUSES))
        if not self._learner.settings.hub:  # the store has left one, and these ledgers will never come
            self._give_up(owners)
        self._peers.send(owners)
        if borrowed := self._among(borrowed, Table.STATUSES):
            self._store.write(partial(_give_back, borrowed))

    def _fit(self, owners: Sequence[bytes]) -> None:
        """A fault in one owner's records costs only that owner its model."""
        try:
            for owner, learned in zip(owners, self._learner.refit(owners), strict=True):
                if learned.held:
                    self._report(f"the new model of {name_of(owner)} is held back: {learned.held}")
        except Exception as error:
            if isinstance(error, MilterdError) and not isinstance(error, DamagedError):
                raise  # such as a full disk, which passes
            if len(owners) > 1:
                for owner in owners:
                    self._fit([owner])
                return
            cause = error if isinstance(error, MilterdError) else repr(error)
            self._report(f"cannot refit the model of {name_of(owners[0])}: {cause}")
        self._give_up(owners)

    def _give_up(self, owners: Sequence[bytes]) -> None:
        """On those that are still listed."""
        if left := self._among(owners, Table.OUTDATED):
            self._store.write(lambda transaction: [transaction.delete(Table.OUTDATED, x) for x in left])

    def _among(self, owners: Sequence[bytes], table: Table) -> list[bytes]:
        with self._store.read() as transaction:
            return [owner for owner in dict.fromkeys(owners) if transaction.has(table, owner)]


def _give_back(owners: Sequence[bytes], transaction: Transaction) -> None:
    """Or the first host to be upgraded would come to hold the ledgers of the whole site."""
    for owner in owners:
        leave_to_hub(transaction, owner)
