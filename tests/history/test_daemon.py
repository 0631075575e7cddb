"""The daemon's side: what it records, and that mail never waits for it."""

import sqlite3
import time
from contextlib import closing

from milterd.core.delivery import Client, Envelope
from milterd.core.outcome import Outcome
from milterd.core.settings import History, Settings
from milterd.history import database, recorder
from milterd.history.acts import erase_user
from tests.history.samples import ANN, BOB, entry, find, write
from tests.servers.milter_client import MilterClient
from tests.servers.process import wait_until
from tests.two_users import HAM, SPAM, copy_of_store

UNSCORED = Outcome(None, ("opted_out",))


def test_it_records_no_text_unless_subjects_are_asked_for(start_daemon, open_path):
    settings = Settings(store=str(copy_of_store(open_path)))
    raw = SPAM.replace(b"Subject: ", b"Subject: Zebra ") + b"giraffe\r\n"
    for config, has_subject in (("", False), ("[history]\nsubjects = true", True)):
        daemon = start_daemon(store=settings.store, config=config)
        with MilterClient(daemon.address["milter"]) as client:
            client.send(raw, ["Ann+x@example.com", BOB], sender="bounces@relay.example", queue_id="Q1")
        daemon.stop()  # at once, so the last batch must be written on the way out
        stored = b"".join(path.read_bytes() for path in daemon.store.glob("history*"))
        assert (b"Zebra" in stored, b"giraffe" in stored) == (has_subject, False)
    found = find(settings, mailbox=ANN)[0].entry
    assert found[1:7] == (
        ANN,
        "Ann+x@example.com",
        "Q1",
        "999@pills.example",
        "bounces@relay.example",
        "pills@pills.example",
    )
    assert (found.action, found.shared_by, bool(found.model_version), bool(found.client_address)) == (
        "flag",
        2,
        True,
        True,
    )
    assert (
        f"from=pills@pills.example message_id=999@pills.example to=Ann+x@example.com,{BOB}\n" in daemon.log()
    )


def test_a_locked_or_broken_history_holds_up_no_mail(daemon):
    settings = Settings(store=str(daemon.store))
    write(settings, entry())
    with MilterClient(daemon.address["milter"]) as client:
        with closing(sqlite3.connect(database.path_of(settings))) as other:
            other.execute("BEGIN IMMEDIATE")
            assert all(client.send(HAM).header("X-Spam-Status") for _ in range(5))
            assert len(find(settings)) == 1
        daemon.wait_until(lambda: len(find(settings)) == 6, "the backlog")

        (broken := daemon.store / "broken").write_bytes(b"not a database" * 100)
        database.remove(settings)
        broken.rename(database.path_of(settings))
        assert all(client.send(HAM).header("X-Spam-Status") for _ in range(3))
        daemon.wait_until(lambda: daemon.metric("milterd_history_dropped_total") == 3, "the count")
        daemon.wait_for_log("delete it to start a new one")

        database.remove(settings)
        client.send(HAM)
        daemon.wait_until(lambda: find(settings), "a new history")


def test_a_full_disk_drops_and_counts_entries(settings, monkeypatch):
    def connect(*arguments, real=database.connect):
        (connection := real(*arguments)).execute("PRAGMA max_page_count = 1")  # no further page
        return connection

    write(settings, entry())
    monkeypatch.setattr(database, "connect", connect)
    dropped, problems = [], []
    (writer := recorder.Recorder(settings, dropped.append, problems.append)).start()
    for turn in (1, 2):
        writer.add(Envelope("", (ANN,) * 300), Client(), recorder.Heading(), UNSCORED)
        wait_until(lambda turn=turn: sum(dropped) == 300 * turn)
    writer.stop()
    assert ["disk is full" in problem for problem in problems] == [True]
    assert len(find(settings)) == 1


def test_a_slow_writer_bounds_the_queue(settings, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_QUEUED", 10)
    dropped = []
    writer = recorder.Recorder(settings, dropped.append, print)
    for _ in range(8):
        writer.add(Envelope("", (ANN, BOB)), Client(), recorder.Heading(), UNSCORED)
    writer.start()
    wait_until(lambda: len(find(settings)) == 10)
    writer.stop()
    assert sum(dropped) == 6


def test_every_entry_is_written_after_a_burst_a_pause_or_a_stop(settings, monkeypatch):
    monkeypatch.setattr(recorder, "BATCH_SECONDS", 0.02)
    monkeypatch.setattr(recorder, "EXPIRY_SECONDS", 3600)  # so that only an entry ends the writer's sleep
    faults, total, rows = [], 0, recorder.ROWS_A_STATEMENT
    (writer := recorder.Recorder(settings, faults.append, faults.append)).start()
    for burst in (1, 1, rows - 1, 1, rows, 2, 3 * rows + 1, 1, 2 * rows + 1):
        wait_until(lambda total=total: len(find(settings)) == total)
        time.sleep(0.04 * (burst == 1))
        for _ in range(burst):
            writer.add(Envelope("", (ANN,)), Client(), recorder.Heading(), UNSCORED)
        total += burst
    writer.stop()
    assert (len(find(settings)), faults) == (total, [])


def test_switching_it_off_deletes_it(settings):
    write(settings, entry())
    (writer := recorder.Recorder(settings._replace(history=History(days=0)), print, print)).start()
    writer.add(Envelope("", (ANN,)), Client(), recorder.Heading(), UNSCORED)
    wait_until(lambda: not database.exists(settings))
    writer.stop()
    assert not database.exists(settings)


def test_erasure_takes_what_the_user_sent_too(settings):
    _, received = write(
        settings,
        entry("friend@example.org", "pass", sender=ANN, reasons=("authenticated",)),
        entry(BOB, sender=ANN),
    )
    assert erase_user(settings, ANN) == 1
    assert [case.entry for case in find(settings)] == [received]
