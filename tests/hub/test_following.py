"""Daemons that follow the hub, whatever happens to it."""

import os
import signal
import socket
import threading
import time
from contextlib import suppress

import psycopg
import pytest
from xxhash import xxh3_64_digest

from milterd.core.evidence import Evidence
from milterd.hub.connection import Hub, HubError
from milterd.store.database import SITE, Table
from milterd.store.records import pack_model, unpack_model
from tests.servers.postgres import PASSWORD
from tests.servers.process import free_address, wait_until
from tests.sites import ANN, BOB, message, messages, start
from tests.spamd.clients import ask, request

GARDEN = message("garden", 0)
WAITING = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"


def reply(mx, user=ANN):
    return ask(mx.daemon.address["spamd"], request("CHECK", GARDEN, f"User: {user}"))


def in_background(host, *words):
    with (host.path / "out").open("w") as out:
        return start(host.arguments(*words), out, out)


def status_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def test_every_host_scores_alike_though_postgres_dies_in_the_middle_of_publishing(cluster):
    a, b, mxs = cluster.a, cluster.b, [cluster.mx(), cluster.mx()]
    cluster.wait_for(*mxs)
    before = reply(mxs[0])
    with psycopg.connect(cluster.url) as blocker, suppress(psycopg.OperationalError):
        blocker.execute("LOCK milterd_log IN EXCLUSIVE MODE")  # the last table that a publisher writes
        pids = [in_background(h, *h.training(spam=[GARDEN], user=u)) for h, u in ((a, ANN), (b, BOB))]
        wait_until(lambda: len(cluster.sql(WAITING)) == 2, "both to be half done")
        cluster.postgres.kill()
        blocker.execute("SELECT 1")
    assert list(map(status_of, pids)) == [1, 1]
    assert "the hub failed" in (a.path / "out").read_text()
    assert reply(mxs[0]) == before
    wait_until(lambda: mxs[0].daemon.metric("milterd_hub_lag_seconds") > 2, "the lag to grow")
    assert (
        "FAIL  hub          cannot reach the hub" in mxs[0].attempt("doctor", "--spamd", free_address()).out
    )

    cluster.postgres.start()
    for host in (a, b, a):
        host.catch_up()
    cluster.wait_for(*mxs)
    assert before != reply(mxs[0]) == reply(mxs[1])
    for user in (ANN, BOB):
        scores = {(row["score"], row["model"]) for host in (a, b, *mxs) for row in host.check([GARDEN], user)}
        assert [model for _, model in scores] == ["personal"]
    wait_until(lambda: mxs[0].daemon.metric("milterd_hub_lag_seconds") < 2, "the lag to fall")
    assert "ok    hub" in mxs[0].attempt("doctor", "--spamd", free_address()).out
    assert mxs[0].status()["mailboxes"] == 2
    mxs[0].run("report", "--output", cluster.path / "report.html")
    assert PASSWORD not in mxs[0].daemon.log() + mxs[0].daemon.scrape()
    assert {table for table, _ in mxs[0].records()} == {Table.META, Table.MODELS}


def test_a_publisher_that_began_first_and_commits_last_is_not_skipped(cluster):
    a, mx = cluster.a, cluster.mx()
    a.train(ham=[message("work", 99)], user=ANN)
    with psycopg.connect(cluster.url) as blocker:
        blocker.execute("SELECT 1 FROM milterd_states WHERE owner = %s FOR UPDATE", [ANN.encode()])
        slow = in_background(a, *a.training(spam=[GARDEN], user=ANN))
        wait_until(lambda: cluster.sql(WAITING), "it to wait")
        cluster.b.train(spam=[GARDEN], user=BOB)
        cluster.wait_for(mx)
    assert status_of(slow) == 0
    cluster.wait_for(mx)
    assert mx.verdicts([GARDEN], ANN) == ["spam"]


def test_a_forgotten_user_disappears_everywhere(cluster):
    a, b, mx = cluster.a, cluster.b, cluster.mx()
    [terms_before] = cluster.sql("SELECT count(*) FROM milterd_terms")
    a.train(spam=[GARDEN], user=ANN)
    cluster.wait_for(mx)
    assert "and 1 message" in b.run("forget", "--user", ANN)
    assert cluster.sql("SELECT count(*) FROM milterd_terms") == [terms_before]
    cluster.wait_for(mx)
    a.catch_up()
    assert a.holds(ANN) == b.holds(ANN) == mx.holds(ANN) == set()


def test_tell_reaches_an_mx_and_does_not_wait_for_a_hub_that_is_down(cluster):
    mx, tell = cluster.mx(), f"unix:{cluster.path}/tell.sock"
    cluster.a.train(ham=[old := message("chess", 0)], user=ANN)
    cluster.serve(cluster.b, "--spamd-tell", tell)

    def junk(raw):
        assert b" 0 EX_OK" in ask(
            tell, request("TELL", raw, "Message-class: spam", "Set: local", f"User: {ANN}")
        )

    junk(GARDEN)
    wait_until(lambda: mx.verdicts([GARDEN], ANN) == ["spam"], explain=cluster.b.daemon.log)
    cluster.postgres.kill()
    junk(late := message("boats", 0))
    cluster.postgres.start()
    wait_until(lambda: mx.verdicts([late], ANN) == ["spam"], explain=cluster.b.daemon.log)
    assert cluster.evidence(ANN, old, GARDEN, late) == [Evidence.TAUGHT_HAM, *[Evidence.TAUGHT_SPAM] * 2]


def test_a_malformed_model_is_refused_until_a_publisher_replaces_it(cluster):
    mx = cluster.mx()
    cluster.wait_for(mx)
    good = mx.models()
    site = unpack_model(good[SITE])
    bad = pack_model(site._replace(arrays={**site.arrays, "terms": site.arrays["terms"][::-1]}))
    update = "UPDATE milterd_models SET model = %s, checksum = %s, seq = seq + 1"
    cluster.sql("UPDATE milterd_hub SET clock = clock + 1")
    cluster.sql(update, bad, xxh3_64_digest(bad))
    mx.daemon.wait_for_log("refused the hub's model for the site, and kept the old one: its terms are not")
    assert mx.models() == good
    assert mx.daemon.metric("milterd_errors_total", kind="hub") == 1
    cluster.b.catch_up()
    cluster.wait_for(mx)
    assert mx.verdicts(messages("pills", 1, 500)) == ["spam"]


def test_a_hub_restored_from_an_older_backup_is_brought_up_to_date(cluster):
    a, b, mx = cluster.a, cluster.b, cluster.mx()
    a.train(spam=[GARDEN], user=BOB)
    backup = cluster.postgres.dump()
    a.train(spam=[GARDEN], user=ANN)
    a.run("forget", "--user", BOB)
    cluster.wait_for(mx)
    os.kill(follower := mx.daemon.children("hub follower")[0], signal.SIGKILL)
    mx.daemon.wait_until(lambda: mx.daemon.children("hub follower") != [follower], "a new follower")
    cluster.postgres.restore(backup)
    for number in range(5):  # so that the hub's clock passes the one that the others saw
        b.train(spam=[GARDEN], user=f"user{number}@example.com")
    wait_until(lambda: b"user0@example.com" in mx.models(), explain=mx.daemon.log)
    assert (mx.holds(ANN), mx.holds(BOB)) == ({Table.MODELS}, set())
    a.catch_up()
    cluster.wait_for(mx)
    assert cluster.models().keys() & {ANN.encode(), BOB.encode()} == {ANN.encode()}


def test_an_empty_hub_takes_no_model_away_and_is_filled_again(cluster):
    mx = cluster.mx()
    cluster.b.train(spam=[GARDEN], user=ANN)
    cluster.wait_for(mx)
    models = cluster.models()
    cluster.postgres.empty()
    assert "warn  hub          it has no tables" in mx.attempt("doctor", "--spamd", free_address()).out
    cluster.b.train(spam=[GARDEN], user=BOB)
    cluster.let_mx_read()
    wait_until(lambda: mx.holds(BOB), explain=mx.daemon.log)
    assert models.items() <= mx.models().items()
    cluster.a.catch_up()
    assert models.items() <= cluster.models().items()


def test_an_mx_with_a_store_of_its_own_serves_the_hubs_models(cluster):
    mx = cluster.host()
    mx.train(messages("pills", 60), messages("work", 60))
    mx.use(cluster.postgres.url("mx"))
    cluster.wait_for(cluster.serve(mx))


def test_a_connection_that_falls_silent_is_given_up(cluster):
    silent = threading.Event()

    def relay(source, target):
        with suppress(OSError):
            while (data := source.recv(65536)) and not silent.is_set():
                target.sendall(data)

    def proxy():
        ends.append(listener.accept()[0])
        threading.Thread(target=relay, args=ends, daemon=True).start()
        relay(*reversed(ends))

    port = cluster.postgres.port
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ends = [socket.create_connection(("127.0.0.1", port))]
        threading.Thread(target=proxy, daemon=True).start()
        hub = Hub(cluster.url.replace(str(port), str(listener.getsockname()[1])), seconds=1)
        assert hub.run("SELECT 1") == [(1,)]
        silent.set()
        started = time.monotonic()
        with pytest.raises(HubError, match="no answer for 1 seconds"):
            hub.run("SELECT 1")
        assert time.monotonic() - started < 10
        for end in (hub, *ends):
            end.close()
