"""What the releases of today's store format wrote, in today's hands. No step of an upgrade runs."""

import json
import shutil

import pytest

from milterd.core.evidence import Evidence
from tests.servers.process import open_directory
from tests.sites import ANN, BOB, messages
from tests.upgrading.released import OF_THIS_FORMAT, OldHost, judged, unpacked_release
from tests.upgrading.two_mailboxes import RESCUED, SAILING, TAUGHT, assert_personal, live_a_while


@pytest.fixture(scope="module", params=OF_THIS_FORMAT)
def learned(request):
    with unpacked_release(OF_THIS_FORMAT[request.param]) as release, open_directory() as path:
        site = OldHost(path / "site", release)
        assert request.param in site.run("--version")
        live_a_while(site)
        site.run("block", "--user", BOB, "nuisance.example")
        with site.old_daemon() as address:
            assert judged(address, SAILING, BOB) == (True, "personal")
        yield site


@pytest.fixture
def site(learned, open_path):
    """A copy of that site, which runs the present code."""
    site = OldHost(open_path / "site", None)
    shutil.copytree(learned.store, site.store)
    site.template = learned.template
    return site


def test_its_models_rules_and_history_serve_as_they_are(site, learned):
    assert_personal(site)
    assert site.models() == learned.models()
    assert "nuisance.example" in site.run("rules", "--user", BOB)
    [line] = site.run("history", "--json", "--user", BOB).splitlines()
    assert json.loads(line)["verdict"] == "spam"


def test_its_lessons_are_found_again_and_outlast_a_refit(site):
    assert "learned 1 " in site.train(messages("work", 61))
    site.night()
    assert "forgot 1 message" in site.run("forget", "--user", ANN, site.files([TAUGHT]))
    site.train(spam=[TAUGHT], user=ANN)
    assert site.evidence(ANN, RESCUED) == [Evidence.RESCUED]
    assert_personal(site)


def test_a_rollback_undoes_its_last_lesson(site):
    site.run("rollback", "--user", ANN)
    assert {"rescued": 1, "taught_spam": 0}.items() <= site.status(ANN)["messages"].items()
    assert site.verdicts([RESCUED], ANN) == ["ham"]


def test_its_backup_is_restored(site, learned):
    shutil.rmtree(site.store)
    site.run("restore", learned.path / "backup")
    assert_personal(site)
