"""One search covers all hosts, through a real PostgreSQL."""

import json
import time
from contextlib import closing

import msgpack
import pytest

from milterd.core.evidence import Evidence
from milterd.core.settings import Settings
from milterd.history.acts import note_acts
from milterd.history.expiry import DAY
from milterd.hub.connection import Hub, HubError
from milterd.hub.history import exchange
from tests.history.samples import ANN, BOB, entry, find, write
from tests.hub.conftest import cluster, postgres
from tests.servers.process import wait_until
from tests.sites import messages

__all__ = ["cluster", "postgres"]


def settings_of(host):
    host.store.mkdir(exist_ok=True)
    return Settings(store=str(host.store), hub=host.url)


def trade(*hosts):
    for settings in hosts:
        with closing(Hub(settings.hub)) as hub:
            while exchange(hub, settings):
                pass


def test_an_mxs_verdicts_are_found_elsewhere_and_erased_everywhere(cluster):
    mx = cluster.mx()
    at_mx, at_a = settings_of(mx), settings_of(cluster.a)
    flagged, _ = write(at_mx, entry(ANN, "flag"), entry(BOB))

    def seen_by(host):
        return [json.loads(line) for line in host.run("history", "--json").splitlines()]

    wait_until(lambda: len(seen_by(cluster.a)) == 2, explain=mx.daemon.log)
    note_acts(at_a, ANN, [(flagged.message_id, Evidence.RESCUED, time.time())])
    trade(at_a)
    wait_until(lambda: find(at_mx, mailbox=ANN)[0].mistake == "rescued", explain=mx.daemon.log)
    assert [row["later"] and row["later"]["act"] for row in seen_by(cluster.b)] == [None, "rescued"]

    cluster.a.train(messages("work", 2), user=ANN)
    cluster.a.run("forget", "--user", ANN, "--yes")
    wait_until(lambda: not find(at_mx, mailbox=ANN), explain=mx.daemon.log)
    assert [row["user"] for row in seen_by(cluster.b)] == [BOB]
    assert cluster.sql("SELECT mailbox FROM milterd_history") == [(BOB.encode(),)]
    with closing(Hub(mx.url)) as hub:
        for statement in ("DELETE FROM milterd_history", "UPDATE milterd_models SET model = NULL"):
            with pytest.raises(HubError, match="permission denied"):
                hub.run(statement)


def test_repeats_damage_and_old_records_do_no_harm(cluster):
    a, b = settings_of(cluster.a), settings_of(cluster.b)
    write(a, entry(age=40 * DAY), *(entry() for _ in range(1500)))
    damaged = [b"\xc1", msgpack.packb(7), msgpack.packb(entry(score="high")), msgpack.packb(entry(author=1))]
    for number, record in enumerate(damaged, 1):
        cluster.sql("INSERT INTO milterd_history VALUES (1, %s, '', %s, 0, %s)", number, time.time(), record)
    trade(a, b, a, b)
    assert len(find(b)) == len(find(b, mailbox=ANN)) == 1500
    assert cluster.sql("SELECT count(*) FROM milterd_history") == [(1504,)]
