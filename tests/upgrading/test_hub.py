"""Hosts that share a hub are upgraded one at a time."""

import os
import signal

import psycopg
import pytest

from milterd.core.evidence import Evidence
from milterd.store.database import Table
from milterd.store.records import is_outdated
from tests.hub.test_following import WAITING, in_background, status_of
from tests.servers.postgres import sql
from tests.servers.process import wait_until
from tests.sites import ANN, BOB, message, messages
from tests.upgrading.released import OldHost, judged

GARDEN, CHESS, BOATS = (message(topic, 0) for topic in ("garden", "chess", "boats"))
JUNK = (True, "personal")


@pytest.fixture
def hosts(postgres, released, open_path):
    """The release runs on the mailbox hosts of Ann and of Bob, and on an MX with the rights it was told."""
    postgres.empty()
    a, b = (OldHost(open_path / name, released, postgres.url()) for name in "ab")
    a.train(messages("work", 60), messages("pills", 60))
    a.train(spam=[GARDEN], user=ANN)
    b.train(spam=[GARDEN], user=BOB)
    sql(postgres.url(), "GRANT SELECT ON milterd_hub, milterd_log, milterd_models TO mx")
    return a, b, OldHost(open_path / "mx", released, postgres.url("mx"))


def serve(start_daemon, host):
    return start_daemon(listeners=["spamd"], config=host.config.read_text(), store=host.store)


def test_mailbox_hosts_first(hosts, postgres, start_daemon):
    a, b, mx = hosts
    with mx.old_daemon() as address:
        wait_until(lambda: judged(address, GARDEN, BOB) == JUNK)
        a.upgrade().train(spam=[CHESS], user=ANN)
        models = sql(postgres.url(), "SELECT model FROM milterd_models")
        assert [is_outdated(model) for (model,) in models] == [False] * 3
        assert a.holds(BOB) <= {Table.MODELS, Table.SHARES}
        for user, raw in ((ANN, BOATS), (BOB, CHESS)):
            done = b.attempt(*b.training(spam=[raw], user=user))
            assert (done.status, "upgrade this host" in done.err) == (1, True)
        assert b.verdicts([CHESS], BOB) == ["spam"]
        assert judged(address, GARDEN, ANN) == JUNK
    daemon = serve(start_daemon, mx.upgrade())
    b.upgrade().catch_up()
    a.catch_up()
    for user, raws in ((ANN, [GARDEN, CHESS, BOATS]), (BOB, [GARDEN, CHESS])):
        assert "learned 0 " in a.train(spam=raws, user=user)
        assert a.evidence(user, *raws) == [Evidence.TAUGHT_SPAM] * len(raws)
        assert a.status(user)["messages"]["taught_spam"] == len(raws)
        daemon.wait_until(
            lambda user=user, raws=raws: (
                {judged(daemon.address["spamd"], raw, user) for raw in raws} == {JUNK}
            ),
            "the MX to have every lesson",
        )
    daemon.wait_until(lambda: sql(postgres.url(), "SELECT 1 FROM milterd_history"), "the MX's history")
    assert "error=hub" not in daemon.log()


def test_a_kill_in_the_middle_leaves_the_hub_to_the_release(hosts, postgres):
    a, b, _ = hosts
    with psycopg.connect(postgres.url()) as blocker:
        blocker.execute("SELECT 1 FROM milterd_hub FOR UPDATE")  # the version is written last
        pid = in_background(a.upgrade(), *a.training(spam=[CHESS], user=ANN))
        wait_until(lambda: sql(postgres.url(), WAITING), "the upgrade to be half done")
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    b.train(spam=[BOATS], user=ANN)
    assert sql(postgres.url(), "SELECT version, to_regclass('milterd_rules') FROM milterd_hub") == [(1, None)]
    pids = [in_background(h.upgrade(), *h.training(spam=[CHESS], user=ANN)) for h in (a, b)]
    assert list(map(status_of, pids)) == [0, 0]
    assert a.verdicts([GARDEN, CHESS, BOATS], ANN) == ["spam"] * 3
    assert sql(postgres.url("mx"), "SELECT count(*) FROM milterd_rules") == [(0,)]


def test_an_mx_first(hosts, postgres, start_daemon):
    a, b, mx = hosts
    with mx.old_daemon() as address:
        wait_until(lambda: judged(address, GARDEN, BOB) == JUNK)
    daemon = serve(start_daemon, mx.upgrade())
    daemon.wait_for_log("upgrade a host whose role may write")
    assert judged(daemon.address["spamd"], message("work", 900), BOB)[0] is False
    b.train(spam=[CHESS], user=BOB)
    a.upgrade().catch_up()
    daemon.wait_until(lambda: judged(daemon.address["spamd"], CHESS, BOB) == JUNK, "the refitted models")


def test_an_mx_that_may_write_refits_from_the_hubs_ledgers(hosts, postgres, start_daemon):
    mx = hosts[2]
    mx.use(postgres.url())
    mx.catch_up()
    daemon = serve(start_daemon, mx.upgrade())
    assert judged(daemon.address["spamd"], GARDEN, BOB) == JUNK


def test_a_host_that_is_upgraded_while_the_hub_is_down_refits_what_it_holds(hosts):
    a, b, _ = hosts
    with a.upgrade().cut_off():
        a.train(spam=[CHESS], user=ANN)
    assert a.verdicts([GARDEN, CHESS], ANN) == ["spam"] * 2
    b.train(spam=[BOATS], user=ANN)
    a.catch_up()
    b.upgrade().catch_up()
    assert [row["verdict"] for row in b.check([GARDEN, CHESS, BOATS], ANN)] == ["spam"] * 3
    assert a.models() == b.models()
    assert not any(map(is_outdated, b.models().values()))


def test_a_host_that_has_left_the_hub_refits_the_mailboxes_that_it_knows(hosts):
    b = hosts[1]
    b.use(None)
    assert b.upgrade().check([GARDEN], BOB)[0]["model"] == "personal"
    b.catch_up()
    assert b.records(Table.OUTDATED) == {}


def test_a_later_label_on_a_host_of_the_release_wins(hosts):
    a, b, _ = hosts
    a.upgrade().train(spam=[GARDEN], user=BOB)
    assert b.attempt(*b.training(ham=[GARDEN], user=BOB)).status == 1
    b.upgrade().catch_up()
    assert b.verdicts([GARDEN], BOB) == ["ham"]
    assert {"taught_ham": 1, "taught_spam": 0}.items() <= b.status(BOB)["messages"].items()


def test_a_host_of_the_release_forgets_a_message_that_another_has_found_again(hosts):
    a, b, _ = hosts
    a.upgrade().train(spam=[GARDEN, CHESS], user=BOB)
    assert b.attempt("forget", "--user", BOB, b.files([GARDEN])).status == 1
    b.upgrade().catch_up()
    assert b.evidence(BOB, GARDEN, CHESS) == [None, Evidence.TAUGHT_SPAM]


def test_mail_that_both_releases_have_read_counts_once(hosts):
    a, b, _ = hosts
    b.template = a.template
    a.maildir(BOB).fill(messages("loans", 10), ".Junk")
    a.upgrade().night()
    assert b.attempt("personalize", "--all", "--maildirs", b.template).status == 1
    b.upgrade().night()
    a.night()
    assert [host.status(BOB)["messages"]["junked"] for host in (a, b)] == [10, 10]
