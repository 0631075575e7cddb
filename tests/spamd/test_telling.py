"""Learning through TELL, from spamc and from moves in a real Dovecot."""

import asyncio
import os
import signal
from types import SimpleNamespace

import pytest

from milterd.core.evidence import Evidence
from milterd.core.settings import Settings
from milterd.learning.learner import Learner
from milterd.spamd import telling
from milterd.store.database import Store
from tests.servers.dovecot import MAIL_USER, VERSIONS, Dovecot
from tests.servers.process import wait_until
from tests.sites import Site
from tests.spamd.clients import ask, request, spamc
from tests.two_users import CAROL, copy_of_store, mail

GARDEN = mail("garden")
OPTED_OUT = '[policy_for."optout@example.com"]\nenabled = false'
LEARN = ("Message-class: spam", "Set: local")


@pytest.fixture
def tell_socket(open_path):
    return open_path / "tell.sock"


@pytest.fixture
def daemon(start_daemon, open_path, tell_socket):
    config, store = f'[listen]\ntell_group = "{MAIL_USER}"\n{OPTED_OUT}', copy_of_store(open_path)
    return start_daemon(
        "--spamd-tell", f"unix:{tell_socket}", listeners=["spamd"], config=config, store=store
    )


def score(daemon, user=CAROL):
    return float(spamc(daemon.address["spamd"], GARDEN, "-c", "-u", user).stdout.partition(b"/")[0])


def test_the_ordinary_listener_learns_nothing(daemon, address):
    before = score(daemon)
    assert ask(address, request("TELL", GARDEN, *LEARN, f"User: {CAROL}")).startswith(b"SPAMD/1.0 69 TELL is")
    assert score(daemon) == before


def test_spamc_teaches_one_user_and_forgets(daemon, tell_socket):
    before = score(daemon)
    assert b"successfully" in spamc(f"unix:{tell_socket}", GARDEN, "-L", "spam", "-u", CAROL).stdout
    assert score(daemon) > before == score(daemon, "dave@example.com")
    assert b"successfully" in spamc(f"unix:{tell_socket}", GARDEN, "-L", "forget", "-u", CAROL).stdout
    assert score(daemon) == before


def test_an_unclear_lesson_is_refused(daemon, tell_socket):
    user = f"User: {CAROL}"
    for data, cause in (
        (request("TELL", GARDEN, *LEARN), b"76 TELL needs a User"),
        (request("TELL", GARDEN, *LEARN, user, "Remove: local"), b"76 TELL needs either"),
        (request("TELL", GARDEN, user, "Set: local", "Message-class: eggs"), b"76 Message-class"),
        (request("TELL", b"", *LEARN, user), b"65 the message is empty"),
    ):
        assert cause in ask(f"unix:{tell_socket}", data)


def test_nothing_is_stored_of_a_user_who_has_opted_out(daemon, tell_socket, open_path):
    before = Site(open_path).records()
    for user, lesson in (("optout+x@example.com", "spam"), ("move:optout@example.com", "ham")):
        for each in (lesson, "forget"):
            done = spamc(f"unix:{tell_socket}", GARDEN, "-L", each, "-u", user)
            assert (done.returncode, b"successfully" in done.stdout) == (0, False)
    assert Site(open_path).records() == before
    daemon.wait_for_log("reason=opted_out", 4)


@pytest.mark.parametrize(("version", "prefix"), list(zip(VERSIONS, ("", "INBOX."), strict=True)))
def test_a_move_in_dovecot_takes_effect_at_once(daemon, tell_socket, version, prefix):
    assert (tell_socket.group(), tell_socket.stat().st_mode & 0o777) == (MAIL_USER, 0o660)
    assert (daemon.store / "data.mdb").stat().st_mode & 0o077 == 0
    with Dovecot(tell_socket=tell_socket, version=version, prefix=prefix) as dovecot:
        dovecot.deliver(CAROL, GARDEN)
        before, site = score(daemon), Site(daemon.store.parent)
        dovecot.move(CAROL, "INBOX", "Junk")
        wait_until(lambda: score(daemon) > before, "the refit", explain=dovecot.log)
        dovecot.move(CAROL, "Junk", "Rubbish")
        assert site.evidence(CAROL, GARDEN) == [Evidence.JUNKED]
        dovecot.move(CAROL, "Rubbish", "Junk")
        dovecot.move(CAROL, "Junk", "INBOX")
        assert site.evidence(CAROL, GARDEN) == [Evidence.RESCUED]
        wait_until(lambda: score(daemon) < before, "the refit")
        daemon.stop()
        dovecot.move(CAROL, "INBOX", "Junk")
        assert (len(dovecot.messages(CAROL)), len(dovecot.messages(CAROL, "Junk"))) == (0, 1)


def tell_of_moves(tell_socket, raws):
    for raw in raws:
        assert b"DidSet" in ask(f"unix:{tell_socket}", request("TELL", raw, *LEARN, f"User: move:{CAROL}"))


def test_messages_that_are_moved_together_share_one_refit(open_path, monkeypatch):
    refits, refit = [], Learner.refit_if_due
    monkeypatch.setattr(Learner, "refit_if_due", lambda *given: refits.append(refit(*given)[0].published))
    monkeypatch.setattr(telling, "PAUSE_SECONDS", 0)
    with Store(str(copy_of_store(open_path))) as store:
        screener = SimpleNamespace(store=store, settings=Settings(store=store.path))

        async def move_many():
            for number in range(30):
                telling._carry_out(screener, CAROL, mail("garden", number), "spam", is_move=True)
            await asyncio.sleep(0.01)

        asyncio.run(move_many())
    assert refits == [True]


def test_a_run_of_moves_reaches_the_model_even_if_the_daemon_dies(daemon, tell_socket, open_path):
    site, raws = Site(open_path), [mail("garden", number) for number in range(20)]
    tell_of_moves(tell_socket, raws[:10])
    wait_until(lambda: site.status(CAROL)["waiting"] == 0, "the refit")
    tell_of_moves(tell_socket, raws[10:])
    os.killpg(daemon.pid, signal.SIGKILL)
    assert site.evidence(CAROL, *raws) == [Evidence.JUNKED] * 20
    site.maildir(CAROL)
    site.night()
    assert site.status(CAROL)["waiting"] == 0
