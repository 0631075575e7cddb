"""Kills, races, full disks, damage, and commands run as root."""

import fcntl
import os
import pwd
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import lmdb
import msgpack
import pytest

from milterd.core.evidence import Evidence
from milterd.store.database import Store, Table
from milterd.store.files import check_structure
from tests.servers.milterd import run_milterd
from tests.servers.process import require_root
from tests.sites import ANN, BOB, Site, message, messages, start

PILLS = message("pills", 900)
KILLS_EACH = 100


def launch(site, *words):
    with open(os.devnull, "w") as nowhere:
        return start(site.arguments(*words), nowhere, nowhere)


@contextmanager
def wait_to_be_alone(site):
    """The workers of a killed command end a moment after it."""
    directory = os.open(site.store, os.O_RDONLY)
    fcntl.flock(directory, fcntl.LOCK_EX)
    yield
    os.close(directory)


def every_command(site):
    return [
        ["check", site.files([PILLS])],
        site.training(spam=[PILLS]),
        ["personalize", "--user", ANN, site.maildir(ANN).path],
        ["status"],
        ["rollback"],
        ["forget", "--user", ANN],
        ["backup", site.path / "backup"],
        ["compact"],
    ]


@pytest.mark.parametrize("command", ["train", "personalize"])
def test_sigkill_at_any_moment_leaves_the_old_model_or_the_new(site, command):
    for user in (ANN, BOB):
        site.maildir(user).fill(messages("loans", 20), ".Junk")
    words = site.training(messages("work", 40, 100), messages("pills", 40, 100))
    if command == "personalize":
        words = ["personalize", "--all", "--maildirs", site.template]
    data = site.store / "data.mdb"
    original, old = data.read_bytes(), site.models()
    site.run(*words)
    new, chance, outcomes, span = site.models(), random.Random(1), set(), 0.05
    kills = 0
    while kills < KILLS_EACH:
        with wait_to_be_alone(site):
            data.write_bytes(original)
        pid = launch(site, *words)
        time.sleep(chance.uniform(0, span))
        os.kill(pid, signal.SIGKILL)
        killed = os.WIFSIGNALED(os.waitpid(pid, 0)[1])
        kills += killed
        span *= 1.03 if killed else 0.9  # settles a little above the time that the command takes
        found = site.models()
        assert all(found.get(owner) in (old.get(owner), new[owner]) for owner in new)
        outcomes.add(found == new)
        if kills % 20 == 0:
            site.run(*words)
            assert site.models().keys() == new.keys()
            with wait_to_be_alone(site):
                check_structure(str(data), "store")
    assert outcomes == {False, True}


def test_updates_at_the_same_time_are_all_kept(site):
    taught, filed = messages("loans", 6), messages("hobby", 200)
    site.maildir(ANN).fill(filed, ".Junk")
    commands = [["personalize", "--all", "--maildirs", site.template]] * 2
    commands += [site.training(spam=[raw], user=user) for raw in taught for user in (ANN, None)]
    pids = [launch(site, *words) for words in commands]
    assert [os.waitpid(pid, 0)[1] for pid in pids] == [0] * len(pids)
    assert site.evidence(ANN, *taught) == site.evidence(None, *taught) == [Evidence.TAUGHT_SPAM] * 6
    counts = site.status(ANN)["messages"]
    assert (counts["junked"], counts["taught_spam"], site.status()["site_spam"]) == (200, 6, 66)


@pytest.fixture
def small_disk(open_path):
    disk = open_path / "disk"
    disk.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", disk], capture_output=True)
    if mounted.returncode:
        pytest.skip("needs the right to mount a tmpfs: run the tests as root, outside a container")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_named_and_the_old_model_serves_on(site, small_disk):
    site.store = shutil.copytree(site.store, small_disk / "store")
    before = site.records()
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(4 << 20))
    site.maildir(ANN).fill(messages("loans", 300))
    training = site.training(messages("work", 300, 100))
    night = ["personalize", "--all", "--maildirs", site.template]
    for words in (training, night, ["compact"], ["backup", small_disk / "copy"]):
        assert "the disk is full" in site.refusal(*words)
    assert site.verdicts([PILLS]) == ["spam"]
    assert site.records() == before
    assert sorted(os.listdir(site.store)) == ["data.mdb", "lock.mdb"]
    (small_disk / "filler").unlink()
    site.run(*training)


def test_a_limit_on_file_size_is_named_and_changes_nothing(site):
    before, size = site.records(), (site.store / "data.mdb").stat().st_size
    refusal = site.refusal(
        *site.training(messages("work", 150, 100)),
        prepare=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )
    assert f"cannot write to {site.store}" in refusal
    assert site.records() == before


def newer(data, site):
    with Store(str(site.store)) as store:
        store.write(lambda transaction: transaction.put(Table.META, b"format", msgpack.packb(99)))
    return (site.store / "data.mdb").read_bytes()


def foreign(data, site):
    with lmdb.open(str(site.path / "other")) as env, env.begin(write=True) as transaction:
        transaction.put(b"key", b"value")
    return (site.path / "other/data.mdb").read_bytes()


def flipped_in_the_site_model(data, site):
    at = data.index(site.models()[b"\0site"]) + 200
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "newer": newer,
    "foreign": foreign,
    "flipped": flipped_in_the_site_model,
    "empty": lambda data, _: b"",
    "one page": lambda data, _: data[:4096],
    "half": lambda data, _: data[: len(data) // 2],
    "last page": lambda data, _: data[:-4096],
    "no header": lambda data, _: bytes(8192) + data[8192:],
    "only a header": lambda data, _: data[:8192] + random.Random(1).randbytes(len(data) - 8192),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_newer_or_damaged_store_is_refused_untouched_and_can_be_restored(site, kind):
    before, data = site.records(), site.store / "data.mdb"
    site.run("backup", site.path / "backup")
    damaged = DAMAGE[kind](data.read_bytes(), site)
    data.write_bytes(damaged)
    for words in every_command(site):
        refusal = site.refusal(*words)
        assert str(site.store) in refusal
        assert ("upgrade milterd" if kind == "newer" else "damaged") in refusal
    assert data.read_bytes() == damaged
    site.run("restore", site.path / "backup")
    assert site.records() == before
    assert next(site.store.glob("data.mdb.replaced-*")).read_bytes() == damaged


def test_no_damaged_page_crashes_a_command(site):
    site.train(ham=[PILLS], user=ANN)
    data, chance = site.store / "data.mdb", random.Random(1)
    whole = data.read_bytes()
    commands = [["check", "--user", ANN, site.files([PILLS])], site.training(spam=[PILLS]), ["compact"]]
    statuses = set()
    for page in range(2, len(whole) // 4096):
        at = page * 4096 + chance.choice([0, 16, 2048])
        data.write_bytes(whole[:at] + chance.randbytes(2048) + whole[at + 2048 :])
        for words in commands:
            done = site.attempt(*words)
            assert done.status == 0 or (done.status == 1 and "damaged" in done.err), (page, words, done)
            statuses.add(done.status)
    assert statuses == {0, 1}


def test_root_leaves_no_file_that_locks_the_service_out(open_path):
    require_root("a second account")
    site, service = Site(open_path), pwd.getpwnam("nobody")
    os.chown(site.path, service.pw_uid, service.pw_gid)
    site.maildir(ANN).add(PILLS)
    for words in [["allow", "shop.example"], *every_command(site), ["restore", site.path / "backup"]]:
        site.run(*words)
        assert {(f.stat().st_uid, f.stat().st_mode & 0o777) for f in site.store.iterdir()} == {
            (service.pw_uid, 0o600)
        }
        (site.store / "lock.mdb").unlink()
    assert site.store.stat().st_uid == service.pw_uid


def test_a_lost_store_is_refused_by_every_command_until_it_is_restored_or_given_up(site):
    before, data = site.records(), site.store / "data.mdb"
    site.run("backup", site.path / "backup")
    data.unlink()
    for words in every_command(site):
        assert f"{site.store} has lost its file" in site.refusal(*words)
    assert not data.exists()
    site.run("restore", site.path / "backup")
    assert site.records() == before
    data.unlink()
    (site.store / "lock.mdb").unlink()
    assert site.status()["site_spam"] == 0


MISHAPS = {
    "mv": lambda copy, store: os.rename(shutil.copy(copy, f"{copy}.moved"), store / "data.mdb"),
    "cp": lambda copy, store: shutil.copy(copy, store / "data.mdb"),
    "rm lock.mdb": lambda _, store: os.unlink(store / "lock.mdb"),
}


@pytest.mark.parametrize("mishap", MISHAPS)
@pytest.mark.parametrize("commits", [1, 6])
def test_writes_go_to_the_file_that_is_in_place_now(site, mishap, commits):
    def note(key):
        store.write(lambda transaction: transaction.put(Table.SCANS, key, bytes(9000)))

    copy, models = shutil.copy(site.store / "data.mdb", site.path / "copy"), site.models()
    with Store(str(site.store)) as store:
        for _ in range(commits):
            note(b"before")
        MISHAPS[mishap](copy, site.store)
        for number in range(3):
            note(b"after %d" % number)
            if number == 1:
                run_milterd(*site.arguments(*site.training(spam=[PILLS], user=ANN)))
        store.check()
    assert {key for _, key in site.records(Table.SCANS)} >= {b"after 0", b"after 1", b"after 2"}
    assert site.models().keys() == {*models, ANN.encode()}
