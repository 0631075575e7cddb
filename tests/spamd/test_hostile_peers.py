"""Whatever one spamd client does, it gets a clear answer, and the next is served."""

import random
import zlib

import pytest

from milterd.serving.connections import MAX_MESSAGE_BYTES, MIB
from tests.servers.milterd import peak_memory
from tests.servers.process import connect
from tests.spamd.clients import ask, request
from tests.two_users import HAM, SPAM
from tests.unharmed import daemon_unharmed


@pytest.fixture(autouse=True)
def _serves_afterwards(daemon, address):
    with daemon_unharmed(daemon):
        yield
        assert b"Spam: True" in ask(address, request("CHECK", SPAM))


def test_garbage_false_lengths_and_half_sent_requests(address):
    whole = request("PROCESS", HAM)
    for nonsense in (
        random.Random(0).randbytes(MIB),
        b"a" * 10 * MIB,
        whole[:9],
        whole[:-1],
        whole + b"more",
    ):
        assert ask(address, nonsense).startswith(b"SPAMD/1.0 76 ")
    assert ask(address, b"") == ask(address, b"SKIP SPAMC/1.5\r\n\r\n") == b""
    with connect(address) as peer:
        peer.sendall(b"CHECK SPAMC/1.5\r\nContent-length: 999999999999\r\n\r\n")
        assert peer.recv(100).startswith(b"SPAMD/1.0 65 the message is over")


def test_a_zlib_bomb_is_refused_while_others_are_served(daemon, address):
    deflater = zlib.compressobj()
    first, further = (deflater.compress(bytes(MIB)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    bomb = request("CHECK", first + further * 1000, "Compress: zlib")
    peers = [connect(address) for _ in range(10)]
    for peer in peers:
        peer.sendall(bomb)
    assert b"Spam: False" in ask(address, request("CHECK", HAM))
    for peer in peers:
        with peer:
            assert b"the message is " in peer.recv(100)
    assert daemon.metric("milterd_unscored_total", reason="too_large") == 10


@pytest.mark.parametrize(("line", "lines"), [(10 * MIB, 1), (998, 100_000)])
def test_huge_messages_are_scored_and_come_back_whole(address, line, lines):
    message = SPAM + (b"." * line + b"\r\n") * lines
    reply = ask(address, request("PROCESS", message))
    whole = reply.endswith(message)
    assert whole
    assert b"Spam: True" in reply[:100]


def test_an_endless_message_is_refused(address):
    reply = ask(address, b"CHECK SPAMC/1.5\r\n\r\n" + bytes(MAX_MESSAGE_BYTES + MIB))
    assert b"the message is " in reply


def test_clients_that_never_read_their_reply_hold_bounded_memory(daemon, address):
    data, peers = request("PROCESS", HAM + bytes(40 * MIB)), [connect(address) for _ in range(25)]
    for peer in peers:
        peer.sendall(data)
    assert b"Spam: True" in ask(address, request("CHECK", SPAM))
    for peer in peers:
        peer.close()
    assert peak_memory(daemon.children()[0]) < 600 * MIB
