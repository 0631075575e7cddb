"""Whatever happens to the store, mail flows, and scoring comes back by itself."""

import os
import shutil
import signal
from contextlib import suppress

import lmdb
import msgpack
import pytest

from milterd.core.evidence import Evidence
from milterd.serving.store_keeper import READING, StoreKeeper
from milterd.store.database import Store
from tests.servers.milter_client import MilterClient
from tests.servers.process import wait_until
from tests.sites import Site, messages
from tests.spamd.clients import ask, request
from tests.two_users import ALICE, BOB, CAROL, NEWSLETTER, copy_of_store


def overwrite(data, start):
    with data.open("r+b") as file:
        file.seek(start)
        file.write(b"\xa5" * (data.stat().st_size - start))


def put_raw(data, table, key, value):
    with (
        lmdb.open(str(data.parent), max_dbs=32, map_size=1 << 30) as env,
        env.begin(write=True) as transaction,
    ):
        transaction.put(key, value, db=env.open_db(table, txn=transaction))


DAMAGE = {
    "too new": lambda data: put_raw(data, b"meta", b"format", msgpack.packb(99)),
    "cut short": lambda data: os.truncate(data, 3 * 4096),
    "garbage": lambda data: overwrite(data, 0),
    "garbage after its header": lambda data: overwrite(data, 2 * 4096),
}


def answer_of(daemon):
    """None if the worker died over it, which leaves the message to the MTA's default action."""
    with suppress(ConnectionError), MilterClient(daemon.address["milter"]) as client:
        return client.send(b"X-Spam-Flag: NO\r\n" + NEWSLETTER, [BOB])


def is_scored(daemon):
    answer = answer_of(daemon)
    return answer and (answer.header("X-Spam-Status") or "").endswith("model=personal")


@pytest.mark.parametrize("running", [False, True], ids=["before the start", "while serving"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_mail_passes_unscored_until_the_store_is_put_back(start_daemon, open_path, damage, running):
    store = copy_of_store(open_path)
    data, good = store / "data.mdb", shutil.copy(store / "data.mdb", open_path / "good")
    daemon = start_daemon(store=store) if running else None
    DAMAGE[damage](data)
    damaged, daemon = data.read_bytes(), daemon or start_daemon(store=store)
    with suppress(AssertionError, OSError):  # the first scrape may be what crashes on the damage
        daemon.scrape()
    wait_until(lambda: answer_of(daemon) and daemon.metric("milterd_unscored_total", reason="store"))
    daemon.wait_for_log(f"error=store the store {store} ")
    assert answer_of(daemon) == ("continue", "", [], [("x-spam-flag", 1, "")])
    wait_until(lambda: daemon.metric("milterd_store_up") == 0)
    assert data.read_bytes() == damaged
    shutil.copy(good, data) if running else os.rename(good, data)
    daemon.wait_until(lambda: is_scored(daemon), "scoring to resume")
    wait_until(lambda: daemon.metric("milterd_store_up") == 1)


def test_restore_mends_a_damaged_store_under_the_running_daemon(start_daemon, open_path):
    daemon = start_daemon(store=copy_of_store(open_path))
    daemon.run("backup", open_path / "backup")
    DAMAGE["cut short"](daemon.store / "data.mdb")
    daemon.wait_for_log("error=store", times=2)  # the worker and the metrics process
    daemon.run("restore", open_path / "backup")
    daemon.wait_until(lambda: is_scored(daemon), "scoring to resume")


def test_a_damaged_record_costs_only_its_own_user_until_it_is_restored(start_daemon, open_path):
    daemon = start_daemon(store=copy_of_store(open_path))
    daemon.run("backup", open_path / "backup")
    put_raw(daemon.store / "data.mdb", b"models", BOB.encode(), b"no model at all")
    with MilterClient(daemon.address["milter"]) as client:
        assert client.send(NEWSLETTER, [BOB]).added == []
        assert client.send(NEWSLETTER, [ALICE]).header("X-Spam-Status").endswith("model=personal")
    daemon.run("restore", open_path / "backup")
    daemon.wait_until(lambda: is_scored(daemon), "scoring to resume")


def is_down(daemon):
    answer = answer_of(daemon)
    return answer and not answer.header("X-Spam-Status") and daemon.metric("milterd_store_up") == 0


def test_a_store_that_is_moved_into_place_is_taken_up(start_daemon, open_path):
    daemon = start_daemon(store=copy_of_store(open_path))
    assert is_scored(daemon)
    os.rename(daemon.store, open_path / "old")
    daemon.wait_until(lambda: is_down(daemon), "the loss to show")
    os.kill(daemon.children()[0], signal.SIGKILL)
    daemon.wait_for_log("started worker", times=2)
    daemon.wait_until(lambda: is_down(daemon), "the new worker")
    assert not daemon.store.exists()
    os.rename(copy_of_store(open_path / "new"), daemon.store)
    daemon.wait_until(lambda: is_scored(daemon), "the new store to be used")


def test_a_lost_file_is_a_fault_also_after_a_restart_until_it_is_restored(start_daemon, open_path):
    daemon = start_daemon(store=copy_of_store(open_path))
    daemon.run("backup", open_path / "backup")
    os.rename(daemon.store / "data.mdb", open_path / "moved")
    daemon.wait_until(lambda: is_down(daemon), "the loss to show")
    daemon.stop()
    daemon = start_daemon(store=daemon.store)
    daemon.wait_for_log("has lost its file data.mdb")
    assert is_down(daemon)
    daemon.run("restore", open_path / "backup")
    daemon.wait_until(lambda: is_scored(daemon), "scoring to resume")


def test_an_empty_store_in_the_place_of_a_full_one_is_reported(start_daemon, open_path):
    daemon = start_daemon(store=copy_of_store(open_path))
    shutil.rmtree(daemon.store)
    Store(str(daemon.store)).close()
    daemon.wait_for_log(f"error=store the store {daemon.store} has been replaced by an empty one")


@pytest.mark.parametrize("put", [os.rename, shutil.copy], ids=["mv", "cp"])
def test_no_lesson_is_lost_when_a_file_is_put_over_the_open_store(start_daemon, open_path, put):
    tell, taught = f"unix:{open_path}/tell.sock", messages("loans", 5)
    daemon, site = start_daemon("--spamd-tell", tell), Site(open_path)
    put(copy_of_store(open_path / "stopped") / "data.mdb", daemon.store / "data.mdb")
    for raw in taught:
        telling = request("TELL", raw, "Message-class: spam", "Set: local", f"User: {CAROL}")
        daemon.wait_until(lambda telling=telling: b" 0 EX_OK" in ask(tell, telling), "the lesson to be taken")
    daemon.wait_until(lambda: is_scored(daemon), "the new file to be used")
    daemon.run("backup", open_path / "backup")
    assert site.evidence(CAROL, *taught) == [Evidence.TAUGHT_SPAM] * 5


def test_a_long_write_does_not_keep_a_new_worker_from_answering(start_daemon, open_path):
    daemon = start_daemon(store=copy_of_store(open_path))

    def while_writing(_):
        os.kill(daemon.children()[0], signal.SIGKILL)
        daemon.wait_for_log("started worker", times=2)
        assert answer_of(daemon).action == "continue"

    with Store(str(daemon.store)) as store:
        store.write(while_writing)
    daemon.wait_until(lambda: is_scored(daemon), "scoring to resume")
    assert daemon.metric("milterd_errors_total", kind="worker_died") == 1


@pytest.mark.parametrize(("faulted", "inside"), [(True, True), (True, False), (False, True)])
def test_only_a_crash_inside_the_store_puts_it_in_quarantine(tmp_path, faulted, inside):
    store, problems = copy_of_store(tmp_path), []
    keeper = StoreKeeper(str(store), problems.append)
    keeper._inside[READING] = inside
    keeper.start(predecessor_faulted=faulted)
    keeper.check()
    assert bool(problems) == (faulted and inside)
    assert not (problems and keeper.store)
    os.utime(store / "data.mdb", (1, 1))
    wait_until(lambda: keeper.check() or keeper.store)
    keeper.close()
