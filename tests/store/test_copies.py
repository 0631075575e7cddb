"""backup, restore and compact, and the store that this release wrote."""

import errno
import gzip
import json
import os
import shutil
import signal

import pytest

from tests.servers.process import connect
from tests.sites import ANN, BOB, Site, message, messages
from tests.store.freeze import FROZEN, PROBES

PILLS = message("pills", 900)


def test_backup_and_restore_work_beside_the_daemon_and_compact_refuses(site, start_daemon):
    daemon = start_daemon(listeners=("spamd",), store=site.store)

    def is_spam():
        with connect(daemon.address["spamd"]) as peer:
            head = f"CHECK SPAMC/1.5\r\nUser: {ANN}\r\nContent-length: {len(PILLS)}\r\n\r\n"
            peer.sendall(head.encode() + PILLS)
            return b"Spam: True" in peer.makefile("rb").read()

    backup, before = site.path / "backup", site.records()
    site.run("backup", backup)
    assert backup.stat().st_mode & 0o777 == 0o600
    site.train(ham=messages("pills", 20, 900), user=ANN)
    assert not is_spam()
    site.run("restore", backup)
    assert is_spam()
    assert site.records() == before
    assert "in use" in site.refusal("compact")


def test_a_backup_replaces_only_a_backup(site, tmp_path):
    site.run("backup", tmp_path)
    site.run("backup", tmp_path)
    assert "not an earlier backup" in site.refusal("backup", site.config)
    assert "not an earlier backup" in site.refusal("backup", site.store)
    other = Site(tmp_path)
    assert "no store" in other.refusal("backup", tmp_path)
    other.run("restore", tmp_path)
    assert other.records() == site.records()


def test_no_backup_gives_way_to_a_store_that_has_lost_its_contents(site):
    backup, young = site.path / "backup", site.path / "young"
    site.run("backup", young)
    for user in (ANN, BOB):
        site.train(spam=[PILLS], user=user)
    site.run("backup", backup)
    good = backup.read_bytes()
    site.run("restore", young)
    assert "over twice as many mailboxes" in site.refusal("backup", backup)
    shutil.rmtree(site.store)
    site.run("allow", "shop.example")
    assert "another store" in site.refusal("backup", backup)
    for user in (ANN, BOB, None):
        site.train(spam=[PILLS], user=user)
    assert "another store" in site.refusal("backup", backup)
    assert backup.read_bytes() == good
    site.run("restore", backup)
    for user in (ANN, BOB):
        site.run("forget", "--user", user)
    site.run("backup", backup)


@pytest.mark.parametrize("has_unnamed_files", [True, False], ids=["local disk", "NFS"])
@pytest.mark.parametrize("command", ["backup", "compact"])
def test_a_killed_command_leaves_no_copy_for_good(site, command, has_unnamed_files):
    def die_once_it_is_written(real_open=os.open):
        def without_unnamed_files(path, flags, *rest):
            if flags & os.O_TMPFILE == os.O_TMPFILE:
                raise OSError(errno.EOPNOTSUPP, "not supported")
            return real_open(path, flags, *rest)

        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        os.open = real_open if has_unnamed_files else without_unnamed_files

    backups = site.path / "backups"
    words, later = (["backup", backups / "monday"], ["backup", backups / "tuesday"])
    if command == "compact":
        words, later = ["compact"], ["status"]
    assert site.attempt(*words, prepare=die_once_it_is_written).status == -signal.SIGKILL
    assert len(list(site.path.rglob("*.tmp"))) == (not has_unnamed_files)
    site.run(*later)
    assert not list(site.path.rglob("*.tmp"))


def test_a_bad_backup_is_refused_before_the_store_is_touched(site):
    backup, before = site.path / "backup", site.records()
    site.run("backup", backup)
    whole = backup.read_bytes()
    for bad in (b"", b"some text\n" * 1000, whole[:-5000], whole.replace(b"default", b"defaulx")):
        backup.write_bytes(bad)
        assert f"{backup} is damaged" in site.refusal("restore", backup)
    assert site.records() == before


def test_compaction_leaves_no_trace_of_a_forgotten_user(site):
    site.train(spam=messages("loans", 300), user=ANN)
    site.run("forget", "--user", ANN)
    data, before = site.store / "data.mdb", site.records()
    size = data.stat().st_size
    site.run("compact")
    assert data.stat().st_size < size / 2
    assert ANN.encode() not in data.read_bytes()
    assert site.records() == before


@pytest.mark.parametrize("frozen", sorted(FROZEN.glob("format-*.mdb.gz")), ids=lambda path: path.name)
def test_the_store_of_each_format_still_scores_and_learns(tmp_path, frozen):
    site = Site(tmp_path)
    site.store.mkdir()
    with gzip.open(frozen) as packed, (site.store / "data.mdb").open("wb") as data:
        shutil.copyfileobj(packed, data)
    expected = json.loads(frozen.with_suffix("").with_suffix(".json").read_text())
    assert [[row["verdict"], row["model"]] for row in site.check(PROBES, ANN)] == expected
    assert {"rescued": 1, "taught_spam": 1}.items() <= site.status(ANN)["messages"].items()
    assert "learned 1 " in site.train(messages("work", 51))
    site.run("rollback", "--user", ANN)
    assert {"rescued": 1, "taught_spam": 0}.items() <= site.status(ANN)["messages"].items()
