"""Finds what has happened in a mailbox since its last scan, reading only the messages concerned."""

import os
from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

import msgpack
from xxhash import xxh3_64_intdigest

from milterd.core.evidence import Evidence
from milterd.core.identity import is_from_format_1
from milterd.core.ledger import GROUP_OF, Group
from milterd.core.sightings import Place, Sighting, flag_in, strength_of
from milterd.core.text.terms import MESSAGES_AT_ONCE
from milterd.learning.examples import Example, example_from, read_stored
from milterd.mailboxes.disk import Mbox
from milterd.mailboxes.marks import delivery_of, head_of
from milterd.mailboxes.meaning import DAY, is_no_rescue, meaning_of
from milterd.mailboxes.roles import Role
from milterd.mailboxes.source import Folder, InterruptError, Listed, Mailbox
from milterd.scoring.reading import Reading
from milterd.store.state import unpack

STAMP_SEED = 2  # the store format, so that every folder is listed once after an upgrade
LARGE_MESSAGE = 1 << 20  # ends its batch


class FolderState(NamedTuple):
    stamp: int = 0  # 0 if the next scan must list it
    due: float = inf  # when a message in it becomes long kept
    files: bytes = msgpack.packb({})  # a File by the hash of each name, unpacked only when needed


class File(NamedTuple):
    unique: int  # a hash of the name without its flags
    place: int
    evidence: int  # by folder, flags and age
    due: float | None
    content: int  # 0 if it was too old to be read


def _says_no_more(file: File, before: File) -> bool:
    """A message that was read by a release with other terms is read again."""
    is_outdated = before.content and is_from_format_1(before.content)
    is_weaker = strength_of(file.evidence) <= strength_of(before.evidence)
    return not is_outdated and before.place == file.place and is_weaker


class Candidate(NamedTuple):
    arrived: float
    placed: float
    listing: "Listing"
    name: bytes
    file: File
    newly_placed: bool


class Listing:
    """A folder that may have changed. What is not entered in `files` is tried again by the next scan."""

    def __init__(self, folder: Folder, stamp: int, old: FolderState) -> None:
        self.folder, self.stamp = folder, stamp
        self.files: dict[int, File] = unpack(old.files)  # as plain tuples, until they are looked at
        self.unread = 0
        self.replaced: dict[int, File] = {}  # by unique name: the files that have gone or changed

    def candidates(self, now: float, kept_seconds: float) -> Iterator[Candidate]:
        listed = self.folder.names()
        names = dict(zip(map(xxh3_64_intdigest, listed), listed, strict=True))
        stale = self.files.keys() - names.keys()
        stale.update(key for key, file in self.files.items() if file[3] is not None and file[3] <= now)
        stale.update(key for key, file in self.files.items() if file[4] and is_from_format_1(file[4]))
        self.replaced = known = {file.unique: file for file in (File._make(self.files[key]) for key in stale)}
        changed = [names[key] for key in (names.keys() - self.files.keys()) | (stale & names.keys())]
        messages = list(self.folder.describe(changed))
        for key in stale:
            del self.files[key]
        for message in messages:
            file = self._file(message, message.arrived + kept_seconds, now)
            before = known.get(file.unique)
            if before and _says_no_more(file, before):
                self.enter(message.name, file._replace(evidence=before.evidence, content=before.content))
            else:
                yield Candidate(
                    min(message.arrived, now), message.placed, self, message.name, file, not before
                )

    def _file(self, message: Listed, long_kept_at: float, now: float) -> File:
        place, evidence = meaning_of(self.folder.role, message.flags, long_kept_at <= now)
        due = long_kept_at if evidence == Evidence.READ else None
        return File(xxh3_64_intdigest(message.unique), place, evidence, due, 0)

    def enter(self, name: bytes, file: File) -> None:
        self.files[xxh3_64_intdigest(name)] = file

    def state(self) -> FolderState:
        due = min((file[3] for file in self.files.values() if file[3] is not None), default=inf)
        return FolderState(0 if self.unread else self.stamp, due, msgpack.packb(self.files))


class Scan:
    def __init__(self, mailbox: Mailbox, old: Mapping[bytes, FolderState], now: float) -> None:
        self.mailbox, self.old, self.settings, self.now = mailbox, old, mailbox.settings, now
        self.folders: dict[bytes, FolderState] = {}
        self.sightings: list[Sighting] = []
        self.examples: list[Example] = []
        self._known_as: dict[int, int] = {}  # identities, by the unique names of files that have gone
        self._listings: dict[bytes, Listing] = {}
        self._junk: list[bytes] = []
        self._has_folders = False

    def run(self) -> None:
        """Running out of time is an error only before there is anything to show for it."""
        candidates = self._candidates()
        try:
            self._read(self._newest(candidates))
        except InterruptError as error:
            self.mailbox.report(f"{error}; the next run goes on from there")
        self.folders |= {key: listing.state() for key, listing in self._listings.items()}
        self._discount_copies()
        self.sightings.sort()  # or the model would depend on how the source names its messages

    def found_folders(self) -> bool:
        """Any file might be an mbox, so one counts only if it holds mail."""
        return self._has_folders or self.knows_mail()

    def knows_mail(self) -> bool:
        """Whether any message has been read, by this scan or an earlier one."""
        return any(file[-1] for folder in self.folders.values() for file in unpack(folder.files).values())

    def _candidates(self) -> list[Candidate]:
        """Junk is listed last, so that a message rescued during the scan is not found in both places."""
        folders = list(self.mailbox.folders())
        self._has_folders = any(not isinstance(folder, Mbox) for folder in folders)
        candidates: list[Candidate] = []
        for folder in sorted(folders, key=lambda folder: folder.role == Role.JUNK):
            # With another role it is read afresh. OTHER and WANTED were one role in store format 1.
            key = b"%d/%b" % (max(folder.role, Role.WANTED), os.fsencode("/".join(folder.path)))
            old = self.folders[key] = self.old.get(key, FolderState())
            if folder.role == Role.JUNK:
                self._junk.append(key)
            stamp = xxh3_64_intdigest(msgpack.packb(folder.stamp), STAMP_SEED)
            if folder.role != Role.DRAFTS and (stamp != old.stamp or old.due <= self.now):
                listing = Listing(folder, stamp if folder.is_settled(self.now) else 0, old)
                with self.mailbox.trying(folder.path):
                    candidates += listing.candidates(self.now, self.settings.mailboxes.kept_days * DAY)
                    self._listings[key] = listing
                    self._known_as |= {unique: file.content for unique, file in listing.replaced.items()}
        for key in self.old.keys() - self.folders.keys():  # renamed, or with another role
            self._known_as |= {file[0]: file[-1] for file in unpack(self.old[key].files).values()}
        return candidates

    def _newest(self, candidates: list[Candidate]) -> list[Candidate]:
        """Of each kind as many as the ledger could hold, newest first. The others are passed over."""
        groups: dict[Group, list[Candidate]] = {}
        for each in candidates:
            groups.setdefault(GROUP_OF[each.file.evidence], []).append(each)
        limit, newest = self.settings.learning.ledger_messages, []
        for group in groups.values():
            group.sort(key=lambda each: (each.arrived, each.name), reverse=True)
            newest += group[:limit]
            for each in group[limit:]:
                each.listing.enter(each.name, each.file)
        return newest

    def _read(self, candidates: list[Candidate]) -> None:
        wanted: dict[Listing, dict[bytes, Candidate]] = {}
        for each in candidates:
            wanted.setdefault(each.listing, {})[each.name] = each
            each.listing.unread += 1
        waiting: list[tuple[Candidate, bytes]] = []
        try:
            for listing, by_name in wanted.items():
                with self.mailbox.trying(listing.folder.path):
                    for name, raw in listing.folder.read(by_name):
                        waiting.append((by_name[name], raw))
                        if len(waiting) == MESSAGES_AT_ONCE or len(raw) > LARGE_MESSAGE:
                            self._take(waiting)
                            waiting.clear()
        finally:
            self._take(waiting)

    def _take(self, batch: Sequence[tuple[Candidate, bytes]]) -> None:
        """One message must not cost a mailbox its model, night after night."""
        mail = [(found, raw) for found, raw in batch if raw and not raw.isspace()]
        try:
            readings = read_stored([raw for _, raw in mail], self.settings)
            examples = list(map(example_from, readings))
            sightings = {
                found: self._sighting(found, example.content, reading)
                for (found, _), example, reading in zip(mail, examples, readings, strict=True)
            }
        except Exception as error:
            if len(batch) > 1:
                for each in batch:
                    self._take([each])
                return
            found, examples, sightings = batch[0][0], [], {}
            shown = self.mailbox.shown((*found.listing.folder.path, os.fsdecode(found.name)))
            self.mailbox.report(f"{shown}: skipped after an internal error: {error!r}")
        self.examples += examples
        self.sightings += sightings.values()
        for found, _ in batch:
            content = sightings[found].content if found in sightings else 0
            found.listing.enter(found.name, File(*found.file[:-1], content))
            found.listing.unread -= 1

    def _sighting(self, found: Candidate, content: int, reading: Reading) -> Sighting:
        return Sighting(
            content,
            delivery_of(head_of(reading.delivery.content)),
            Place(found.file.place),
            Evidence(found.file.evidence),
            found.arrived,
            found.placed,
            found.newly_placed,
            flag_in(reading.message.fields, self.settings.header_prefix),
            self._known_as.get(found.file.unique, 0),
            may_be_trash=is_no_rescue(found.listing.folder.role),
        )

    def _discount_copies(self) -> None:
        """A message that still lies in Junk has not been rescued from it."""
        if self.sightings:
            files = (file for key in self._junk for file in unpack(self.folders[key].files).values())
            in_junk = {content for _, place, _, _, content in files if place == Place.JUNK}
            self.sightings = [
                seen._replace(newly_placed=False)
                if seen.place == Place.KEPT and seen.content in in_junk
                else seen
                for seen in self.sightings
            ]
