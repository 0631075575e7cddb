"""Rules act on every host."""

from tests.servers.process import wait_until
from tests.sites import ANN, message
from tests.spamd.clients import ask, request

WORK = b"From: bob@partner.example\n" + message("work", 99).partition(b"\n")[2]


def wait_for_verdict(mx, is_spam):
    def holds():
        return (
            b"Spam: True" in ask(mx.daemon.address["spamd"], request("CHECK", WORK, f"User: {ANN}"))
        ) == is_spam

    wait_until(holds, f"spam to be {is_spam}", explain=mx.daemon.log)


def senders(host):
    host.catch_up()
    return [line.split()[1] for line in host.run("rules").splitlines()]


def test_a_rule_reaches_an_mx_and_any_host_can_remove_it(cluster):
    mx = cluster.mx()
    cluster.wait_for(mx)
    cluster.a.run("block", "--user", ANN, "partner.example")
    wait_for_verdict(mx, True)
    cluster.b.run("block", "--user", ANN, "--remove", "partner.example")
    wait_for_verdict(mx, False)


def test_the_later_change_wins_though_it_is_sent_first(cluster):
    a, b = cluster.a, cluster.b
    with a.cut_off():
        a.run("block", "one.example", "two.example")
    b.run("allow", "one.example")
    a.catch_up()
    b.catch_up()
    assert a.run("rules") == b.run("rules")
    assert a.run("rules").split() == ["allow", "one.example", "site", "block", "two.example", "site"]


def test_a_forgotten_users_rules_leave_every_host(cluster):
    a, b = cluster.a, cluster.b
    a.run("block", "--user", ANN, "private.example")
    with b.cut_off():
        b.run("block", "--user", ANN, "late.example")
    a.run("forget", "--user", ANN)
    assert senders(b) == senders(a) == []
    assert not cluster.sql("SELECT key FROM milterd_rules WHERE action IS NOT NULL")
    b.run("block", "--user", ANN, "new.example")
    assert senders(a) == ["new.example"]


def test_a_new_hub_gets_the_rules_again(cluster):
    cluster.a.run("block", "one.example")
    cluster.postgres.empty()
    cluster.a.catch_up()
    assert senders(cluster.b) == ["one.example"]
