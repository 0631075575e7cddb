"""Learning through TELL, from spamc and from moves in a real Dovecot."""

import time

import pytest

from tests.servers.dovecot import MAIL_USER, Dovecot
from tests.spamd.clients import ask, request, spamc
from tests.two_users import CAROL, copy_of_store, mail

GARDEN = mail("garden")
LEARN = ("Message-class: spam", "Set: local")


@pytest.fixture
def tell_socket(open_path):
    return open_path / "tell.sock"


@pytest.fixture
def daemon(start_daemon, open_path, tell_socket):
    config, store = f'[listen]\ntell_group = "{MAIL_USER}"', copy_of_store(open_path)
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


def test_a_move_in_dovecot_has_taken_effect_when_it_returns(daemon, tell_socket):
    assert (tell_socket.group(), tell_socket.stat().st_mode & 0o777) == (MAIL_USER, 0o660)
    assert (daemon.store / "data.mdb").stat().st_mode & 0o077 == 0
    with Dovecot(tell_socket=tell_socket) as dovecot:
        dovecot.deliver(CAROL, GARDEN)
        before, started = score(daemon), time.monotonic()
        dovecot.move(CAROL, "INBOX", "Junk")
        print(f"login and move took {time.monotonic() - started:.3f} s")
        junked = score(daemon)
        dovecot.move(CAROL, "Junk", "Trash")
        assert score(daemon) == junked > before, dovecot.log()
        dovecot.move(CAROL, "Trash", "Junk")
        dovecot.move(CAROL, "Junk", "INBOX")
        assert score(daemon) < before
        daemon.stop()
        dovecot.move(CAROL, "INBOX", "Junk")
        assert (len(dovecot.messages(CAROL)), len(dovecot.messages(CAROL, "Junk"))) == (0, 1)
