"""`personalize --all`: every mailbox on every core, then the mailboxes that are gone, then the site."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import msgpack

from milterd.core.addresses import mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.policy import policy_of
from milterd.core.settings import Settings
from milterd.learning.drafts import MailboxDraft
from milterd.learning.learner import Learner
from milterd.learning.parallel import cores, in_parallel
from milterd.nightly.scanning import DAY
from milterd.nightly.template import Home
from milterd.nightly.visit import Origin, Visit, read_scan, visit
from milterd.store.database import Store, Table
from milterd.store.state import Change, commit, write_meta
from milterd.store.summary import Night

MAILBOXES_A_JOB = 100
# A commit waits for the disk, so mailboxes share one. These bound its memory, and its hold on the lock.
MESSAGES_A_COMMIT, SECONDS_A_COMMIT = 5000, 5


class Ending(NamedTuple):
    dropped: int  # mailboxes that had been gone for long enough
    site_published: bool
    site_held: str | None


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


def begin_night(learner: Learner) -> None:
    """Personal models are of the site's method, so a change of method starts with the site."""
    if learner.attempt(learner.site_draft, lambda draft: draft.has_old_recipe):
        learner.refresh_site()


def visit_all(homes: Sequence[Home], settings: Settings) -> Iterator[Visit]:
    """The store must not be open in this process."""
    size = min(len(homes) // (4 * cores()) + 1, MAILBOXES_A_JOB)
    jobs = (homes[start : start + size] for start in range(0, len(homes), size))
    for visits in in_parallel(partial(_visit_some, settings), jobs):
        yield from visits


def visit_one(learner: Learner, home: Home) -> Visit:
    owner = learner.owner_of(home.address)
    return learner.attempt(partial(learner.mailbox_draft, owner=owner), partial(visit, home=home, eager=True))


def _visit_some(settings: Settings, homes: Sequence[Home]) -> list[Visit]:
    visits: list[Visit] = []
    with Store(settings.store) as store:
        learner, rest = Learner(store, settings), iter(homes)
        while batch := _next_batch(learner, rest):
            changes = [change for _, _, change in batch if change]
            committed = iter(commit(store, changes, learner.scheme))
            for home, result, change in batch:
                visits.append(result if change is None or next(committed) else _visit_again(learner, home))
    return visits


def _visit_again(learner: Learner, home: Home) -> Visit:
    """On top of what another process has done to the mailbox meanwhile."""
    while True:
        result, change = _prepare(learner, home)
        if change is None or commit(learner.store, [change], learner.scheme)[0]:
            return result


def _next_batch(learner: Learner, homes: Iterator[Home]) -> list[tuple[Home, Visit, Change | None]]:
    batch, messages, deadline = [], 0, time.monotonic() + SECONDS_A_COMMIT
    for home in homes:
        result, change = _prepare(learner, home)
        batch.append((home, result, change))
        messages += result.messages
        if messages > MESSAGES_A_COMMIT or time.monotonic() > deadline:
            break
    return batch


def _prepare(learner: Learner, home: Home) -> tuple[Visit, Change | None]:
    try:
        with learner.store.read() as transaction:
            draft = learner.mailbox_draft(transaction, learner.owner_of(home.address))
            return visit(draft, home, eager=False), draft.change()
    except MilterdError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{home.path}: {error.strerror}"
    except Exception as error:
        problem = f"internal error: {error!r}"
    return Visit(home.address, problems=(problem,), failed=True), None


def end_night(learner: Learner, homes: Sequence[Home]) -> Ending:
    present = {learner.owner_of(home.address) for home in homes}
    neighbourhoods = {os.fsencode(home.neighbourhood) for home in homes}
    with learner.store.read() as transaction:
        absent = [owner for owner in transaction.keys(Table.SCANS) if owner not in present]
    note = partial(_note_absence, neighbourhoods=neighbourhoods)
    dropped = sum(learner.attempt(partial(learner.mailbox_draft, owner=owner), note) for owner in absent)
    return Ending(dropped, *learner.refresh_site())


def record_night(store: Store, night: Night) -> None:
    store.write(lambda transaction: write_meta(transaction, "night", night))


def _note_absence(draft: MailboxDraft, neighbourhoods: set[bytes]) -> bool:
    """Erases a mailbox that has been gone for long enough. Days without its mount restart the count."""
    origin, folders = read_scan(draft.transaction, draft.owner)
    if origin is None:
        return False
    gone = origin.neighbourhood in neighbourhoods and _is_deleted(origin)
    since = (origin.missing_since or draft.now) if gone else None
    draft.records[Table.SCANS] = msgpack.packb((origin._replace(missing_since=since), folders))
    draft.erase = since is not None and draft.now - since >= draft.settings.mailboxes.gone_days * DAY
    return draft.erase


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
