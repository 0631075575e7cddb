"""Hostile peers and huge mail, against a running daemon. Work is judged by CPU time, which is steady."""

import base64
import random
import resource
import threading
from contextlib import ExitStack, suppress

import pytest

from tests.milter.test_protocol import message, offer
from tests.servers.milter_client import Content, MilterClient, packet, split_message
from tests.servers.milterd import cpu_seconds, open_files, peak_memory
from tests.servers.process import connect, wait_until
from tests.two_users import ALICE, HAM, SPAM, copy_of_store
from tests.unharmed import daemon_unharmed

MB = 1_000_000
HEAD, TEXT = split_message(SPAM)


@pytest.fixture
def daemon(start_daemon, open_path):
    daemon = start_daemon(store=copy_of_store(open_path))
    with daemon_unharmed(daemon):
        yield daemon
        assert is_spam(daemon, SPAM)


def is_spam(daemon, mail, recipients=(ALICE,)):
    with MilterClient(daemon.address["milter"]) as client:
        return client.send(mail, recipients).header("X-Spam-Status").startswith("Yes")


def is_closed(peer):
    with suppress(ConnectionError):
        while peer.recv(1 << 16):
            pass
    return True


def behind_an_attachment(size):
    line = base64.b64encode(random.Random(0).randbytes(57)) + b"\r\n"
    attachment = b"Content-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    body = b"--b\r\n" + attachment + b"%b--b\r\n\r\n%b--b--\r\n"
    headers = [(b"Content-Type", b" multipart/mixed; boundary=b")]
    return Content(headers, body % (line * (size // len(line)), TEXT))


def test_garbage_and_false_lengths_end_only_their_own_connection(daemon):
    attacks = [
        random.Random(1).randbytes(5000),
        b"\xff" * 8,
        bytes(8),
        offer() + b"\x7f\xff\xff\xffB",
        message(),
    ]
    for attack in attacks:
        with connect(daemon.address["milter"]) as peer:
            peer.sendall(attack)
            assert is_closed(peer)
    assert daemon.metric("milterd_errors_total", kind="protocol") == len(attacks)


def test_a_peer_may_hang_up_anywhere(daemon):
    (worker,), stream = daemon.children(), offer() + message()
    assert is_spam(daemon, SPAM)
    files = open_files(worker)
    for end in range(len(stream) + 1):
        with connect(daemon.address["milter"]) as peer:
            peer.sendall(stream[:end])
    assert is_spam(daemon, SPAM)
    wait_until(lambda: open_files(worker) <= files, "the connections to be closed")


def test_mail_flows_past_2000_idle_and_half_sent_connections(daemon):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    (worker,) = daemon.children()
    with ExitStack() as stack:
        for number in range(2000):
            stack.enter_context(connect(daemon.address["milter"])).sendall(
                (offer() + b"\0\x10\0\0Bclaims a megabyte") * (number % 2)
            )
        assert is_spam(daemon, SPAM)
        assert open_files(worker) > 2000
    assert peak_memory(worker) < 150 * MB


def test_at_the_connection_limit_the_idlest_makes_way(start_daemon):
    daemon = start_daemon(config="[listen]\nmax_connections = 5")
    with ExitStack() as stack:
        in_flight = stack.enter_context(MilterClient(daemon.address["milter"]))
        in_flight.begin(HAM)
        idle = [stack.enter_context(MilterClient(daemon.address["milter"])) for _ in range(20)]
        assert is_closed(idle[0].socket)
        assert in_flight.finish().header("X-Spam-Status")
        assert idle[-1].send(HAM).header("X-Spam-Status")
    assert daemon.metric("milterd_errors_total", kind="connection_limit") == 16


def test_a_silent_connection_is_closed(start_daemon):
    daemon = start_daemon(config="[listen]\nidle_seconds = 1")
    with connect(daemon.address["milter"]) as peer:
        peer.sendall(offer()[:-1])
        assert is_closed(peer)
    assert daemon.metric("milterd_errors_total", kind="timeout") == 1


def test_a_peer_that_never_reads_is_not_buffered_for(start_daemon, open_path):
    daemon = start_daemon("--milter", f"unix:{open_path}/m", listeners=())
    with connect(f"unix:{open_path}/m") as peer:
        peer.sendall(offer(2, 0x3F, 0x7F))
        peer.settimeout(1)
        with pytest.raises(TimeoutError):
            peer.sendall(packet(b"H") * 4_000_000)
        before = cpu_seconds(daemon.children()[0])
        with pytest.raises(TimeoutError):
            peer.sendall(packet(b"H") * 100_000)
        assert cpu_seconds(daemon.children()[0]) - before < 0.1


def test_messages_sent_without_waiting_are_answered_in_order(daemon):
    large, small = message(body=[TEXT, *[b" " * 60_000] * 6]), message(body=[HAM])
    with connect(daemon.address["milter"]) as peer, peer.makefile("rb") as replies:
        peer.sendall(offer() + (large + small + small) * 3 + packet(b"Q"))
        statuses = replies.read().split(b"X-Spam-Status\0")[1:]
    assert [status[:1] for status in statuses] == [b"Y", b"N", b"N"] * 3


HUGE = {
    "100 MB attachment": lambda: (behind_an_attachment(100 * MB), [ALICE]),
    "100 MB of text": lambda: (Content(HEAD, TEXT * (100 * MB // len(TEXT))), [ALICE]),
    "100,000 headers": lambda: (
        Content(HEAD + [(b"X-%d" % n, b" filler") for n in range(100_000)], TEXT),
        [ALICE],
    ),
    "100,000 forged headers": lambda: (Content(HEAD + [(b"X-Spam-Flag", b" NO")] * 100_000, TEXT), [ALICE]),
    "100,000 recipients": lambda: (SPAM, [f"user{n}@example.com" for n in range(100_000)]),
}


@pytest.mark.parametrize("name", HUGE)
def test_huge_mail_is_scored_quickly(daemon, name):
    (worker,), (mail, recipients) = daemon.children(), HUGE[name]()
    before = cpu_seconds(worker)
    assert is_spam(daemon, mail, recipients)
    spent = cpu_seconds(worker) - before
    print(f"{name}: {spent:.2f} s of CPU, receiving included; peak memory {peak_memory(worker) >> 20} MiB")
    assert spent < 3


def test_many_huge_messages_at_once_stay_in_bounds_and_leave_room_for_small_ones(daemon):
    mail = Content(HEAD, TEXT * (100 * MB // len(TEXT)))
    with ExitStack() as stack:
        clients = [stack.enter_context(MilterClient(daemon.address["milter"])) for _ in range(6)]
        for client in clients:
            client.begin(mail, [ALICE])
            client.flush()
        assert is_spam(daemon, SPAM)
        answers = []
        threads = [threading.Thread(target=lambda c=client: answers.append(c.finish())) for client in clients]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
    print(f"peak memory {peak_memory(daemon.children()[0]) >> 20} MiB")
    assert [answer.header("X-Spam-Flag") for answer in answers] == ["YES"] * 6
    assert daemon.metric("milterd_errors_total", kind="memory_limit") == 4
