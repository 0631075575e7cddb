"""`personalize`: one mailbox, or the whole night: every mailbox, then those that are gone, then the site."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from math import inf
from typing import NamedTuple, TypeAlias

from milterd.core.settings import Settings
from milterd.learning.learner import Learner
from milterd.learning.parallel import cores, in_parallel
from milterd.learning.peers import Fingerprint, Peers
from milterd.mailboxes.finding import all_locations, check_server, to_learn_from
from milterd.mailboxes.source import Location, Report
from milterd.nightly.departures import long_gone
from milterd.nightly.mailbox import (
    MailboxResult,
    Scanned,
    fingerprint_of,
    learn_from,
    scan_mailbox,
    scan_or_fail,
)
from milterd.store.database import SITE, Store
from milterd.store.faults import open_store
from milterd.store.files import is_being_read
from milterd.store.state import write_meta
from milterd.store.summary import Night

MAILBOXES_A_JOB = 100
# A commit waits for the disk, so mailboxes share one. These bound its memory, and its hold on the lock.
MESSAGES_A_COMMIT, SECONDS_A_COMMIT = 5000, 5
BUSY_SECONDS = 900  # then a host that holds a mailbox counts as stuck

Connect: TypeAlias = Callable[[Learner], Peers]
# Opens the store and catches up with the hub. At its end it publishes what has changed,
# and if told so, it first refits all the models that an upgrade has left.
Session: TypeAlias = Callable[[bool], AbstractContextManager[tuple[Learner, Peers]]]


class Totals(NamedTuple):
    night: Night  # as it is recorded
    published: int
    elsewhere: int  # mailboxes that other hosts have read
    dropped: int  # mailboxes that had been gone for long enough
    site_published: bool
    site_held: str | None
    hub_problem: str | None


class NightRun:
    """Call `begin`, go through `learn_mailboxes`, and call `end`. The store is closed between the steps."""

    def __init__(self, settings: Settings, session: Session, connect: Connect, warn: Report) -> None:
        self._settings, self._session, self._connect, self._warn = settings, session, connect, warn
        self._started = time.monotonic()
        self._found: list[Location] = []
        self._wanted: list[Location] = []
        self._unlisted = 0  # directories in which mailboxes may have been missed
        self._results: list[MailboxResult] = []

    def begin(self, template: str | None) -> int:
        """Returns how many mailboxes there are to learn from."""
        self._found = all_locations(self._settings, self._note_unlisted, template)
        self._wanted = to_learn_from(self._found, self._settings, self._warn)
        check_server(self._wanted, self._settings)
        with self._session(False) as (learner, peers):
            # Personal models are of the site's method, so a change of method starts with the site.
            peers.fetch([SITE])
            learner.refit_if_due(learner.with_old_recipe([SITE]))
        if peers.problem:
            self._connect = _alone
        return len(self._wanted)

    def learn_mailboxes(self) -> Iterator[MailboxResult]:
        """It comes back to the mailboxes that another host is at work on, in case that host dies."""
        began, deadline, processes = time.time(), inf, processes_for(self._settings.store)
        waiting = self._wanted
        while waiting:
            size = min(len(waiting) // (4 * processes) + 1, MAILBOXES_A_JOB)
            jobs = [waiting[start : start + size] for start in range(0, len(waiting), size)]
            work = partial(_learn_some, self._settings, self._connect, began, time.monotonic() < deadline)
            waiting = []
            for results, busy in in_parallel(work, jobs, processes):
                self._results += (result._replace(problems=()) for result in results)
                yield from results
                waiting += busy
            if waiting:
                deadline = min(deadline, time.monotonic() + BUSY_SECONDS)
                time.sleep(1)

    def end(self) -> Totals:
        with self._session(True) as (learner, peers):
            learner.erase(gone := long_gone(learner, peers, self._found))
            peers.send()
            peers.wait_for_site()
            peers.fetch([SITE])
            [site] = learner.refit_if_due([SITE])
            outdated = learner.with_old_recipe(sorted({learner.owner_of(x.address) for x in self._found}))
        self._refit(outdated)
        results = self._results
        night = Night(
            finished=time.time(),
            seconds=time.monotonic() - self._started,
            failures=self._unlisted + sum(result.failed for result in results),
            mailboxes=len(self._wanted),
            messages=sum(result.messages for result in results),
            held_back=bool(site.held) + sum(result.held is not None for result in results),
        )
        with open_store(self._settings.store) as store:
            store.write(lambda transaction: write_meta(transaction, "night", night))
        published, elsewhere = sum(x.published for x in results), sum(x.elsewhere for x in results)
        return Totals(night, published, elsewhere, len(gone), site.published, site.held, peers.problem)

    def _refit(self, owners: Sequence[bytes]) -> None:
        """For the mailboxes whose models were fitted before the site left the starter model behind."""
        jobs = [owners[start : start + MAILBOXES_A_JOB] for start in range(0, len(owners), MAILBOXES_A_JOB)]
        work = partial(_refit_some, self._settings, self._connect)
        list(in_parallel(work, jobs, processes_for(self._settings.store)))

    def _note_unlisted(self, problem: str) -> None:
        self._unlisted += 1
        self._warn(problem)


def learn_one(learner: Learner, peers: Peers, location: Location) -> MailboxResult:
    owner = learner.owner_of(location.address)
    peers.claim({owner: Fingerprint}, time.time())  # only to tell other hosts that the mailbox is here
    peers.fetch([owner])
    [result] = learn_from(learner, [scan_mailbox(learner, location, must_hold_mail=True)], eager=True)
    peers.visited([])
    return result


def processes_for(store: str) -> int:
    """A daemon keeps half the cores. Niceness would not do: the kernel is fair to each session first."""
    return max(cores() // 2, 1) if is_being_read(store) else cores()


def _alone(_: Learner) -> Peers:
    """Spares each batch of mailboxes the wait for a hub that is down."""
    return Peers()


def _learn_some(
    settings: Settings, connect: Connect, began: float, patient: bool, locations: Sequence[Location]
) -> tuple[list[MailboxResult], list[Location]]:
    """Also returns the mailboxes that are busy."""
    with Store(settings.store) as store, connect(learner := Learner(store, settings)) as peers:
        left = {learner.owner_of(location.address): location for location in locations}
        claim = peers.claim({owner: partial(fingerprint_of, left[owner], settings) for owner in left}, began)
        mine = [owner for owner in left if owner in claim.mine or (owner in claim.busy and not patient)]
        peers.fetch(mine)
        results = list(_learn_each(learner, peers, (left.pop(owner) for owner in mine)))
        peers.visited([owner for owner, result in zip(mine, results, strict=True) if not result.problems])
    results += (
        MailboxResult(left[owner].address, elsewhere=True) for owner in left if owner not in claim.busy
    )
    return results, [left[owner] for owner in left if owner in claim.busy]


def _learn_each(learner: Learner, peers: Peers, locations: Iterator[Location]) -> Iterator[MailboxResult]:
    while batch := _next_batch(learner, locations):
        yield from learn_from(learner, batch, eager=False)
        peers.send([each.observation.owner for each in batch if each.observation])


def _next_batch(learner: Learner, locations: Iterator[Location]) -> list[Scanned]:
    batch, messages, deadline = [], 0, time.monotonic() + SECONDS_A_COMMIT
    for location in locations:
        batch.append(scan_or_fail(learner, location))
        messages += batch[-1].result.messages
        if messages > MESSAGES_A_COMMIT or time.monotonic() > deadline:
            break
    return batch


def _refit_some(settings: Settings, connect: Connect, owners: Sequence[bytes]) -> None:
    with Store(settings.store) as store, connect(learner := Learner(store, settings)) as peers:
        peers.fetch(owners)
        learner.refit_if_due(owners)
        peers.send(owners)
