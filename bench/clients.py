"""Clients that play mail to a server, one message at a time, and return which ones it flagged."""

import re
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, partial
from itertools import islice

from bench.mail import Feed, Mail
from bench.measuring import BenchError, interleaved, require_classifying, server_cpu
from bench.peers import Server
from bench.stores import USER
from milterd.history.recorder import BATCH_SECONDS
from tests.lmtp.peers import Client, NextHop
from tests.servers.milter_client import Answer, MilterClient, split_message
from tests.servers.milterd import Daemon
from tests.spamd.clients import ask, request

XFORWARD = "XFORWARD NAME=client.example.org ADDR=192.0.2.25 PROTO=ESMTP HELO=client.example.org IDENT=4F2A81"
PERSONAL = "model=personal"
WARM_UP = 200  # messages

Play = Callable[[Server, Sequence[Mail]], list[bool]]

_split = cache(split_message)


def server_of(daemon: Daemon, listener: str = "milter") -> Server:
    return Server("milterd", daemon.address[listener], [daemon.pid])


def costs_of(ways: Mapping[str, tuple[Play, Server]], feed: Feed, rounds: int) -> dict[str, list[float]]:
    """`cpu_a_message` in each round. All ways get the same mail, which is new to their caches."""

    def next_round(play: Play, server: Server, turns: Feed) -> float:
        return cpu_a_message(play, server, next(turns))

    first, *timed = islice(feed, rounds + 1)
    for play, server in ways.values():
        play(server, first[:WARM_UP])  # what a server loads on first use is no cost of a message
    return interleaved(rounds, {name: partial(next_round, *way, iter(timed)) for name, way in ways.items()})


def cpu_a_message(play: Play, server: Server, mails: Sequence[Mail]) -> float:
    """In microseconds, with what milterd leaves to its threads for the log and the history."""
    before = sum(map(server_cpu, server.pids))
    flagged = play(server, mails)
    if server.name == "milterd":
        time.sleep(BATCH_SECONDS + 0.05)
    spent = sum(map(server_cpu, server.pids)) - before
    require_classifying(server.name, flagged, [mail.is_spam for mail in mails])
    return spent / len(mails) * 1e6


def is_flagged(server: Server, answer: Answer) -> bool:
    if answer.action not in ("continue", "accept"):
        raise BenchError(f"{server.name} answered {answer.action} {answer.reply}")
    if server.name.startswith("rspamd"):
        return ("X-Spam", 1, "Yes") in answer.changed
    if PERSONAL not in (answer.header("X-Spam-Status") or ""):
        raise BenchError(f"{server.name} did not score with a personal model: {answer.added}")
    return answer.header("X-Spam-Flag") is not None


def play_milter(
    server: Server,
    mails: Sequence[Mail],
    kept: bool = False,
    recipients: Callable[[], Sequence[str]] = lambda: [USER],
    pause: float = 0,
) -> list[bool]:
    """On one `kept` connection, or on a new one for each message, with a `pause` after each.

    Nagle's algorithm is off. With it, rspamd would idle for 40 ms in each message and milterd not, and a
    server that has idled needs more CPU.
    """
    flagged = []
    for session in [mails] if kept else [[mail] for mail in mails]:
        with MilterClient(server.address) as client:
            client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for mail in session:
                flagged.append(is_flagged(server, client.send(_split(mail.raw), recipients())))
                if pause:
                    time.sleep(pause)
    return flagged


def at_once(clients: int, play: Play, server: Server, mails: Sequence[Mail]) -> list[bool]:
    each = -(-len(mails) // clients)
    shares = [mails[start : start + each] for start in range(0, len(mails), each)]
    with ThreadPoolExecutor(clients) as pool:
        return [flag for flagged in pool.map(play, [server] * clients, shares) for flag in flagged]


def play_spamd(server: Server, mails: Sequence[Mail]) -> list[bool]:
    """As spamc does by default. The protocol has one request for each connection."""
    flagged, evidence = [], PERSONAL.encode() if server.name == "milterd" else b"BAYES_"
    replies = [ask(server.address, request("PROCESS", mail.raw, f"User: {USER}")) for mail in mails]
    for reply in replies:
        if not (verdict := re.match(rb"SPAMD/1.1 0 EX_OK\r\n(?:.*\n)?Spam: (True|False)", reply)):
            raise BenchError(f"{server.name} answered {reply[:80]!r}")
        flagged.append(verdict[1] == b"True")
    if sum(evidence in reply for reply in replies) < 0.9 * len(mails):  # spamd has no view of very short mail
        raise BenchError(f"{server.name} did not use what it has learned")
    return flagged


def play_lmtp(
    server: Server, mails: Sequence[Mail], hop: NextHop, kept: bool, recipients: Sequence[str] = (USER,)
) -> list[bool]:
    """Pipelined, with XFORWARD, and with RSET before a connection is used again, as Postfix does."""
    envelope = ["MAIL FROM:<sender@example.org> BODY=8BITMIME"]
    envelope += [f"RCPT TO:<{each}> ORCPT=rfc822;{each}" for each in recipients]
    hop.copies.clear()
    with Client(server.address) if kept else nullcontext() as lasting:
        for mail in mails:
            with nullcontext(lasting) if kept else Client(server.address) as client:
                client.say(XFORWARD, *envelope, "DATA")
                if (codes := client.finish(mail.raw, len(recipients))) != ["250"] * len(recipients):
                    raise BenchError(f"the LMTP filter answered {codes}")
                client.say("RSET" if kept else "QUIT")
    if not all(PERSONAL.encode() in copy.content for copy in hop.copies):
        raise BenchError("the LMTP filter did not score with a personal model")
    return [b"X-Spam-Status: Yes" in copy.content[:4096] for copy in hop.copies[:: len(recipients)]]
