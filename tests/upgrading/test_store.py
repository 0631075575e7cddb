"""A store and backups that the release wrote, in today's hands."""

import os
import random
import shutil
import signal
import time

import pytest

from milterd.core.evidence import Evidence
from milterd.core.identity import identity_of
from milterd.core.settings import Settings
from milterd.learning.learner import Learner
from milterd.store.database import SITE, Store, Table
from milterd.store.records import is_outdated
from milterd.store.state import read_all_packed_terms, terms_key
from tests.servers.milter_client import MilterClient
from tests.servers.process import open_directory
from tests.sites import ANN, BOB, message, messages
from tests.store.test_survival import launch, wait_to_be_alone
from tests.upgrading.released import OldHost, judged
from tests.upgrading.two_mailboxes import (
    FOR_ANN,
    PROBES,
    RESCUED,
    SAILING,
    TAUGHT,
    assert_personal,
    live_a_while,
)


@pytest.fixture(scope="module")
def learned(released):
    with open_directory() as path:
        site = OldHost(path / "site", released)
        live_a_while(site)
        yield site


@pytest.fixture
def site(learned, released, open_path):
    """A copy of that site, which still runs the release."""
    site = OldHost(open_path / "site", released)
    shutil.copytree(learned.store, site.store)
    site.template = learned.template
    return site


def outdated(site):
    return {owner for _, owner in site.records(Table.OUTDATED)}


def test_the_first_check_has_personal_models_and_refits_only_what_it_needs(site):
    assert site.upgrade().verdicts(PROBES, ANN) == FOR_ANN
    assert outdated(site) == {BOB.encode()}
    assert_personal(site)
    assert not any(map(is_outdated, site.models().values()))


def test_old_lessons_are_found_again_and_corrections_outlast_the_night(site):
    assert "learned 1 " in site.upgrade().train(messages("work", 61))
    site.night()
    assert site.evidence(ANN, RESCUED) == [Evidence.RESCUED]
    assert site.status(ANN)["messages"]["junked"] == 30
    assert_personal(site)
    assert "forgot 1 message" in site.run("forget", "--user", ANN, site.files([TAUGHT]))
    assert "(1 relabelled)" in site.train(spam=[RESCUED], user=ANN)


def test_a_rollback_undoes_the_last_lesson_from_before_the_upgrade(site):
    assert_personal(site.upgrade())
    site.run("rollback", "--user", ANN)
    assert {"rescued": 1, "taught_spam": 0}.items() <= site.status(ANN)["messages"].items()
    assert [(row["verdict"], row["model"]) for row in site.check([RESCUED], ANN)] == [("ham", "personal")]


def test_the_daemons_first_message_has_its_personal_model(site, start_daemon):
    with Store(str(site.store)) as store:  # so many that the two would otherwise be long in coming

        def add_mailboxes(transaction):
            records = {t: bytes(transaction.get(t, BOB.encode())) for t in (Table.STATUSES, Table.LEDGERS)}
            terms = read_all_packed_terms(transaction, BOB.encode())
            for owner in (b"user%d@example.com" % number for number in range(200)):
                for table, record in {**records, Table.OUTDATED: b""}.items():
                    transaction.put(table, owner, record)
                for content, record in terms.items():
                    transaction.put(Table.TERMS, terms_key(owner, content), record)

        store.write(add_mailboxes)
    daemon = start_daemon(listeners=["milter", "spamd"], store=site.store)
    with MilterClient(daemon.address["milter"]) as client:
        status = client.send(SAILING.replace(b"\n", b"\r\n"), [BOB]).header("X-Spam-Status")
    assert (status.startswith("Yes"), "model=personal" in status) == (True, True)
    assert judged(daemon.address["spamd"], RESCUED, ANN) == (False, "personal")


def test_the_daemon_refits_every_model_by_itself(site, start_daemon):
    daemon = start_daemon(store=site.store)
    daemon.wait_for_log("all models have been refitted")
    assert [is_outdated(record) for record in site.models().values()] == [False] * 3
    assert "error=" not in daemon.log()


def test_a_command_leaves_the_store_to_a_daemon_of_the_release(site):
    with site.old_daemon() as address:
        assert "restart the daemon" in site.upgrade().refusal("status")
        site.run("backup", site.path / "backup")
        assert judged(address, SAILING, BOB) == (True, "personal")
    assert_personal(site)


def test_a_backup_before_the_first_use_is_a_way_back(site, released, open_path):
    site.upgrade().run("backup", open_path / "backup")
    assert_personal(site)
    back = OldHost(open_path / "back", released)
    back.run("restore", open_path / "backup")
    assert_personal(back)
    site.run("backup", open_path / "backup")


@pytest.mark.parametrize("into", ["an upgraded store", "a lost store", "nothing"])
def test_the_releases_backup_is_restored(site, learned, into):
    site.upgrade().run("forget", "--user", ANN)
    if into == "a lost store":
        (site.store / "data.mdb").unlink()
    elif into == "nothing":
        shutil.rmtree(site.store)
    site.run("restore", learned.path / "backup")
    assert not any(map(is_outdated, site.models().values()))
    assert_personal(site)


def test_a_kill_at_any_moment_loses_nothing(site):
    data, words = site.store / "data.mdb", ["forget", site.files(messages("nothing", 1))]
    original, started = data.read_bytes(), time.monotonic()
    site.upgrade().run(*words)
    span, chance, models = time.monotonic() - started, random.Random(1), site.models()
    for _ in range(12):
        with wait_to_be_alone(site):
            data.write_bytes(original)
        pid = launch(site, *words)
        time.sleep(chance.uniform(0, span))
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        site.run(*words)
        assert (site.models(), outdated(site)) == (models, set())


def test_one_damaged_ledger_costs_only_its_own_model(site):
    with Store(str(site.store)) as store:
        store.write(lambda transaction: transaction.put(Table.LEDGERS, BOB.encode(), b"no ledger"))
    done = site.upgrade().attempt("forget", site.files(messages("nothing", 1)))
    assert f"cannot refit the model of {BOB}" in done.err
    assert outdated(site) == set()
    assert {owner for owner, record in site.models().items() if not is_outdated(record)} == {
        SITE,
        ANN.encode(),
    }
    assert site.check([SAILING], BOB)[0]["model"] == "site"


def test_what_the_site_was_taught_still_overrules_its_users(released, open_path):
    site, taught, other = OldHost(open_path / "site", released), message("work", 0), message("pills", 500)
    site.train(messages("work", 60), messages("pills", 60))
    for user in (ANN, BOB):
        site.maildir(user).fill([taught, other], ".Junk")
    site.night()
    site.upgrade().night()
    with Store(str(site.store)) as store:
        shared = Learner(store, Settings()).shared_labels()
    assert {each.label.content for each in shared} == {identity_of(other)}
