"""Sessions recorded from real MTAs tell our protocol module and libmilter the same things."""

import pickle
import select
import socket
import sys
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from milterd.core.headers import own_header_names
from milterd.core.text.mime import Walk
from tests.milter.test_mtas import FORGED, start_mta
from tests.milter.test_protocol import play
from tests.servers.milter_client import MilterClient
from tests.servers.process import Process, connect, free_address, require
from tests.two_users import ALICE, BOB, HAM, SPAM

AWKWARD = "X-Priority:\r\nX-Mailer:   three\r\nList-Id: a\r\n\tb\r\n c\r\nUser-Agent: Grüße\r\n".encode()
LONG = HAM + (b"chunks are cut anywhere " * 3 + b"\r\n") * 2000


@contextmanager
def recorded(milter):
    """A relay to `milter`. Gives its address, and a list of all that each connection has sent."""
    sessions, stopping = [], threading.Event()

    def relay(listener):
        while not stopping.is_set():
            with suppress(TimeoutError, ConnectionError), listener.accept()[0] as mta, connect(milter) as far:
                sessions.append(bytearray())
                while data := (source := select.select([mta, far], [], [])[0][0]).recv(1 << 16):
                    sessions[-1] += data if source is mta else b""
                    (far if source is mta else mta).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(0.05)
        thread = threading.Thread(target=relay, args=[listener], daemon=True)
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", sessions
        stopping.set()
        thread.join(10)


@pytest.fixture
def witness(open_path):
    """The address of the pymilter filter, and a function that returns what it has seen since last asked."""
    require(find_spec("Milter"), "pymilter", "apt-get install libmilter-dev, then pip install pymilter")
    address, notes = free_address(), open_path / "notes"

    def seen():
        messages = []
        with notes.open("rb") as file, suppress(EOFError):
            while True:
                messages.append(as_mail(*pickle.load(file)))
        notes.unlink()
        return messages

    command = [sys.executable, Path(__file__).with_name("pymilter_filter.py"), address.split(":")[1], notes]
    server = Process(command, open_path / "witness.log")
    try:
        server.wait_for_listener(address)
        yield address, seen
    finally:
        server.process.kill()  # libmilter takes five seconds to notice SIGTERM
        server.stop()


def as_mail(queue_id, login, recipients, headers, chunks):
    head = b"".join(b"%b: %b\r\n" % (name.encode(), value) for name, value in headers)
    return (
        queue_id.encode(),
        bool(login),
        [address.strip("<>") for address in recipients],
        Walk(head + b"\r\n").headers,
        b"\n\n" + b"".join(chunks),
        Counter(filter(own_header_names("X-Spam").__contains__, (n.lower().encode() for n, _ in headers))),
    )


def ours(sessions):
    mails = [mail for session in sessions for mail in play(bytes(session))[0]]
    return [(m.queue_id, m.authenticated, m.recipients, m.headers, m.body, m.forged) for m in mails]


def converse(mta):
    with mta.smtp() as client:
        client.sendmail("a@example.org", [ALICE, BOB], AWKWARD + FORGED + SPAM, rcpt_options=["NOTIFY=NEVER"])
        client.mail("abandoned@example.org")
        client.rcpt(BOB)
        client.rset()
        client.sendmail("", [BOB], LONG)
        client.sendmail("a@example.org", [ALICE], b"Subject: no body\r\n")
    mta.delivered(3)


@pytest.mark.parametrize("name", ["postfix", "postfix-protocol-2", "sendmail"])
def test_a_session_with_pymilter_reads_the_same_to_us(name, witness):
    address, seen = witness
    with recorded(address) as (relay, sessions), start_mta(name, relay) as mta:
        converse(mta)
    assert len(ours(sessions)) == 3
    assert ours(sessions) == seen()


def test_the_benchmark_client_sends_what_postfix_sends(daemon):
    message = AWKWARD + FORGED + LONG
    with recorded(daemon.address["milter"]) as (relay, sessions):
        with start_mta("postfix", relay) as mta, mta.smtp() as smtp:
            smtp.helo()
            smtp.sendmail("sender@example.org", [ALICE, BOB], message)
        ((queue_id, *_),) = ours(sessions)
        with MilterClient(relay) as client:
            client.send(message, [ALICE, BOB], queue_id=queue_id.decode())
    assert sessions[-2].replace(b"\0\0\0\1A" * 2, b"\0\0\0\1A") == sessions[-1]


def test_a_login_reads_the_same(witness):
    address, seen = witness
    with recorded(address) as (relay, sessions), MilterClient(relay) as client:
        client.send(HAM, login="ann")
        client.send(HAM)
    assert [mail[1] for mail in ours(sessions)] == [True, False]
    assert ours(sessions) == seen()
