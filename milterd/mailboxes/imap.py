"""Reads mailboxes over IMAP (RFC 3501), with one master login and verified TLS.

Folders are opened with EXAMINE and messages fetched with PEEK, so no flag changes. One LIST tells which
folders have changed (RFC 5819 and 7162) and what each is for (RFC 6154). Only `move_to` writes, and the
nightly job never calls it.
"""

import codecs
import ssl
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from imapclient import IMAPClient
from imapclient.datetime_util import parse_to_datetime
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError
from imapclient.response_parser import parse_response

from milterd.core.errors import MilterdError
from milterd.core.settings import Imap, Settings
from milterd.mailboxes.mail import MAX_MESSAGE, SourceError
from milterd.mailboxes.roles import INBOX, Role, role_of, role_of_flags
from milterd.mailboxes.source import (
    JUNK_KEYWORDS,
    Flags,
    Folder,
    FolderPath,
    InterruptError,
    Listed,
    Mailbox,
    Report,
)

CONNECT_SECONDS = 30
SEARCHED_AT_ONCE = 80_000  # messages: the answer is one line, and imaplib takes a million bytes
DESCRIBED_AT_ONCE = 700  # servers need not take a command of over 8,000 bytes (RFC 7162, 4)
READ_AT_ONCE, FIRST_BYTES = 100, 256 << 10  # a longer message is fetched again, alone
NO_MAIL_OF_ITS_OWN = {"\\noselect", "\\nonexistent", "\\all", "\\flagged"}
SEARCHES = (  # in the order of Flags
    ["SEEN"],
    ["OR", "ANSWERED", "FLAGGED"],
    ["DELETED"],
    ["OR", *(word for keyword in JUNK_KEYWORDS for word in ("KEYWORD", keyword.decode()))],
)
ALL_FLAGS = [Flags(*(bool(bits >> bit & 1) for bit in range(4))) for bits in range(16)]


class LoginRefusedError(InterruptError):
    pass


class ImapAccount(NamedTuple):
    """Where a mailbox is."""

    address: str  # the login
    server: str
    is_from_command: bool = False

    @property
    def path(self) -> str:
        return f"{self.server}/{self.address}"

    @property
    def listed_in(self) -> str:
        return f"{self.server}/@{self.address.partition('@')[2]}" if self.is_from_command else ""

    @contextmanager
    def open(self, settings: Settings, report: Report) -> Iterator["ImapMailbox"]:
        mailbox = ImapMailbox(self, settings, report)
        try:
            yield mailbox
        finally:
            mailbox.close()


class _Client(IMAPClient):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._imap.debug = 0  # or it would format every line for a log
        self.folder_encode = self.normalise_times = False

    def list_with_status(self, items: Sequence[str]) -> list[tuple[list[str], str, str, Any]]:
        """Each folder's flags, separator, name and status. The status is None if it did not come along."""
        options = ["SPECIAL-USE"] * self.has_capability("SPECIAL-USE") + [f"STATUS ({' '.join(items)})"]
        extension = ["RETURN", f"({' '.join(options)})"] if self.has_capability("LIST-STATUS") else []
        self._checkok("list", *self._imap.xatom("LIST", '""', '"*"', *extension))
        listed, statuses = (
            parse_response([line for line in self._imap.response(name)[1] if line])
            for name in ("LIST", "STATUS")
        )
        status_of = {
            _text(name): dict(zip(pairs[::2], pairs[1::2], strict=True))
            for name, pairs in zip(statuses[::2], statuses[1::2], strict=True)
        }
        return [
            (
                [_text(flag).lower() for flag in flags],
                _text(separator),
                _text(name),
                status_of.get(_text(name)),
            )
            for flags, separator, name in zip(listed[::3], listed[1::3], listed[2::3], strict=True)
        ]


class ImapMailbox(Mailbox):
    def __init__(self, account: ImapAccount, settings: Settings, report: Report) -> None:
        super().__init__(account.path, settings, report)
        self._account, self._inbox_validity = account, 0
        self._client: _Client | None = _log_in(account, settings)
        self._selected: tuple[ImapFolder, dict[bytes, Any]] | None = None

    def close(self) -> None:
        if self._client:
            with suppress(IMAPClientError, OSError):
                self._client.logout()
        self._disconnect()

    def identity(self) -> tuple[int, int]:
        return 0, self._inbox_validity

    def folders(self) -> Iterator["ImapFolder"]:
        with self.talking(()) as client:
            items = ["UIDVALIDITY", "UIDNEXT", "MESSAGES"]
            items += ["HIGHESTMODSEQ"] * client.has_capability("CONDSTORE")
            listed, foreign = client.list_with_status(items), _foreign_prefixes(client)
        flagged = {name: role for flags, _, name, _ in listed if (role := role_of_flags(flags)) is not None}
        for flags, separator, name, given in listed:
            if not NO_MAIL_OF_ITS_OWN.isdisjoint(flags) or (name + separator).startswith(foreign):
                continue
            above = [role for parent, role in flagged.items() if name.startswith(parent + (separator or "/"))]
            role = flagged.get(name, max([role_of([name], self.settings.mailboxes), *above]))
            with self.trying((name,)):
                status = given or self._status_of(name, items)
                if name == INBOX:
                    self._inbox_validity = status[b"UIDVALIDITY"]
                yield ImapFolder(self, name, role, status, is_flagged=name in flagged)

    @contextmanager
    def talking(self, path: FolderPath) -> Iterator[_Client]:
        """Dovecot hangs up on a message that it cannot read, so the next call logs in again."""
        self.check_time()
        self._client = self._client or _log_in(self._account, self.settings)
        try:
            yield self._client
        except (IMAPClientError, OSError) as error:
            if isinstance(error, IMAPClientAbortError | OSError):
                self._disconnect()
            raise SourceError(f"{self.shown(path)}: {error}") from None

    def examine(self, client: _Client, folder: "ImapFolder") -> dict[bytes, Any]:
        if not self._selected or self._selected[0] is not folder:
            self._selected = None
            self._selected = folder, client.select_folder(folder.name, readonly=True)
        return self._selected[1]

    def move_to(self, target: "ImapFolder", source: "ImapFolder", unique: bytes) -> None:
        validity, uid = map(int, unique.split(b"."))
        with self.talking(source.path) as client:
            self._selected = None
            is_valid = client.select_folder(source.name)[b"UIDVALIDITY"] == validity
            if not is_valid or uid not in client.search(["UID", uid]):
                raise MilterdError(f"the message is no longer in {source.name}")
            client.move([uid], target.name)

    def _status_of(self, name: str, items: Sequence[str]) -> Any:
        with self.talking((name,)) as client:
            return client.folder_status(name, items)

    def _disconnect(self) -> None:
        if self._client:
            with suppress(OSError):
                self._client.shutdown()
        self._client = self._selected = None


class ImapFolder(Folder):
    """Its messages have names like UIDVALIDITY.UID:FLAGS, where FLAGS is an index into ALL_FLAGS."""

    def __init__(
        self, mailbox: ImapMailbox, name: str, role: Role, status: dict[bytes, int], is_flagged: bool
    ) -> None:
        super().__init__((name,), role, sorted(status.items()))
        self.name, self.is_flagged = name, is_flagged  # by a special-use flag
        self._mailbox, self._status = mailbox, status

    def is_settled(self, now: float) -> bool:
        return bool(self._status.get(b"HIGHESTMODSEQ"))

    def names(self) -> Collection[bytes]:
        """A search answers in a fraction of the bytes that fetching every message's flags would take."""
        if not self._status[b"MESSAGES"]:
            return []
        with self._opened() as client:
            count = self._mailbox.examine(client, self)[b"EXISTS"]
            flags: dict[int, int] = {}
            for first in range(1, count + 1, SEARCHED_AT_ONCE):
                span = f"{first}:{min(first + SEARCHED_AT_ONCE - 1, count)}"
                flags |= dict.fromkeys(client.search([span]), 0)
                for bit, search in enumerate(SEARCHES):
                    for uid in flags.keys() & client.search([span, *search]):
                        flags[uid] |= 1 << bit
        return [b"%d.%d:%d" % (self._status[b"UIDVALIDITY"], uid, bits) for uid, bits in flags.items()]

    def describe(self, names: Collection[bytes]) -> Iterator[Listed]:
        for batch in _batches(names, DESCRIBED_AT_ONCE):
            with self._opened() as client:
                items = ["INTERNALDATE", *["SAVEDATE"] * client.has_capability("SAVEDATE")]  # RFC 8514
                answers = client.fetch(list(batch), items)
            now = time.time()
            for uid in batch.keys() & answers.keys():
                unique, _, bits = batch[uid].partition(b":")
                arrived, saved = (
                    _seconds(answers[uid].get(item), now) for item in (b"INTERNALDATE", b"SAVEDATE")
                )
                yield Listed(batch[uid], unique, ALL_FLAGS[int(bits)], arrived, min(saved + 1, now))

    def read(self, names: Collection[bytes]) -> Iterator[tuple[bytes, bytes]]:
        for batch in _batches(names, READ_AT_ONCE):
            try:
                starts = self._fetch(list(batch), FIRST_BYTES)
            except SourceError:
                starts = dict.fromkeys(batch)  # one at a time, to find the one at fault
            for uid, start in starts.items():
                if start is not None and len(start) < FIRST_BYTES:
                    yield batch[uid], start
                    continue
                with self._mailbox.trying(self.path):
                    if raw := self._fetch([uid], MAX_MESSAGE).get(uid):
                        yield batch[uid], raw

    def search(self, header: str, text: str) -> Collection[bytes]:
        if not self._status[b"MESSAGES"] or not text.isprintable():
            return []
        with self._opened() as client:
            found = set(client.search(["HEADER", header, text], "UTF-8"))
        return [name for name in self.names() if _uid_in(name) in found] if found else []

    def _fetch(self, uids: list[int], limit: int) -> dict[int, bytes | None]:
        with self._opened() as client:
            answers = client.fetch(uids, [f"BODY.PEEK[]<0.{limit}>"])
        return {uid: answers[uid].get(b"BODY[]<0>") for uid in uids if uid in answers}

    @contextmanager
    def _opened(self) -> Iterator[_Client]:
        with self._mailbox.talking(self.path) as client:
            if self._mailbox.examine(client, self)[b"UIDVALIDITY"] != self._status[b"UIDVALIDITY"]:
                raise SourceError(f"{self._mailbox.shown(self.path)}: it was replaced while being read")
            yield client


def _log_in(account: ImapAccount, settings: Settings) -> _Client:
    url, tls = urlsplit(account.server), _tls_context(settings.imap.ca_file)
    respond, client = _plain_response(account.address, settings.imap), None
    try:
        is_implicit = url.scheme == "imaps"
        client = _Client(url.hostname, url.port, ssl=is_implicit, ssl_context=tls, timeout=CONNECT_SECONDS)
        if not is_implicit:
            client.starttls(tls)
        client.sasl_login("PLAIN", respond)
        client.socket().settimeout(settings.mailboxes.seconds_each)
    except (IMAPClientError, OSError, ValueError) as error:
        if client:
            with suppress(OSError):
                client.shutdown()
        if isinstance(error, LoginError):
            who = f"{settings.imap.master_user} for {account.address}"
            raise LoginRefusedError(f"{account.server} refused the master login of {who}: {error}") from None
        advice = "; for a private CA, set imap.ca_file" * isinstance(error, ssl.SSLCertVerificationError)
        raise InterruptError(f"cannot connect to {account.server}: {error}{advice}") from None
    return client


@cache
def _tls_context(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise MilterdError(f"imap.ca_file {ca_file}: {error.strerror}") from None


def _plain_response(user: str, imap: Imap) -> Callable[[bytes], bytes]:
    """RFC 4616: the master logs in, to act as the user. No error may quote the password."""
    if not imap.master_user or not imap.password_file:
        raise MilterdError("imap.server needs imap.master_user and imap.password_file")
    try:
        password = Path(imap.password_file).read_bytes().removeprefix(codecs.BOM_UTF8).strip()
    except OSError as error:
        raise MilterdError(f"imap.password_file {imap.password_file}: {error.strerror}") from None
    if len(password.splitlines()) != 1 or b"\0" in password:
        raise MilterdError(f"imap.password_file {imap.password_file} must hold the password alone, in UTF-8")
    response = b"\0".join([user.encode(errors="surrogateescape"), imap.master_user.encode(), password])
    return lambda _challenge: response


def _foreign_prefixes(client: _Client) -> tuple[str, ...]:
    """Of other users' folders and public ones (RFC 2342), which say nothing of this user."""
    if not client.has_capability("NAMESPACE"):
        return ()
    _, others, shared = client.namespace()
    return tuple(_text(prefix) for prefix, _ in (*(others or ()), *(shared or ())) if prefix)


def _batches(names: Collection[bytes], size: int) -> Iterator[dict[int, bytes]]:
    """Names by their UIDs."""
    pairs = [(_uid_in(name), name) for name in names]
    return (dict(pairs[start : start + size]) for start in range(0, len(pairs), size))


def _uid_in(name: bytes) -> int:
    return int(name[name.index(b".") + 1 : name.index(b":")])


def _seconds(date: datetime | bytes | None, default: float) -> float:
    with suppress(ValueError, OverflowError):
        moment = parse_to_datetime(date, normalise=False) if isinstance(date, bytes) else date
        return moment.timestamp() if moment else default
    return default


def _text(value: object) -> str:
    """The parser gives a name of digits as a number, and NIL as None."""
    return value.decode(errors="replace") if isinstance(value, bytes) else "" if value is None else str(value)
