"""One mailbox's turn: scan it, for the Learner to observe, and note where it was found."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgpack
from xxhash import xxh3_64_intdigest

from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.learning.learner import Learner
from milterd.learning.peers import Fingerprint
from milterd.learning.types import Learned, Observation
from milterd.mailboxes.source import Location
from milterd.nightly.scanning import FolderState, Scan
from milterd.store.state import unpack


class LastSeen(NamedTuple):
    """Where `personalize --all` last found a mailbox."""

    path: bytes
    listed_in: bytes  # see Location
    device: int
    missing_since: float | None = None


class ScanRecord(NamedTuple):
    """What Table.SCANS holds."""

    last_seen: LastSeen | None
    folders: Mapping[bytes, FolderState]


class MailboxResult(NamedTuple):
    address: str
    messages: int = 0  # that were read
    published: bool = False
    held: str | None = None
    problems: tuple[str, ...] = ()
    failed: bool = False  # nothing could be read
    elsewhere: bool = False  # another host has read it


class Scanned(NamedTuple):
    result: MailboxResult
    observation: Observation | None  # None if the scan failed


def unpack_scan(record: bytes | None) -> ScanRecord:
    seen, folders = (None, {}) if record is None else unpack(record)
    return ScanRecord(seen and LastSeen(*seen), {key: FolderState(*f) for key, f in folders.items()})


def scan_mailbox(learner: Learner, location: Location, must_hold_mail: bool) -> Scanned:
    owner = learner.owner_of(location.address)
    last_seen, folders = unpack_scan(earlier := learner.scan_of(owner))
    problems: list[str] = []
    with location.open(learner.settings, problems.append) as mailbox:
        scan = Scan(mailbox, folders, time.time())
        scan.run()
        if location.listed_in:
            device, _ = mailbox.identity()
            last_seen = LastSeen(os.fsencode(location.path), os.fsencode(location.listed_in), device)
    if must_hold_mail and not problems and not scan.found_folders():
        raise MilterdError(f"{location.path} holds no Maildir, and no mbox with mail in it")
    record = msgpack.packb(ScanRecord(last_seen, scan.folders))
    failed = bool(problems) and not scan.knows_mail()
    result = MailboxResult(location.address, len(scan.sightings), problems=tuple(problems), failed=failed)
    return Scanned(result, Observation(owner, scan.sightings, scan.examples, earlier, record))


def scan_or_fail(learner: Learner, location: Location) -> Scanned:
    """One mailbox's fault must not end the night."""
    try:
        return scan_mailbox(learner, location, must_hold_mail=False)
    except MilterdError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{location.path}: {error.strerror}"
    except Exception as error:
        problem = f"internal error: {error!r}"
    return Scanned(MailboxResult(location.address, problems=(problem,), failed=True), None)


def learn_from(learner: Learner, scans: Sequence[Scanned], eager: bool) -> Iterator[MailboxResult]:
    outcomes = iter(learner.observe([each.observation for each in scans if each.observation], eager))
    for result, observation in scans:
        learned = next(outcomes) if observation else Learned()
        if learned.problem:
            yield result._replace(problems=(learned.problem,), failed=True)
        else:
            yield result._replace(published=learned.published, held=learned.held)


def fingerprint_of(location: Location, settings: Settings) -> Fingerprint:
    """Lists the folders, but no messages."""
    try:
        with location.open(settings, lambda _: None) as mailbox:
            stamps = sorted(msgpack.packb(folder.stamp) for folder in mailbox.folders())
            return Fingerprint(mailbox.identity()[1], xxh3_64_intdigest(b"".join(stamps)))
    except (OSError, MilterdError):  # the scan will say why
        return Fingerprint()
