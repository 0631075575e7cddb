import base64
import bz2
import gzip
import lzma
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.identity import identity_of
from milterd.core.settings import Settings
from milterd.mailboxes.attached import attached_messages
from milterd.mailboxes.files import MAX_EXPANDED
from milterd.mailboxes.mbox import split_mbox
from milterd.mailboxes.paths import Mail, SourceError, in_shares, read_paths, read_share
from milterd.mailboxes.sorting import Sorter
from tests.sites import FLAGGED, Maildir, directory_of, mbox_of, message, messages

ONE, TWO, THREE = messages("work", 3)
FROM_LINE = b"From someone@example.org Tue Jan  5 11:00:00 2021\n"


def raws(*paths):
    return [mail.raw for mail in read_paths(map(str, paths))]


def content(raw):
    return identity_of(raw)


def test_a_maildir_stands_for_its_own_messages(tmp_path):
    box = Maildir(tmp_path)
    box.add(ONE, flags="S")
    box.add(TWO)
    box.add(THREE, ".Junk")
    box.add(THREE, "Junk")
    (tmp_path / "tmp/partial").write_bytes(THREE)
    (tmp_path / "dovecot-uidlist").write_text("3 V1")
    assert raws(tmp_path) == [ONE, TWO]


def test_a_directory_is_read_with_all_below_it_but_for_bookkeeping(tmp_path):
    directory_of(tmp_path / "2021", [ONE, TWO])
    (tmp_path / "box").write_bytes(mbox_of([THREE, ONE]))
    for name in (".DS_Store", "dovecot.index", "box.msf"):
        (tmp_path / name).write_text("x")
    os.mkfifo(tmp_path / "pipe")
    assert raws(tmp_path) == [ONE, TWO, THREE, ONE]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_compression_is_found_by_content(tmp_path, pack):
    (tmp_path / "a").write_bytes(pack(ONE))
    (tmp_path / "b").write_bytes(pack(mbox_of([TWO, THREE])))
    mails = list(read_paths([str(tmp_path)]))
    assert [mail.raw for mail in mails] == [ONE, TWO, THREE]
    assert (mails[2].source, mails[2].arrived) == (f"{tmp_path}/b:2", 1609754400)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_is_not_taken_for_one_message(tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "all", kind, directory_of(tmp_path / "mail", [ONE, TWO]))
    with pytest.raises(SourceError, match="archive: unpack it"):
        raws(archive)


def test_a_bomb_is_read_only_so_far(tmp_path):
    (tmp_path / "bomb").write_bytes(gzip.compress(ONE) + gzip.compress(bytes(1 << 24)) * 600)
    [raw] = raws(tmp_path / "bomb")
    assert raw.startswith(ONE)
    assert len(raw) <= MAX_EXPANDED


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(ONE)[:-30], "cannot decompress"),
        (b"CRYPTED\x03\x07abc", "encrypted.*doveadm"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "Outlook.*as .eml"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, data, cause):
    (tmp_path / "m").write_bytes(data)
    with pytest.raises(SourceError, match=f"{tmp_path}/m.*{cause}"):
        raws(tmp_path / "m")


@pytest.mark.parametrize(
    "saved",
    [
        lambda raw: raw.replace(b"\n", b"\r\n"),
        lambda raw: raw.replace(b"\n", b"\r"),
        lambda raw: b"\xef\xbb\xbf" + raw,
        lambda raw: raw.decode().encode("utf-16"),
        lambda raw: b"\n\n" + raw + b"\n\n",
        lambda raw: FROM_LINE + raw.replace(b"\nFrom here", b"\n>From here"),
        lambda raw: b"Return-Path: <a@b.example>\nDelivered-To: c@d.example\nReceived: by mx\n\tid 7\n" + raw,
        lambda raw: FLAGGED + b"X-Bogosity: Spam\nX-Rspamd-Queue-Id: 5\nStatus: RO\nX-UID: 4\n" + raw,
    ],
)
def test_a_message_keeps_its_id_however_it_is_stored(tmp_path, saved):
    raw = ONE + b"From here on\n"
    (tmp_path / "m").write_bytes(saved(raw))
    assert [content(each) for each in raws(tmp_path / "m")] == [content(raw)]
    assert content(raw) != content(TWO)


def test_content_length_keeps_an_unescaped_mbox_inside_a_message_whole(tmp_path):
    body = b"See:\n\n" + mbox_of([ONE])
    outer = b"Subject: x\nContent-Length: %d\n\n%b" % (len(body), body)
    liar = b"Subject: y\nContent-Length: 200\n\nshort\n"
    folder_data = b"From MAILER_DAEMON Mon Jan  4 10:00:00 2021\nX-IMAP: 1 2\n\ninternal\n\n"
    (tmp_path / "box").write_bytes(folder_data + mbox_of([outer, liar, TWO, outer]))
    assert raws(tmp_path / "box") == [outer, liar, TWO, outer]


LINES = st.sampled_from([b"text\n", b"\n", b"From me\n", b">From you\n", FROM_LINE, b"Name: value\n"])


@given(st.lists(st.lists(LINES, max_size=6), min_size=1, max_size=4), st.integers(1, 90))
def test_an_mbox_gives_back_its_messages_however_it_is_cut(bodies, size):
    originals = [b"Subject: s\n\n" + b"".join(body) for body in bodies]
    escaped = [raw.replace(b"\n>From ", b"\n>>From ").replace(b"\nFrom ", b"\n>From ") for raw in originals]
    data = mbox_of(escaped)
    blocks = (data[start : start + size] for start in range(0, len(data), size))
    assert [mail.raw for mail in split_mbox(blocks, "box", 0)] == originals


@given(st.lists(LINES | st.binary(max_size=9) | st.just(b"From a Feb 99 77:00 1000\n"), max_size=20))
def test_any_bytes_after_a_from_line_can_be_split(pieces):
    assert list(split_mbox(iter([FROM_LINE, *filter(None, pieces)]), "box", 0))


def test_the_messages_attached_to_a_report_are_unwrapped():
    accented = message("work", 9).replace(
        b"\n\n", b"\nContent-Type: text/plain; charset=utf-8\n\ncaf\xc3\xa9 "
    )
    parts = [
        b"Content-Type: text/plain\n\nThis is spam.",
        b"Content-Type: message/rfc822\n\n" + accented,
        b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(TWO),
        b'Content-Type: application/octet-stream; name="x.EML"\n\n' + THREE,
    ]
    report = b"Content-Type: multipart/mixed; boundary=b\n\n--b\n" + b"\n--b\n".join(parts) + b"\n--b--\n"
    found = attached_messages(Mail("report", report, 0), Settings())
    assert [content(mail.raw) for mail in found] == [content(raw) for raw in (accented, TWO, THREE)]
    with pytest.raises(SourceError, match="forwarded as an attachment"):
        attached_messages(Mail("report", ONE, 0), Settings())


def test_no_share_is_large_however_the_mail_is_filed(tmp_path, monkeypatch):
    monkeypatch.setattr("milterd.mailboxes.paths.BATCH_BYTES", 10 * len(ONE))
    for name, count in {"a": 300, **dict.fromkeys("bcdefghijk", 5)}.items():
        (tmp_path / name).write_bytes(mbox_of([ONE] * count))
    shares = [[*read_share(share, pytest.fail)] for share in in_shares([str(tmp_path)], pytest.fail)]
    assert [mail for share in shares for mail in share] == [*read_paths([str(tmp_path)])]
    assert max(map(len, shares)) <= 20


@pytest.mark.parametrize("head", [b"Return-Path: <a@b.example>\nX: ", FROM_LINE + b"X: ", b"%PDF-1: "])
def test_no_sender_can_make_their_mail_pass_for_an_archive(tmp_path, head):
    (tmp_path / "m").write_bytes(head.ljust(250, b"x") + b"\nY: xxxustar\x0000\n" + ONE)
    assert raws(tmp_path)[0].endswith(ONE)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_apple_mails_files(tmp_path, ending):
    flags = b'<?xml version="1.0" encoding="UTF-8"?>\n<plist version="1.0">\n<dict/>\n</plist>\n'
    emlx = (b"%-10d\n" % len(ONE) + ONE + flags).replace(b"\n", ending)
    for name in ("Info.plist", "Data/Messages/7.emlx", "Data/Messages/7.2.emlxpart", "Data/Attachments/7/a"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(emlx)
    assert raws(tmp_path) == [ONE.replace(b"\n", ending)]


@pytest.mark.parametrize(
    ("is_spam", "taken", "left_out"),
    [
        (False, "INBOX/cur/1 Work/cur/1", "Junk/cur/1 Work/Spam/cur/1 Trash/new/1"),
        (False, "Inbox.sbd/Work Sent", "Inbox.sbd/Spam junk.mbox.gz Junk.mbox/mbox"),
        (False, "spam.eml 1700000000.M1.spam.example", ""),
        (True, "Junk/cur/1", "INBOX/cur/1 Work/cur/1"),
        (True, "Spam", "Sent Work"),
        (True, "2026 archive/2025 trash inbox.eml", ""),
    ],
)
def test_folders_of_the_other_class_are_left_out(tmp_path, is_spam, taken, left_out):
    for name in f"{taken} {left_out}".split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(ONE)
    sorter = Sorter(is_spam, Settings().mailboxes, (warnings := []).append)
    sources = {mail.source for mail in read_paths([str(tmp_path)], unfit=sorter.unfit)}
    assert (sources, bool(warnings)) == ({f"{tmp_path}/{name}" for name in taken.split()}, bool(left_out))
