"""What holds for all the ways in at once."""

import json
import resource
from contextlib import ExitStack

import pytest

from tests.lmtp.peers import Client, NextHop
from tests.servers.milterd import peak_memory
from tests.servers.postfix import snippet
from tests.servers.process import connect
from tests.spamd.clients import ask, request, spamc
from tests.two_users import ALICE, BOB, CAROL, NEWSLETTER, SPAM, copy_of_store, values

MIME = (
    b"From: =?utf-8?q?H=C3=A4fen?= <a@sailing.example>\r\nTo: list@example.com\r\n"
    b"Subject: regatta\r\n\tprize\r\n"
    b"Date: Mon, 5 Jan 2026 10:00:00 +0000\r\nMessage-ID: <1@sailing.example>\r\nMIME-Version: 1.0\r\n"
    b'Content-Type: multipart/mixed;\r\n boundary="b"\r\n\r\n--b\r\nContent-Type: text/html\r\n'
    b"Content-Transfer-Encoding: quoted-printable\r\n\r\n<p>cheap moo=\r\nring</p>\r\n.budget\r\n--b\r\n"
    b"Content-Transfer-Encoding: base64\r\n\r\nY2FzaW5vIGtlZWw=\r\n--b--\r\n"
)


@pytest.fixture
def site(start_daemon, open_path):
    listeners, store = ["milter", "lmtp", "spamd"], copy_of_store(open_path)
    with NextHop() as hop:
        yield start_daemon("--next-hop", hop.address, listeners=listeners, store=store), hop


def test_a_message_and_user_get_one_score_on_every_path(site, start_postfix):
    daemon, hop = site
    postfix = start_postfix(snippet("postfix/milter.main.cf", {"127.0.0.1:8895": daemon.address["milter"]}))
    seen = set()
    for message in (NEWSLETTER, MIME):
        for user in (ALICE, BOB, CAROL):
            by_milter = postfix.relay(message, user)
            with Client(daemon.address["lmtp"]) as client:
                client.send(by_milter, user)
            stored = b"From a@b Mon Jan  5 10:00:00 2026\nReturn-Path: <a@b>\n" + by_milter.replace(
                b"\r", b""
            )
            by_spamd = spamc(daemon.address["spamd"], stored, "-u", user).stdout
            copies = (by_milter, hop.copies.pop().content, by_spamd)
            (status,) = {values(copy, "X-Spam-Status")[0] for copy in copies}
            checked = json.loads(
                daemon.run("check", "--json", "--user", user, "-", input=message.decode()).stdout
            )
            assert f"score={checked['score']:.1f} " in status
            assert f"probability={checked['probability']:.4f} " in status
            seen.add(status)
    assert len(seen) > 3


def test_mail_flows_past_2000_idle_connections_on_lmtp_and_on_spamd(site):
    daemon, _ = site
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    (worker,) = daemon.children()
    with ExitStack() as stack:
        for name, half_sent in (("lmtp", b"LHLO a\r\nMAIL FR"), ("spamd", request("CHECK", SPAM)[:-9])):
            for number in range(2000):
                stack.enter_context(connect(daemon.address[name])).sendall(half_sent * (number % 2))
        with Client(daemon.address["lmtp"]) as client:
            assert client.send(SPAM, BOB) == ["250"]
        assert b"Spam: True" in ask(daemon.address["spamd"], request("CHECK", SPAM))
    print(f"peak memory {peak_memory(worker) >> 20} MiB")
    assert peak_memory(worker) < 150 << 20
