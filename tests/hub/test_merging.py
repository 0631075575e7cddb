"""Two hosts that change the same mailbox, or the site."""

import random
import sys
from contextlib import nullcontext

import pytest

from milterd.core.evidence import Evidence
from milterd.store.database import Table
from tests.servers.postgres import PASSWORD
from tests.sites import ANN, BOB, message, messages

HAM, SPAM = Evidence.TAUGHT_HAM, Evidence.TAUGHT_SPAM
ONE, TWO, THREE = (message(topic, 0) for topic in ("garden", "chess", "boats"))
either_owner = pytest.mark.parametrize("user", [ANN, None], ids=["mailbox", "site"])
either_first = pytest.mark.parametrize("offline_undoes", [True, False], ids=["offline", "online"])


def naming(user):
    return ["--user", user] if user else []


@either_owner
def test_lessons_from_both_sides_of_an_outage_count_and_the_later_label_wins(cluster, user):
    a, b = cluster.a, cluster.b
    b.train(spam=[THREE], user=user)
    with a.cut_off():
        a.train(ham=[THREE], spam=[ONE], user=user)
    b.train(ham=[TWO], user=user)
    a.catch_up()
    assert a.status(user)["messages"]["taught_ham"] == (2 if user else 62)
    assert cluster.evidence(user, ONE, TWO, THREE) == [SPAM, HAM, HAM]
    assert a.records(Table.UNSENT) == {}


@either_owner
@either_first
@pytest.mark.parametrize("command", ["forget", "rollback"])
def test_what_one_side_undid_stays_undone(cluster, user, offline_undoes, command):
    a, b = cluster.a, cluster.b
    a.train(ham=[THREE], user=user)
    a.train(spam=[ONE, THREE], user=user)

    def undo(host):
        host.run(command, *naming(user), *([host.files([ONE])] if command == "forget" else []))

    def teach(host):
        host.train(ham=[TWO], user=user)

    offline, online = (undo, teach) if offline_undoes else (teach, undo)
    with a.cut_off():
        offline(a)
    online(b)
    a.catch_up()
    assert cluster.evidence(user, ONE, TWO, THREE) == [None, HAM, SPAM if command == "forget" else HAM]
    b.attempt("rollback", *naming(user))
    assert cluster.evidence(user, ONE) == [None]


@either_first
def test_a_forgotten_user_keeps_only_what_was_learned_afterwards(cluster, offline_undoes):
    a, b = cluster.a, cluster.b
    a.train(spam=[ONE], user=ANN)
    steps = [
        (not offline_undoes, lambda host: host.train(spam=[TWO], user=ANN)),
        (offline_undoes, lambda host: host.run("forget", "--user", ANN)),
        (not offline_undoes, lambda host: host.train(spam=[THREE], user=ANN)),
    ]
    with a.cut_off():
        for offline, step in steps:
            step(a if offline else b)
    a.catch_up()
    assert a.status(ANN)["messages"]["taught_spam"] == 1
    assert cluster.evidence(ANN, ONE, TWO, THREE) == [None, None, SPAM]


@pytest.mark.parametrize("seed", range(2))
def test_three_hosts_converge_after_any_mix_of_lessons_and_outages(cluster, seed):
    chance, hosts = random.Random(seed), [cluster.a, cluster.b, cluster.host(cluster.url)]
    expected = {ANN: {}, BOB: {}, None: {}}
    for step in range(40):
        host, user = chance.choice(hosts), chance.choice(list(expected))
        lessons, dice = expected[user], chance.random()
        with host.cut_off() if chance.random() < 0.5 else nullcontext():
            if dice < 0.1 and user:
                host.run("forget", "--user", user)
                lessons |= dict.fromkeys(lessons)
            elif dice < 0.35 and lessons:
                host.run("forget", *naming(user), host.files([raw := chance.choice(list(lessons))]))
                lessons[raw] = None
            else:
                host.train(spam=[raw := message("pills", 100 + step)], user=user)
                lessons[raw] = SPAM
    for host in hosts * 2:
        host.catch_up()
    for user, lessons in expected.items():
        assert cluster.evidence(user, *lessons) == list(lessons.values())
    assert [host.models() for host in hosts] == [cluster.models()] * 3


def test_a_host_that_never_knew_a_user_can_forget_them_while_cut_off(cluster):
    a, b = cluster.a, cluster.b
    for user in (ANN, BOB, "carol@example.com"):
        a.maildir(user).fill(messages(f"pills {user}", 3), ".Junk")
    a.night()
    assert a.status()["sharing_users"] == 3
    with b.cut_off():
        b.run("forget", "--user", ANN)
    b.catch_up()
    a.catch_up()
    assert a.holds(ANN) == b.holds(ANN) == set()
    assert (a.status()["sharing_users"], a.status()["can_roll_back"]) == (2, False)


def test_a_host_that_joins_brings_what_it_has_learned(cluster):
    old = cluster.host()
    old.train(messages("chess", 55), messages("loans", 55))
    old.train(spam=[ONE], user=ANN)
    assert old.records(Table.VERSIONS, Table.UNSENT) == {}
    old.use(cluster.url)
    old.catch_up()
    fresh = [message(topic, 500) for topic in ("work", "chess", "pills", "loans")]
    cluster.b.catch_up()
    assert cluster.b.verdicts(fresh) == ["ham", "ham", "spam", "spam"]
    assert cluster.evidence(ANN, ONE) == [SPAM]


def test_one_malformed_state_holds_up_no_other(cluster):
    cluster.a.train(spam=[ONE], user=ANN)
    cluster.sql("UPDATE milterd_states SET ledger = 'x' WHERE owner = %s", ANN.encode())
    b = cluster.b
    for user in (ANN, BOB):
        done = b.attempt(*b.training(spam=[TWO], user=user))
        assert (done.status, f"state of {ANN} is malformed" in done.err) == (1, True)
    assert BOB.encode() in cluster.models()


def test_a_newer_schema_another_scheme_and_a_read_only_role_are_named(cluster):
    cluster.b.train(ham=[TWO])  # or the missing store would be named too
    b, before = cluster.b, cluster.models()
    training = b.training(spam=[ONE])
    b.use(cluster.postgres.url("mx"))
    assert "permission denied" in b.refusal(*training)
    b.use(cluster.url)
    cluster.sql("UPDATE milterd_hub SET scheme = 'other'")
    assert "scheme 'other'" in b.refusal(*training)
    cluster.sql("UPDATE milterd_hub SET version = 99")
    assert "from a newer milterd" in b.refusal(*training)
    assert cluster.models() == before


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://milterd:{0}-wrong@127.0.0.1:{1}/postgres",
        "postgresql://milterd:a@{0}@127.0.0.1:{1}/postgres",
        "postgresql://milterd:{0}/a@127.0.0.1:{1}/postgres",
        "postgresql://milterd:{0}%zz@127.0.0.1:{1}/postgres",
        "postgresql://127.0.0.1:{1}/postgres?password=a&{0}",
        "postgres:milterd:{0}@127.0.0.1:{1}",
    ],
)
def test_no_error_shows_the_password(postgres, site, monkeypatch, url):
    monkeypatch.setenv("MILTERD_HUB", url.format(PASSWORD, postgres.port))
    complaint = site.refusal("rollback")
    assert "the hub" in complaint
    assert PASSWORD not in complaint


def test_psycopg_is_needed_only_with_a_hub(site):
    def uninstall():
        for name in [name for name in sys.modules if name.startswith("milterd.hub")]:
            del sys.modules[name]
        sys.modules["psycopg"] = None

    site.run("rollback", prepare=uninstall)
    site.config.write_text('hub = "postgresql://127.0.0.1:1/none"')
    assert "'milterd[hub]'" in site.refusal("rollback", prepare=uninstall)
