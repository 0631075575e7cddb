"""Whatever one LMTP client does, another's mail goes through, and nobody is told 5xx."""

import random
import re
from contextlib import ExitStack, suppress

import pytest

from milterd.lmtp.server import MAX_COMMANDS, MAX_RECIPIENTS
from milterd.serving.connections import MAX_MESSAGE_BYTES, MIB
from tests.lmtp.peers import Client
from tests.servers.milterd import peak_memory
from tests.servers.process import connect
from tests.two_users import ALICE, BOB, HAM, SPAM, is_flagged, values
from tests.unharmed import daemon_unharmed


@pytest.fixture(autouse=True)
def _serves_afterwards(daemon):
    with daemon_unharmed(daemon):
        yield
        with Client(daemon.address["lmtp"]) as client:
            assert client.send(HAM, ALICE) == ["250"]


def test_garbage_and_half_sent_messages(daemon, hop):
    opening = b"LHLO a\r\nMAIL FROM:<a>\r\nRCPT TO:<b>\r\n"
    for nonsense in (
        random.Random(0).randbytes(50_000),
        b"DATA\r\nRCPT TO:<a>\r\nMAIL FROM:<a>\r\nAUTH PLAIN\r\nVRFY a\r\n\r\nEHLO a\r\n",
        opening + b"RCPT TO:<a\rb>\r\nRCPT TO:<\xff\r\nRCPT\r\nXFORWARD a\r\nMAIL FROM:<a>\r\n",
        opening + b"RCPT TO:<" + b"a" * 10 * MIB + b">\r\n",
        opening + b"DATA\r\n" + HAM,
        opening + b"DA",
    ):
        with connect(daemon.address["lmtp"]) as peer, suppress(ConnectionError):
            peer.sendall(nonsense)
            peer.settimeout(0.2)
            with suppress(TimeoutError):
                while replies := peer.recv(MIB):
                    assert not re.search(rb"(?m)^5\d\d ", replies)
    assert hop.copies == []


def test_100_000_recipients_are_cut_short(client):
    client.say("MAIL FROM:<>")
    codes = []
    with suppress(ConnectionError):
        while len(codes) < 100_000 and "421" not in codes:
            codes += [reply[:3] for reply in client.say(*[f"RCPT TO:<{ALICE}>"] * 2)]
    assert codes.count("250") == MAX_RECIPIENTS
    assert codes[MAX_RECIPIENTS] == "452"
    assert "421" in codes[:MAX_COMMANDS]


def test_the_most_recipients_all_get_their_copy(client, hop):
    recipients = [f"user{number}@example.com" for number in range(MAX_RECIPIENTS)]
    assert client.send(HAM, *recipients) == ["250"] * MAX_RECIPIENTS
    assert [copy.commands[-1] for copy in hop.copies] == [f"RCPT TO:<{r}>" for r in recipients]


@pytest.mark.parametrize(("line", "lines"), [(10 * MIB, 1), (998, 100_000)])
def test_huge_messages_are_scored_and_come_through_whole(client, hop, line, lines):
    message = SPAM + (b"." * line + b"\r\n") * lines
    assert client.send(message, BOB) == ["250"]
    whole = hop.copies[0].content.endswith(message)
    assert whole
    assert is_flagged(hop.copies[0].content[:2000])


def test_a_message_too_large_for_memory_is_scored_and_comes_through_whole(client, hop):
    message = SPAM + (b"." + b"a" * MIB + b"\r\n") * (MAX_MESSAGE_BYTES // MIB + 1)
    assert client.send(b"X-Spam-Flag: NO\r\n" + message, BOB) == ["250"]
    whole = hop.copies[0].content.endswith(message)
    assert whole
    assert values(hop.copies[0].content[:2000], "X-Spam-Flag") == ["YES"]


def test_endless_headers_are_deferred_and_the_session_stays_in_step(client, hop):
    client.begin(ALICE, BOB)
    for _ in range(MAX_MESSAGE_BYTES // MIB + 1):
        client.socket.sendall(b"a" * MIB)
    assert client.finish(b"\r\n", 2) == ["451", "451"]
    assert client.send(HAM, ALICE) == ["250"]
    assert len(hop.copies) == 1


def test_more_large_messages_than_there_is_room_for_all_get_through(daemon):
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(daemon.address["lmtp"])) for _ in range(8)]
        for client in clients:
            client.begin(ALICE)
            client.socket.sendall(HAM)
        for client in clients * 40:
            client.socket.sendall(b"a" * MIB)
        assert {client.finish(b"\r\n")[0] for client in clients} == {"250"}


def test_abandoned_large_messages_leave_no_memory_behind(daemon):
    for _ in range(12):
        with Client(daemon.address["lmtp"]) as client:
            client.begin(ALICE)
            client.socket.sendall(bytes(50 * MIB))
    assert peak_memory(daemon.children()[0]) < 400 * MIB
