"""A learning host's side of the hub. After the hub's first failure it leaves it alone."""

import os
import socket
import time
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from xxhash import xxh3_64_digest

from milterd.hub import schema
from milterd.hub.connection import Hub, HubError, parse_url
from milterd.hub.following import take_page
from milterd.hub.merging import MalformedError, merge
from milterd.hub.progress import checked_progress, join
from milterd.hub.rules import send_rules, take_rules
from milterd.hub.sending import push
from milterd.hub.shares import fetch_shares
from milterd.learning.learner import Learner
from milterd.learning.peers import Claim, Fingerprint, Peers
from milterd.store.database import SITE, Table
from milterd.store.versions import Versions, read_versions

OWNERS_A_COMMIT = 50
NIGHT_SECONDS = 12 * 3600  # a visit to a mailbox that has not changed since counts for so long
SITE_WAIT_SECONDS = 600

TRY_LOCKS = "SELECT o FROM unnest(%b::bytea[], %b::bigint[]) AS t (o, n) WHERE pg_try_advisory_lock(n)"
PUT_VISIT = """
    INSERT INTO milterd_visits VALUES (%s, %s, %s, %s, %s) ON CONFLICT (owner)
    DO UPDATE SET (host, at, inode, stamp) = (excluded.host, excluded.at, excluded.inode, excluded.stamp)
"""

P = ParamSpec("P")
T = TypeVar("T")


def _if_up(
    method: Callable[Concatenate["Publisher", P], T],
) -> Callable[Concatenate["Publisher", P], T | None]:
    @wraps(method)
    def guarded(self: "Publisher", /, *arguments: P.args, **options: P.kwargs) -> T | None:
        try:
            return None if self._is_down else method(self, *arguments, **options)
        except HubError as error:
            self.problem, self._is_down = str(error), True
            return None

    return guarded


class Publisher(Peers):
    def __init__(self, url: str, learner: Learner, report: Callable[[str], None]) -> None:
        parse_url(url)
        join(learner.store)
        self._learner, self._store, self._report = learner, learner.store, report
        self._host = f"{socket.gethostname()}:{os.path.realpath(learner.store.path)!a}"
        self._fingerprints: dict[bytes, Fingerprint] = {}
        self._is_down = False
        self._connect(url)

    @_if_up
    def _connect(self, url: str) -> None:
        self._hub = Hub(url)
        schema.prepare(self._hub, self._learner.scheme)
        checked_progress(self._hub, self._store)

    def __exit__(self, *_: object) -> None:
        if hasattr(self, "_hub"):
            self._hub.close()

    @_if_up
    def catch_up(self) -> None:
        while take_page(self._hub, self._store, self._report):
            pass
        take_rules(self._hub, self._store)
        self.send()

    @_if_up
    def fetch(self, owners: Collection[bytes]) -> None:
        rows = self._hub.run("SELECT owner, lineage FROM milterd_states WHERE owner = ANY(%b)", list(owners))
        with self._store.read() as transaction:
            behind = [
                o for o, theirs in rows if not read_versions(transaction, o).includes(Versions.unpack(theirs))
            ]
        for owner in behind:
            self._merge(owner)
        if SITE in owners:
            fetch_shares(self._hub, self._learner)

    @_if_up
    def send(self, owners: Collection[bytes] | None = None) -> None:
        """The site goes last, so that a merge of it sees what the mailboxes now share."""
        if owners is None:
            send_rules(self._hub, self._store)
        refused: set[bytes] = set()
        while unsent := sorted(self._unsent(owners) - refused):
            batch = [owner for owner in unsent if owner != SITE] or unsent
            for start in range(0, len(batch), OWNERS_A_COMMIT):
                checked_progress(self._hub, self._store)
                rivals = push(self._hub, self._store, batch[start : start + OWNERS_A_COMMIT])
                refused.update(owner for owner in rivals if not self._merge(owner))

    def _unsent(self, owners: Collection[bytes] | None) -> set[bytes]:
        with self._store.read() as transaction:
            if owners is None:
                return set(transaction.keys(Table.UNSENT))
            return {owner for owner in owners if transaction.has(Table.UNSENT, owner)}

    def _merge(self, owner: bytes) -> bool:
        try:
            if owner == SITE:
                fetch_shares(self._hub, self._learner)
            if merge(self._hub, self._learner, owner) and owner != SITE:
                self.fetch([SITE])
                self._learner.purge_site()
        except MalformedError as error:
            self.problem = str(error)
            return False
        return True

    def claim(self, fingerprints: Mapping[bytes, Callable[[], Fingerprint]], since: float) -> Claim:
        return self._claim(fingerprints, since) or Claim(fingerprints)

    @_if_up
    def _claim(self, fingerprints: Mapping[bytes, Callable[[], Fingerprint]], since: float) -> Claim:
        """PostgreSQL frees a session's locks when it ends, so a dead host's mailboxes are free again."""
        self._fingerprints = {owner: fingerprints[owner]() for owner in self._try_locks(list(fingerprints))}
        busy = fingerprints.keys() - self._fingerprints.keys()
        visits = "SELECT owner, at, inode, stamp FROM milterd_visits WHERE owner = ANY(%b) AND host <> %s"
        for owner, at, inode, stamp in self._hub.run(visits, list(self._fingerprints), self._host):
            fingerprint = self._fingerprints[owner]
            unchanged = stamp == fingerprint.stamp and at > since - NIGHT_SECONDS
            if inode and inode == fingerprint.inode and (at > since or unchanged):
                del self._fingerprints[owner]
        return Claim(set(self._fingerprints), busy)

    def _try_locks(self, owners: list[bytes]) -> list[bytes]:
        numbers = [int.from_bytes(xxh3_64_digest(owner), signed=True) for owner in owners]
        return [owner for (owner,) in self._hub.run(TRY_LOCKS, owners, numbers)]

    @_if_up
    def visited(self, owners: Collection[bytes]) -> None:
        fingerprints = {
            owner: fingerprint if owner in owners else Fingerprint()
            for owner, fingerprint in sorted(self._fingerprints.items())
        }
        self._hub.run_for_each(
            PUT_VISIT, [(o, self._host, time.time(), *fingerprint) for o, fingerprint in fingerprints.items()]
        )

    @_if_up
    def wait_for_site(self) -> None:
        deadline = time.monotonic() + SITE_WAIT_SECONDS
        while not self._try_locks([SITE]) and time.monotonic() < deadline:
            time.sleep(0.2)

    def has_moved(self, owner: bytes) -> bool:
        visit = self._last_visit(owner)
        return visit is not None and visit[0] != self._host

    def unseen_since(self, owner: bytes, when: float) -> bool:
        visit = self._last_visit(owner)
        return visit is not None and visit[1] <= when

    @_if_up
    def _last_visit(self, owner: bytes) -> tuple[str, float]:
        """A hub that knows of none is new, and starts the count now."""
        first = "INSERT INTO milterd_visits VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
        self._hub.run(first, owner, self._host, time.time())
        return self._hub.run("SELECT host, at FROM milterd_visits WHERE owner = %s", owner)[0]
