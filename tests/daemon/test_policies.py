"""The tag in the Subject, spam for aliases that forward, and policies under a catch-all, behind real MTAs."""

import smtplib
from contextlib import ExitStack

import pytest

from tests.milter.test_mtas import start_mta
from tests.servers.milterd import Daemon
from tests.servers.postfix import Postfix, snippet
from tests.servers.process import free_address, open_directory, wait_until
from tests.two_users import ALICE, BOB, HAM, SPAM, copy_of_store, is_flagged, values

AWAY = "away@example.com"
ALIASES = f"{AWAY} friend@example.net\n@catch.example.com {ALICE}\n"
CONFIG = f"""
forwarded_spam = "%s"
addresses.alias_file = "virtual"
trust.domains = ["example.com"]
policy_for."{BOB}".subject_tag = "[SPAM]"
policy_for."abuse@catch.example.com".enabled = false
"""
BODY = SPAM.partition(b"\r\n\r\n")[2]


def start_site(stack, way, forwarded_spam):
    directory, back = stack.enter_context(open_directory()), free_address()
    (directory / "virtual").write_text(ALIASES)
    options = {"config": CONFIG % forwarded_spam, "store": copy_of_store(directory)}
    daemon = Daemon(directory, "--next-hop", back, listeners=["milter", "lmtp"], **options)
    address = stack.enter_context(daemon).address
    if way == "sendmail":
        return stack.enter_context(start_mta(way, address["milter"]))
    main, master = f"smtpd_milters = inet:{address['milter']}\n", ""
    if way == "lmtp":
        main = snippet("postfix/filter.main.cf", {"127.0.0.1:10025": address["lmtp"]})
        master = snippet("postfix/filter.master.cf", {"127.0.0.1:10026": back})
    return stack.enter_context(Postfix(f"{main}virtual_alias_maps = texthash:{directory}/virtual", master))


@pytest.fixture(scope="module", params=["milter", "lmtp", "sendmail"])
def mta(request):
    with ExitStack() as stack:
        yield start_site(stack, request.param, "hold")


def held(mta):
    if isinstance(mta, Postfix):
        return [each for each in mta.queue() if each["queue_name"] == "hold"]
    return [*mta.directory.glob("queue/hf*")]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (b"Subject: =?utf-8?q?Gr=C3=BC=C3=9Fe?=\r\n", "[SPAM] =?utf-8?q?Gr=C3=BC=C3=9Fe?="),
        (b"subject: [SPAM] again\r\n", "[SPAM] again"),
        (b"", "[SPAM]"),
    ],
)
def test_flagged_mail_gets_the_tag_once(mta, header, expected):
    head = b"".join(line for line in SPAM.removesuffix(BODY).splitlines(True) if b"Subject" not in line)
    assert values(mta.relay(header + head + BODY, BOB), "Subject") == [expected]


def test_ham_and_other_users_mail_keep_their_subject(mta):
    assert mta.relay(HAM, BOB).endswith(HAM)
    assert mta.relay(SPAM, ALICE).endswith(SPAM)


def test_only_spam_that_would_leave_the_site_is_held(mta):
    assert mta.relay(HAM, AWAY).endswith(HAM)
    assert not held(mta)
    mta.send(SPAM, AWAY)
    wait_until(lambda: held(mta), explain=mta.log)
    mta.send(SPAM, AWAY, ALICE)
    assert ALICE in mta.delivered()[0].recipients


def test_opting_out_one_address_leaves_the_rest_of_a_catch_all_filtered(mta):
    assert b"X-Spam" not in mta.relay(SPAM, "abuse@catch.example.com")
    assert is_flagged(mta.relay(SPAM, "other@catch.example.com"))


def test_the_milter_can_refuse_it_instead():
    with ExitStack() as stack:
        mta = start_site(stack, "milter", "reject")
        with pytest.raises(smtplib.SMTPDataError, match="550"):
            mta.send(SPAM, AWAY)
        assert is_flagged(mta.relay(SPAM, AWAY, ALICE))
