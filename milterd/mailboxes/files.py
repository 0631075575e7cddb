"""The messages in one open file."""

import os
import re
import stat
from collections.abc import Container, Iterable, Iterator
from itertools import chain

from milterd.mailboxes.mail import MAX_MESSAGE, Mail, SourceError

MAX_EXPANDED = 64 << 20  # in place of MAX_MESSAGE for a compressed message, which costs its sender nothing
BLOCK = 1 << 20
COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")  # spares plain mail xopen's slow import
SEALED = {b"CRYPTED\x03\x07": "encrypted by Dovecot", b"Dovecot-LZ4": "in Dovecot's own LZ4 format"}
# What people take for a file of mail. By the bytes at its start, and for tar those after a file's name.
NOT_MAIL = {
    b"PK\x03\x04": "a zip archive: unpack it",
    b"7z\xbc\xaf\x27\x1c": "a 7z archive: unpack it",
    b"Rar!\x1a\x07": "a RAR archive: unpack it",
    b"\xd0\xcf\x11\xe0": "in an Office format such as Outlook's .msg: save or convert the message as .eml",
    b"!BDN": "an Outlook data file: convert it with readpst",
    b"%PDF-": "a PDF: save the message as .eml",
    b"\x89PNG": "a picture: save the message as .eml",
    b"\xff\xd8\xff": "a picture: save the message as .eml",
}
TAR, TAR_AT = (b"ustar\x0000", b"ustar  \0"), 257
NOT_MAIL_STARTS = tuple(NOT_MAIL)
HEADER = rb"(?:From |[!-9;-~]+:)[^\0\n]*\n"  # compiled on first use, as is the next
EMLX = rb"\d+ *\r?\n(?=%b)" % HEADER  # Apple Mail's: a length, the message, and a property list
UNUSUAL_STARTS = (*SEALED, b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\n", b"\r")
BOOKKEEPING = ("subscriptions", "maildirfolder", "maildirsize", "table_of_contents", "Info.plist")
ADVICE = "read it over IMAP (imap.server), or export it with doveadm, as docs/mailboxes.md shows"


def is_bookkeeping(name: str) -> bool:
    """Whether a mail server or client keeps its own records in a file of this name."""
    return (
        name in BOOKKEEPING
        or name.startswith(("dovecot.", "dovecot-", "courierimap"))
        or name.endswith((".msf", ".lock", ".sieve", ".svbin", ".emlxpart"))
    )


def refuse_dbox(path: str, names: Container[str]) -> None:
    if "dbox-Mails" in names or ("mailboxes" in names and _has_dbox_inbox(path)):
        raise SourceError(f"{path} is in Dovecot's dbox format: {ADVICE}")


def _has_dbox_inbox(path: str) -> bool:
    return any(os.path.isdir(os.path.join(path, part)) for part in ("storage", "mailboxes/INBOX/dbox-Mails"))


def read_descriptor(
    descriptor: int, source: str, may_be_mbox: bool, must_be_mbox: bool = False
) -> Iterator[Mail]:
    status = os.fstat(descriptor)
    blocks, limit = _blocks(descriptor, status), MAX_MESSAGE
    first = next(blocks, b"")
    if first.startswith(COMPRESSED):
        blocks, limit = _expanded(descriptor, source, status, chain([first], blocks)), MAX_EXPANDED
        first = next(blocks, b"")
    if may_be_mbox and not must_be_mbox:  # a file that someone has named, and not one in a mailbox
        _refuse_other_formats(first, source)
        if first[:1].isdigit() and (length := re.match(EMLX, first)):
            first = _without_property_list(_joined(first[length.end() :], blocks, limit))
    if first.startswith(UNUSUAL_STARTS):
        first = _plain_start(first, blocks, source)
    if b"\n" not in first and b"\r" in first:  # saved by an old Mac mail program
        first, blocks = first.replace(b"\r", b"\n"), (block.replace(b"\r", b"\n") for block in blocks)
    if may_be_mbox and first.startswith(b"From "):
        from milterd.mailboxes.mbox import split_mbox

        yield from split_mbox(chain([first], blocks), source, status.st_mtime)
    elif not must_be_mbox:
        yield Mail(source, _joined(first, blocks, limit), status.st_mtime)


def _blocks(descriptor: int, status: os.stat_result) -> Iterator[bytes]:
    if 0 < status.st_size <= BLOCK and stat.S_ISREG(status.st_mode):
        yield os.read(descriptor, status.st_size)
        return
    with open(descriptor, "rb", closefd=False) as file:
        while block := file.read(BLOCK):
            yield block


def _expanded(descriptor: int, source: str, status: os.stat_result, read: Iterator[bytes]) -> Iterator[bytes]:
    from io import BytesIO

    from xopen import xopen

    regular = stat.S_ISREG(status.st_mode)
    try:
        with open(descriptor, "rb", closefd=False) if regular else BytesIO(b"".join(read)) as packed:
            packed.seek(0)
            with xopen(packed, "rb", threads=0) as file:
                while block := file.read(BLOCK):
                    yield block
    except Exception as error:  # each format has exceptions of its own
        raise SourceError(f"{source}: cannot decompress it: {error}") from error


def _refuse_other_formats(first: bytes, source: str) -> None:
    """Never what starts with a header, as all delivered mail does: its sender chooses the later bytes."""
    if (first.startswith(NOT_MAIL_STARTS) or first.startswith(TAR, TAR_AT)) and not re.match(HEADER, first):
        kinds = (kind for magic, kind in NOT_MAIL.items() if first.startswith(magic))
        raise SourceError(f"{source} is {next(kinds, 'a tar archive: unpack it')}")


def _without_property_list(emlx: bytes) -> bytes:
    """The stated length is wrong once a copy has changed the line endings."""
    message, found, rest = emlx.rpartition(b"<?xml")
    return message if found and rest.rstrip().endswith(b"</plist>") else emlx


def _plain_start(first: bytes, rest: Iterator[bytes], source: str) -> bytes:
    """Without the byte-order mark or the empty lines that an editor put before the headers."""
    for magic, state in SEALED.items():
        if first.startswith(magic):
            raise SourceError(f"{source} is {state}: {ADVICE}")
    if first.startswith((b"\xff\xfe", b"\xfe\xff")):
        first = _joined(first, rest, MAX_MESSAGE).decode("utf-16", "replace").encode()
    first = first.removeprefix(b"\xef\xbb\xbf")
    bare = first.lstrip(b"\r\n")
    return bare if re.match(rb"From |[\w-]+: ", bare) else first


def _joined(first: bytes, rest: Iterable[bytes], limit: int) -> bytes:
    blocks, size = [first], len(first)
    for block in rest:
        if size >= limit:
            break
        blocks.append(block)
        size += len(block)
    return b"".join(blocks)
