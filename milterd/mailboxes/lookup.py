"""Single messages of one user, for the helpdesk: over IMAP if a server is set, and else from the files."""

import heapq
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.mailboxes.finding import location_of
from milterd.mailboxes.roles import INBOX, Role, decoded
from milterd.mailboxes.source import Folder, Listed, Report

RECEIVED = (Role.JUNK, Role.WANTED, Role.OTHER)  # in the order of a search


class Filed(NamedTuple):
    folder: str
    role: Role
    uid: str
    arrived: float
    raw: bytes


def find_messages(settings: Settings, address: str, header: str, text: str) -> list[Filed]:
    """Those that have `text` in such a header: in Junk first, then in the inbox and archives.

    Other folders of received mail are searched only if those have none.
    """
    problems: list[str] = []
    found: list[Filed] = []
    with location_of(address, settings).open(settings, problems.append) as mailbox:
        folders = [folder for folder in mailbox.folders() if folder.role in RECEIVED]
        for folder in sorted(folders, key=lambda folder: RECEIVED.index(folder.role)):
            if not found or folder.role != Role.OTHER:
                with mailbox.trying(folder.path):
                    found += _read(folder, folder.describe(folder.search(header, text)))
    if problems and not found:
        raise MilterdError(problems[0])
    return found


def latest_messages(
    settings: Settings, address: str, count: int, maildir: str | None = None, report: Report = lambda _: None
) -> Iterator[Filed]:
    """The newest received mail, in Junk or kept, folder by folder."""
    location = location_of(address, settings, maildir)
    with location.open(settings, report) as mailbox:
        if not (folders := list(mailbox.folders())):
            raise MilterdError(f"{location.path} holds no Maildir and no mbox")
        found: list[tuple[Folder, Listed]] = []
        for folder in folders:
            if folder.role in RECEIVED:
                with mailbox.trying(folder.path):
                    found += [(folder, listed) for listed in folder.describe(folder.names())]
        latest: dict[Folder, list[Listed]] = {}
        for folder, listed in heapq.nlargest(count, found, key=lambda pair: pair[1].arrived):
            latest.setdefault(folder, []).append(listed)
        for folder, messages in latest.items():
            with mailbox.trying(folder.path):
                yield from _read(folder, messages)


def move_message(settings: Settings, address: str, filed: Filed, to: Role) -> None:
    """Over IMAP only. Into the user's Junk folder for Role.JUNK, and else into the inbox."""
    from milterd.mailboxes.imap import ImapAccount

    if not isinstance(account := location_of(address, settings), ImapAccount):
        raise MilterdError("moving a message over IMAP needs imap.server in the config")
    with account.open(settings, lambda _: None) as mailbox:
        folders = sorted(mailbox.folders(), key=lambda folder: (not folder.is_flagged, len(folder.name)))
        targets = (f for f in folders if (f.role == Role.JUNK if to == Role.JUNK else f.name == INBOX))
        if (target := next(targets, None)) is None:
            raise MilterdError(f"{address} has no {'Junk folder' if to == Role.JUNK else 'inbox'}")
        if (source := next((f for f in folders if _name_of(f) == filed.folder), None)) is None:
            raise MilterdError(f"{address} no longer has the folder {filed.folder}")
        mailbox.move_to(target, source, filed.uid.encode())


def _read(folder: Folder, messages: Iterable[Listed]) -> Iterator[Filed]:
    by_name = {listed.name: listed for listed in messages}
    for name, raw in folder.read(by_name):
        uid, arrived = by_name[name].unique.decode(errors="replace"), min(by_name[name].arrived, time.time())
        yield Filed(_name_of(folder), folder.role, uid, arrived, raw)


def _name_of(folder: Folder) -> str:
    return decoded("/".join(folder.path)).removeprefix(".") or INBOX
