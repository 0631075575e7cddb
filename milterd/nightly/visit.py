"""One mailbox's turn: scan it, bring its ledger up to date, and refit its model if that is due."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import msgpack
from xxhash import xxh3_64_intdigest

from milterd.core.errors import MilterdError
from milterd.core.ledger import GROUP_OF, is_deliberate
from milterd.learning.drafts import MailboxDraft
from milterd.learning.peers import Look
from milterd.mailboxes.folders import Tree
from milterd.mailboxes.scanning import FolderState, Scan
from milterd.mailboxes.template import Home, open_home
from milterd.store.database import Table, Transaction
from milterd.store.state import unpack

REFIT_AT = 1 / 8  # of the ledger, in changes that are not deliberate: a fit's cost then follows the new mail


class Origin(NamedTuple):
    """Where `personalize --all` last found a mailbox."""

    path: bytes
    neighbourhood: bytes
    device: int
    missing_since: float | None = None


class ScanRecord(NamedTuple):
    origin: Origin | None
    folders: Mapping[bytes, FolderState]


class Visit(NamedTuple):
    address: str
    messages: int = 0  # that were read
    published: bool = False
    held: str | None = None
    problems: tuple[str, ...] = ()
    failed: bool = False  # nothing could be read
    elsewhere: bool = False  # another host has made the visit


def read_scan(transaction: Transaction, owner: bytes) -> ScanRecord:
    record = transaction.get(Table.SCANS, owner)
    origin, folders = (None, {}) if record is None else unpack(record)
    return ScanRecord(origin and Origin(*origin), {key: FolderState(*f) for key, f in folders.items()})


def visit(draft: MailboxDraft, home: Home, eager: bool) -> Visit:
    """With `eager`, any change to the mailbox or to the site model is reason for a refit."""
    old = read_scan(draft.transaction, draft.owner)
    problems: list[str] = []
    root = open_home(home)
    try:
        tree = Tree(root, home.path, draft.settings.mailboxes.seconds_each, problems.append)
        scan = Scan(tree, old.folders, draft.settings, draft.now)
        scan.run()
        origin = Origin(os.fsencode(home.path), os.fsencode(home.neighbourhood), os.fstat(root).st_dev)
    finally:
        os.close(root)
    if eager and not problems and not scan.found_folders():
        raise MilterdError(f"{home.path} holds no Maildir, and no mbox with mail in it")
    draft.records[Table.SCANS] = msgpack.packb((origin if home.neighbourhood else old.origin, scan.folders))
    held = _learn(draft, scan, eager, first_scan=not old.folders)
    failed = bool(problems) and not scan.knows_mail()
    return Visit(home.address, len(scan.sightings), draft.published, held, tuple(problems), failed)


def look_at(home: Home, seconds: float) -> Look:
    """Lists the folders, but no messages."""
    try:
        root = open_home(home)
        try:
            stamps = sorted(
                folder.stamp for folder in Tree(root, home.path, seconds, lambda _: None).folders()
            )
            return Look(os.fstat(root).st_ino, xxh3_64_intdigest(msgpack.packb(stamps)))
        finally:
            os.close(root)
    except (OSError, MilterdError):  # the visit will say why
        return Look()


def _learn(draft: MailboxDraft, scan: Scan, eager: bool, first_scan: bool) -> str | None:
    news: list[int] = []
    if scan.sightings:
        draft.terms = scan.terms
        news = draft.ledger.observe(scan.sightings, draft.now)
        draft.ledger.trim(draft.bound)
        draft.standing = draft.standing._replace(waiting=draft.standing.waiting + len(news))
    acts = [GROUP_OF[evidence] for evidence in news if is_deliberate(evidence)]
    if not first_scan:  # years of filing are not today's error rate
        draft.count_corrections(acts)
    fit, waiting = draft.standing.fit, draft.standing.waiting
    if eager:
        due = bool(waiting or (fit.recipe and fit.basis != draft.basis))
    else:
        due = bool(acts or (waiting and waiting >= REFIT_AT * sum(fit.counts)))
    return draft.refit(compare=not acts) if due or draft.has_old_recipe else None
