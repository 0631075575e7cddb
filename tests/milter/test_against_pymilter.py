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

from milterd.core.delivery import Delivery, Envelope
from milterd.core.headers import own_header_names
from tests.milter.test_mtas import FORGED, start_mta
from tests.milter.test_protocol import play
from tests.servers.milter_client import MilterClient, packet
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


def as_mail(client, login, sender, queue_id, recipients, headers, chunks):
    head = b"".join(b"%b: %b\n" % (name.encode(), value) for name, value in headers)
    envelope = Envelope(sender.strip("<>"), tuple(each.strip("<>") for each in recipients), queue_id, True)
    forged = Counter(
        filter(own_header_names("X-Spam").__contains__, (n.lower().encode() for n, _ in headers))
    )
    return Delivery(head + b"\n" + b"".join(chunks), envelope, (*client, bool(login))), forged


def ours(sessions):
    mails = [mail for session in sessions for mail in play(bytes(session))[0]]
    clients = [mail.delivery.connection for mail in mails]
    return [
        (mail.delivery._replace(connection=(client.address, client.helo, client.is_ours)), mail.forged)
        for mail, client in zip(mails, clients, strict=True)
    ]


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
        ((delivery, _),) = ours(sessions)
        with MilterClient(relay) as client:
            client.send(message, [ALICE, BOB], queue_id=delivery.envelope.queue_id)
    real, played = (session[session.index(packet(b"D", b"H")) :] for session in sessions[-2:])
    assert real.replace(packet(b"A") * 2, packet(b"A")) == played


def test_a_login_reads_the_same(witness):
    address, seen = witness
    with recorded(address) as (relay, sessions), MilterClient(relay) as client:
        client.send(HAM, login="ann")
        client.send(HAM)
    assert [delivery.connection[2] for delivery, _ in ours(sessions)] == [True, False]
    assert ours(sessions) == seen()
