"""The milter behind real MTAs, with the snippets of conf/."""

import smtplib
import time
from contextlib import ExitStack

import pytest

from tests.servers.milterd import Daemon
from tests.servers.postfix import Postfix, snippet
from tests.servers.process import free_address, open_directory
from tests.servers.sendmail import Sendmail
from tests.signing import is_intact, signed
from tests.two_users import ALICE, BOB, CAROL, NEWSLETTER, SPAM, copy_of_store, is_flagged, values

STRICT = "strict@example.com"
CONFIG = f'[policy_for."{STRICT}"]\nreject_at = 0.9\n'
FORGED = (
    b"X-Spam-Flag: NO\r\nx-spam-status: No,\r\n\tforged\r\nX-Spam-Flags: kept\r\nX-SPAM-FLAG : forged\r\n"
)


def start_mta(name, address):
    if name == "sendmail":
        return Sendmail(snippet("sendmail/milterd.mc", {"8895": address.rpartition(":")[2]}))
    address = address if address.startswith("unix:") else f"inet:{address}"
    settings = snippet("postfix/milter.main.cf", {"inet:127.0.0.1:8895": address})
    return Postfix(settings + ("milter_protocol = 2" if name == "postfix-protocol-2" else ""))


@pytest.fixture(scope="module", params=["postfix", "postfix-unix", "postfix-protocol-2", "sendmail"])
def site(request):
    with ExitStack() as stack:
        directory = stack.enter_context(open_directory())
        address = f"unix:{directory}/milter.sock" if request.param == "postfix-unix" else free_address()
        options = {"listeners": (), "config": CONFIG, "store": copy_of_store(directory)}
        daemon = stack.enter_context(Daemon(directory, "--milter", address, **options))
        yield daemon, stack.enter_context(start_mta(request.param, address))


@pytest.fixture
def mta(site):
    return site[1]


def test_one_message_is_ham_for_one_user_and_spam_for_another(site):
    daemon, mta = site
    wanted, junk = mta.relay(NEWSLETTER, ALICE), mta.relay(NEWSLETTER, "Bob+lists@example.com")
    assert (is_flagged(wanted), is_flagged(junk)) == (False, True)
    for copy, answer in ((wanted, "No, "), (junk, "Yes, ")):
        (status,) = values(copy, "X-Spam-Status")
        assert status.startswith(answer)
        assert status.endswith("model=personal")
    queue_id = wanted.split(b" id ")[1].split()[0].decode()
    daemon.wait_for_log(f"{queue_id}: listener=milter user={ALICE} verdict=ham score=")


def test_several_recipients_get_one_verdict_that_names_nobody(mta):
    delivered = mta.relay(NEWSLETTER, ALICE, BOB)
    assert values(delivered, "X-Spam-Status")[0].startswith("No, ")
    assert b"alice" not in delivered
    assert b"bob" not in delivered


def test_mail_is_rejected_only_if_every_recipient_would_reject_it(mta):
    with pytest.raises(smtplib.SMTPDataError) as refusal:
        mta.send(SPAM, STRICT)
    assert refusal.value.args == (550, b"5.7.1 Message rejected as spam")
    assert is_flagged(mta.relay(SPAM, STRICT, CAROL))


def test_forged_headers_are_replaced_and_a_dkim_signature_holds(mta):
    message = signed(SPAM + b"trailing space \r\n.dot\r\n\r\n")
    delivered = mta.relay(FORGED + message, ALICE)
    assert values(delivered, "X-Spam-Flag") == ["YES"]
    assert len(values(delivered, "X-Spam-Status")) == 1
    assert values(delivered, "X-Spam-Flags") == ["kept"]
    assert b"forged" not in delivered
    assert delivered.endswith(message)
    assert is_intact(delivered)


def test_several_messages_on_one_connection_do_not_mix(mta):
    with mta.smtp() as client:
        client.sendmail("a@example.org", [BOB], FORGED + NEWSLETTER)
        client.mail("abandoned@example.org")
        client.rcpt(BOB)
        client.rset()
        client.sendmail("b@example.org", [ALICE], NEWSLETTER)
        client.sendmail("c@example.org", [ALICE], SPAM)
    flags = {delivery.sender[0]: values(delivery.content, "X-Spam-Flag") for delivery in mta.delivered(3)}
    assert flags == {"a": ["YES"], "b": [], "c": ["YES"]}


def test_a_large_message_is_scored(mta):
    assert is_flagged(mta.relay(SPAM + (b" " * 900 + b"\r\n") * 3000, ALICE))


@pytest.mark.parametrize("name", ["postfix", "sendmail"])
def test_mail_passes_while_the_daemon_is_down(name):
    with start_mta(name, free_address()) as mta:
        delivered = mta.relay(SPAM, ALICE)
    assert delivered.endswith(SPAM)
    assert not values(delivered, "X-Spam-Status")


@pytest.mark.parametrize("lines", [0, 1000, 2500])
def test_no_message_waits_for_a_delayed_ack(site, lines):
    """The stall would add 40 ms to every message, so even on a busy machine the quickest one shows it."""
    _, mta = site
    message, times = SPAM + (b" " * 78 + b"\r\n") * lines, []
    with mta.smtp() as client:
        while len(times) < 5 or (min(times[2:]) >= 0.035 and len(times) < 60):
            started = time.perf_counter()
            with pytest.raises(smtplib.SMTPDataError):  # a rejected message waits for no disk
                client.sendmail("a@example.org", [STRICT], message)
            times.append(time.perf_counter() - started)
    assert min(times[2:]) < 0.035  # TCP acknowledges the first packets at once


def test_mail_from_a_local_program_passes_unscored(daemon, start_postfix):
    postfix = start_postfix(f"non_smtpd_milters = inet:{daemon.address['milter']}")
    postfix.submit(FORGED + SPAM, "friend@example.org")
    delivered = postfix.delivered()[0].content
    assert values(delivered, "X-Spam-Status") == values(delivered, "X-Spam-Flag") == []
    assert daemon.metric("milterd_unscored_total", reason="authenticated") == 1


def test_mail_from_a_logged_in_user_passes_unscored(daemon, start_postfix):
    postfix = start_postfix(
        f"smtpd_milters = inet:{daemon.address['milter']}\nsmtpd_authorized_xclient_hosts = 127.0.0.1"
    )
    with postfix.smtp() as client:
        assert client.docmd("XCLIENT LOGIN=ann")[0] == 220
        client.sendmail("ann@example.com", [ALICE], FORGED + SPAM)
    delivered = postfix.delivered()[0].content
    assert values(delivered, "X-Spam-Status") == values(delivered, "X-Spam-Flag") == []
    assert daemon.metric("milterd_unscored_total", reason="authenticated") == 1
