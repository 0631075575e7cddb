"""The nightly job on several hosts."""

import os
import re
import shutil
import signal
import time

from milterd.core.evidence import Evidence
from milterd.nightly import night
from tests.servers.process import wait_until
from tests.sites import ANN, BOB, FLAGGED, message, messages, start

USERS = [f"user{number}@example.com" for number in range(12)]


def figures(out):
    return {name: int(number) for name, number in re.findall(r"(\w+)=(\d+)\s", out)}


def start_night(host, prepare=None):
    with (host.path / "out").open("w") as out:
        return start(host.arguments("personalize", "--all", "--maildirs", host.template), out, out, prepare)


def share_mailboxes(cluster):
    for user in USERS:
        cluster.a.maildir(user).fill(messages(user, 5))
    cluster.b.template = cluster.a.template


def test_each_hosts_users_teach_the_one_site_model(cluster):
    for host, users in ((cluster.a, USERS[:2]), (cluster.b, USERS[2:5])):
        for user in users:
            host.maildir(user).fill(messages("pills", 3, 100 * (1 + USERS.index(user))), ".Junk")
    for pid in [start_night(cluster.a), start_night(cluster.b)]:
        assert os.waitpid(pid, 0)[1] == 0
    for host in (cluster.a, cluster.b):
        host.catch_up()
        assert (host.status()["sharing_users"], host.status()["site_spam"]) == (5, 75)


def test_hosts_that_see_the_same_mailboxes_read_each_once(cluster):
    share_mailboxes(cluster)
    hosts = cluster.a, cluster.b
    for pid in list(map(start_night, hosts)):
        assert os.waitpid(pid, 0)[1] == 0
    done = [figures((host.path / "out").read_text()) for host in hosts]
    assert [sum(each[name] for each in done) for name in ("messages", "on_other_hosts")] == [60, 12]

    late = cluster.host(cluster.url)
    late.template = cluster.a.template
    cluster.a.maildir(USERS[0]).add(message("garden", 0))
    assert figures(late.night())["on_other_hosts"] == 11


def test_a_dead_hosts_share_is_picked_up(cluster):
    share_mailboxes(cluster)

    def get_stuck():
        night.scan_or_fail = lambda *_: time.sleep(60)

    stuck = start_night(cluster.a, get_stuck)
    wait_until(lambda: cluster.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"), "a claim")
    survivor = start_night(cluster.b)
    wait_until(lambda: len(cluster.models()) > 1, "the free mailboxes")
    assert len(cluster.models()) < 13
    os.kill(stuck, signal.SIGKILL)
    os.waitpid(stuck, 0)
    assert os.waitpid(survivor, 0)[1] == 0
    assert len(cluster.models()) == 13


def move_ann(cluster):
    """She has rescued one message, and had another forgotten. Bob stays behind."""
    a, b = cluster.a, cluster.b
    rescued, private = message("pills", 100), message("loans", 0)
    a.maildir(BOB).fill(messages("work", 3, 100))
    ann = a.maildir(ANN)
    file = ann.add(FLAGGED + rescued, ".Junk")
    ann.add(private, ".Junk")
    a.night()
    ann.move(file, "")
    a.night()
    a.run("forget", "--user", ANN, a.files([private]))
    shutil.copytree(ann.path, b.path / "mail/example.com/ann/Maildir")
    shutil.rmtree(ann.path.parent)
    return rescued, private


def test_a_mailbox_that_moves_keeps_its_model_and_is_not_dropped_as_gone(cluster):
    raws = move_ann(cluster)
    model = cluster.models()[ANN.encode()]
    cluster.a.night()
    cluster.b.night()
    with cluster.a.cut_off():
        assert figures(cluster.a.night(days_later=31))["dropped"] == 0
    assert figures(cluster.a.night(days_later=32))["dropped"] == 0
    assert cluster.models()[ANN.encode()] == model
    assert cluster.b.evidence(ANN, *raws) == [Evidence.RESCUED, None]


def test_a_mailbox_that_moves_during_an_outage_keeps_its_corrections(cluster):
    raws = move_ann(cluster)
    with cluster.b.cut_off():
        cluster.b.night()
    assert cluster.b.evidence(ANN, *raws) == [Evidence.READ, Evidence.JUNKED]
    cluster.b.night()
    assert cluster.evidence(ANN, *raws) == [Evidence.RESCUED, None]


def test_a_mailbox_that_no_host_has_is_dropped_everywhere(cluster):
    move_ann(cluster)
    cluster.a.night()
    assert figures(cluster.a.night(days_later=31))["dropped"] == 1
    assert ANN.encode() not in cluster.models()
