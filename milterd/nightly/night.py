"""`personalize --all`: every mailbox, then the mailboxes that are gone, then the site."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import inf
from typing import NamedTuple, TypeAlias

import msgpack

from milterd.core.addresses import mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.policy import policy_of
from milterd.core.settings import Settings
from milterd.learning.learner import Learner
from milterd.learning.parallel import cores, in_parallel
from milterd.learning.peers import Look, Peers
from milterd.mailboxes.scanning import DAY
from milterd.mailboxes.template import Home
from milterd.nightly.visit import Origin, Scanned, Visit, learn_from, look_at, scan_mailbox, unpack_scan
from milterd.store.database import SITE, Store, Table
from milterd.store.files import is_being_read
from milterd.store.state import write_meta
from milterd.store.summary import Night

MAILBOXES_A_JOB = 100
# A commit waits for the disk, so mailboxes share one. These bound its memory, and its hold on the lock.
MESSAGES_A_COMMIT, SECONDS_A_COMMIT = 5000, 5
BUSY_SECONDS = 900  # then a host that holds a mailbox counts as stuck

Connect: TypeAlias = Callable[[Learner], Peers]


class Ending(NamedTuple):
    dropped: int  # mailboxes that had been gone for long enough
    site_published: bool
    site_held: str | None
    outdated: list[bytes]  # mailboxes that the new site model makes due for a refit


def wanted_homes(homes: Sequence[Home], settings: Settings, warn: Callable[[str], None]) -> list[Home]:
    """One for each mailbox whose user has not opted out."""
    chosen: dict[str, Home] = {}
    named = [(mailbox_of(home.address, settings), home) for home in homes]
    for mailbox, home in sorted(named, key=lambda pair: pair[0] != pair[1].address):
        if policy_of(mailbox, settings).enabled and chosen.setdefault(mailbox, home) is not home:
            warn(f"{home.path}: left out, since {chosen[mailbox].path} is the mailbox of {mailbox} too")
    if bare := next((mailbox for mailbox in chosen if "@" not in mailbox), None):
        warn(
            f"'{bare}' has no domain, so mail to {bare}@... will miss its model: set addresses.default_domain"
        )
    return list(chosen.values())


def begin_night(learner: Learner, peers: Peers) -> None:
    """Personal models are of the site's method, so a change of method starts with the site."""
    peers.fetch([SITE])
    learner.refit_if_due(learner.with_old_recipe([SITE]))


def processes_for(store: str) -> int:
    """A daemon keeps half the cores. Niceness would not do: the kernel is fair to each session first."""
    return max(cores() // 2, 1) if is_being_read(store) else cores()


def visit_all(homes: Sequence[Home], settings: Settings, connect: Connect) -> Iterator[Visit]:
    """The store must not be open in this process.

    It comes back to the mailboxes that another host is at work on, in case that host dies.
    """
    began, deadline, processes = time.time(), inf, processes_for(settings.store)
    while homes:
        size = min(len(homes) // (4 * processes) + 1, MAILBOXES_A_JOB)
        jobs = [homes[start : start + size] for start in range(0, len(homes), size)]
        patient, homes = time.monotonic() < deadline, []
        for visits, busy in in_parallel(
            partial(_visit_some, settings, connect, began, patient), jobs, processes
        ):
            yield from visits
            homes += busy
        if homes:
            deadline = min(deadline, time.monotonic() + BUSY_SECONDS)
            time.sleep(1)


def visit_one(learner: Learner, peers: Peers, home: Home) -> Visit:
    owner = learner.owner_of(home.address)
    peers.claim({owner: Look}, time.time())  # only to tell other hosts that the mailbox is here
    peers.fetch([owner])
    [result] = learn_from(learner, [scan_mailbox(learner, home, must_hold_mail=True)], eager=True)
    peers.visited([])
    return result


def _visit_some(
    settings: Settings, connect: Connect, began: float, patient: bool, homes: Sequence[Home]
) -> tuple[list[Visit], list[Home]]:
    """Also returns the mailboxes that are busy."""
    with Store(settings.store) as store, connect(learner := Learner(store, settings)) as peers:
        by_owner = {learner.owner_of(home.address): home for home in homes}
        seconds = settings.mailboxes.seconds_each
        claim = peers.claim({o: partial(look_at, home, seconds) for o, home in by_owner.items()}, began)
        mine = [o for o in by_owner if o in claim.mine or (o in claim.busy and not patient)]
        peers.fetch(mine)
        visits = list(_visit_each(learner, peers, (by_owner.pop(owner) for owner in mine)))
        peers.visited([owner for owner, result in zip(mine, visits, strict=True) if not result.problems])
    visits += (Visit(home.address, elsewhere=True) for o, home in by_owner.items() if o not in claim.busy)
    return visits, [home for owner, home in by_owner.items() if owner in claim.busy]


def _visit_each(learner: Learner, peers: Peers, homes: Iterator[Home]) -> Iterator[Visit]:
    while batch := _next_batch(learner, homes):
        yield from learn_from(learner, batch, eager=False)
        peers.send([each.observation.owner for each in batch if each.observation])


def _next_batch(learner: Learner, homes: Iterator[Home]) -> list[Scanned]:
    batch, messages, deadline = [], 0, time.monotonic() + SECONDS_A_COMMIT
    for home in homes:
        batch.append(_scan(learner, home))
        messages += batch[-1].visit.messages
        if messages > MESSAGES_A_COMMIT or time.monotonic() > deadline:
            break
    return batch


def _scan(learner: Learner, home: Home) -> Scanned:
    try:
        return scan_mailbox(learner, home, must_hold_mail=False)
    except MilterdError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{home.path}: {error.strerror}"
    except Exception as error:
        problem = f"internal error: {error!r}"
    return Scanned(Visit(home.address, problems=(problem,), failed=True), None)


def end_night(learner: Learner, peers: Peers, homes: Sequence[Home]) -> Ending:
    present = {learner.owner_of(home.address) for home in homes}
    neighbourhoods = {os.fsencode(home.neighbourhood) for home in homes}
    with learner.store.read() as transaction:
        absent = [owner for owner in transaction.keys(Table.SCANS) if owner not in present]
    gone = [owner for owner in absent if _note_absence(learner, owner, peers, neighbourhoods)]
    learner.erase(gone)
    peers.send()
    peers.wait_for_site()
    peers.fetch([SITE])
    [site] = learner.refit_if_due([SITE])
    return Ending(len(gone), site.published, site.held, learner.with_old_recipe(sorted(present)))


def refit_all(owners: Sequence[bytes], settings: Settings, connect: Connect) -> None:
    """For the mailboxes whose models were fitted before the site left the starter model behind."""
    jobs = [owners[start : start + MAILBOXES_A_JOB] for start in range(0, len(owners), MAILBOXES_A_JOB)]
    list(in_parallel(partial(_refit_some, settings, connect), jobs, processes_for(settings.store)))


def _refit_some(settings: Settings, connect: Connect, owners: Sequence[bytes]) -> None:
    with Store(settings.store) as store, connect(learner := Learner(store, settings)) as peers:
        peers.fetch(owners)
        learner.refit_if_due(owners)
        peers.send(owners)


def record_night(store: Store, night: Night) -> None:
    store.write(lambda transaction: write_meta(transaction, "night", night))


def _note_absence(learner: Learner, owner: bytes, peers: Peers, neighbourhoods: set[bytes]) -> bool:
    """Whether the mailbox has been gone for long enough. Days without its mount restart the count."""
    origin, folders = unpack_scan(learner.scan_of(owner))
    if origin is None:
        return False
    gone, now = origin.neighbourhood in neighbourhoods and _is_deleted(origin), time.time()
    if gone and peers.has_moved(owner):
        learner.note_scan(owner, None)
        return False
    since = (origin.missing_since or now) if gone else None
    learner.note_scan(owner, msgpack.packb((origin._replace(missing_since=since), folders)))
    long_ago = now - learner.settings.mailboxes.gone_days * DAY
    return since is not None and since <= long_ago and peers.unseen_since(owner, long_ago)


def _is_deleted(origin: Origin) -> bool:
    """Whether the path has gone from a file system that is still there."""
    path = origin.path
    while True:
        try:
            return os.stat(path).st_dev == origin.device and path != origin.path
        except FileNotFoundError:
            path = os.path.dirname(path)
        except OSError:
            return False
