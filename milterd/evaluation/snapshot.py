"""Takes a snapshot of a mailbox: each message, when it came, and where it lies now.

A replay takes a while, and meanwhile people move their mail. So the messages are copied to a spool
file, which the caller provides. The mailbox is only read, in the same guarded way as by the night.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, NamedTuple

from milterd.core.evidence import WANTED, Evidence
from milterd.core.ledger import GROUP_OF, Group
from milterd.core.settings import Settings
from milterd.core.sightings import Place
from milterd.mailboxes.meaning import DAY, meaning_of
from milterd.mailboxes.roles import Role
from milterd.mailboxes.source import Flags, Folder, Location, Mailbox, Report


class Stored(NamedTuple):
    arrived: float
    address: str
    source: str
    role: Role
    flags: Flags
    offset: int = 0  # in the spool
    size: int = 0

    @property
    def day(self) -> int:
        return int(self.arrived // DAY)

    def meaning(self, is_long_kept: bool = False) -> tuple[Place, Evidence]:
        return meaning_of(self.role, self.flags, is_long_kept)

    @property
    def is_received(self) -> bool:
        return self.role != Role.SENT

    @property
    def is_spam(self) -> bool | None:
        """None for mail that is unread or deleted, which happens to ham and spam alike."""
        place, evidence = self.meaning()
        return True if place == Place.JUNK else False if evidence in WANTED else None

    def read(self, spool: IO[bytes]) -> bytes:
        spool.seek(self.offset)
        return spool.read(self.size)


class _Listed(NamedTuple):
    stored: Stored
    folder: Folder
    name: bytes


def snapshot(
    location: Location, days: int, settings: Settings, spool: IO[bytes], report: Report
) -> list[Stored]:
    """The mail of the last `days`, and as much older mail as a first night would read."""
    patient = settings._replace(mailboxes=settings.mailboxes._replace(seconds_each=DAY))
    with location.open(patient, report) as mailbox:
        wanted: dict[Folder, dict[bytes, Stored]] = defaultdict(dict)
        for each in _newest(list(_listed(mailbox, location.address)), days, settings):
            wanted[each.folder][each.name] = each.stored
        copied = []
        for folder, by_name in wanted.items():
            with mailbox.trying(folder.path):
                for name, raw in folder.read(by_name):
                    if raw.strip():
                        copied.append(by_name[name]._replace(offset=spool.tell(), size=spool.write(raw)))
        return copied


def _listed(mailbox: Mailbox, address: str) -> Iterator[_Listed]:
    now = time.time()
    for folder in mailbox.folders():
        with mailbox.trying(folder.path):
            for each in folder.describe(folder.names()) if folder.role != Role.DRAFTS else ():
                source = mailbox.shown((*folder.path, os.fsdecode(each.unique)))
                stored = Stored(min(each.arrived, now), address, source, folder.role, each.flags)
                yield _Listed(stored, folder, each.name)


def _newest(listed: list[_Listed], days: int, settings: Settings) -> Iterator[_Listed]:
    listed.sort(key=lambda each: each.stored, reverse=True)
    last_day = next((each.stored.day for each in listed if each.stored.is_received), 0)
    room = dict.fromkeys(Group, settings.learning.ledger_messages)
    for each in listed:
        group = GROUP_OF[each.stored.meaning()[1]]
        room[group] -= each.stored.day <= last_day - days
        if room[group] >= 0:
            yield each
