"""One mailbox's turn: scan it, for the Learner to observe."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgpack
from xxhash import xxh3_64_intdigest

from milterd.core.errors import MilterdError
from milterd.learning.learner import Learner
from milterd.learning.peers import Look
from milterd.learning.types import Learned, Observation
from milterd.mailboxes.folders import Tree
from milterd.mailboxes.scanning import FolderState, Scan
from milterd.mailboxes.template import Home, open_home
from milterd.store.state import unpack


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


class Scanned(NamedTuple):
    visit: Visit
    observation: Observation | None  # None if the scan failed


def unpack_scan(record: bytes | None) -> ScanRecord:
    origin, folders = (None, {}) if record is None else unpack(record)
    return ScanRecord(origin and Origin(*origin), {key: FolderState(*f) for key, f in folders.items()})


def scan_mailbox(learner: Learner, home: Home, must_hold_mail: bool) -> Scanned:
    owner, settings = learner.owner_of(home.address), learner.settings
    old = unpack_scan(earlier := learner.scan_of(owner))
    problems: list[str] = []
    root = open_home(home)
    try:
        tree = Tree(root, home.path, settings.mailboxes.seconds_each, problems.append)
        scan = Scan(tree, old.folders, settings, time.time())
        scan.run()
        origin = Origin(os.fsencode(home.path), os.fsencode(home.neighbourhood), os.fstat(root).st_dev)
    finally:
        os.close(root)
    if must_hold_mail and not problems and not scan.found_folders():
        raise MilterdError(f"{home.path} holds no Maildir, and no mbox with mail in it")
    record = msgpack.packb((origin if home.neighbourhood else old.origin, scan.folders))
    failed = bool(problems) and not scan.knows_mail()
    visit = Visit(home.address, len(scan.sightings), problems=tuple(problems), failed=failed)
    return Scanned(visit, Observation(owner, scan.sightings, scan.examples, earlier, record))


def learn_from(learner: Learner, scans: Sequence[Scanned], eager: bool) -> Iterator[Visit]:
    results = iter(learner.observe([each.observation for each in scans if each.observation], eager))
    for visit, observation in scans:
        learned = next(results) if observation else Learned()
        if learned.problem:
            yield visit._replace(problems=(learned.problem,), failed=True)
        else:
            yield visit._replace(published=learned.published, held=learned.held)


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
