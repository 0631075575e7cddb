"""The row of bench.speed on latency. Messages arrive at random moments, whether or not others are waiting.

The client replays recorded bytes, a message in one write, so that it costs far less than the server.
"""

import gc
import os
import select
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count, cycle
from pathlib import Path
from random import Random

import numpy as np

from bench import stores
from bench.clients import PERSONAL, is_flagged, server_of
from bench.mail import Mail, made_up
from bench.measuring import BenchError, Target, interleaved, print_amount, print_ratio, require_classifying
from bench.peers import Server
from bench.workbench import Workbench
from milterd.milter.wire import CONTINUE
from tests.servers.milter_client import MilterClient
from tests.servers.milterd import Daemon

SIZE, DIFFERENT_MESSAGES = 4500, 100
CONNECTIONS = 64
SECONDS, PATIENCE = 1.0, 30
NIGHT_MAILBOXES, NIGHT_MESSAGES = 10, 200
NIGHT_PRIORITY = ("nice", "-n", 15)  # as in systemd/milterd-nightly.service


class Recorder(MilterClient):
    sent = b""

    def flush(self) -> None:
        self.sent += b"".join(self._unsent)
        super().flush()


def _recorded(server: Server, mails: Sequence[Mail]) -> list[bytes]:
    transcripts, flagged = [], []
    with Recorder(server.address) as client:
        for mail in mails:
            client.flush()
            client.sent = b""
            flagged.append(is_flagged(server, client.send(mail.raw, [stores.USER])))
            transcripts.append(client.sent)
    require_classifying(server.name, flagged, [mail.is_spam for mail in mails])
    return transcripts


def _latencies(
    server: Server, transcripts: Iterator[bytes], rate: float, is_over: Callable[[], bool]
) -> list[float]:
    """In seconds. A message that finds every connection busy is timed from when it was due."""
    with ExitStack() as stack:
        idle = [stack.enter_context(MilterClient(server.address)).socket for _ in range(CONNECTIONS)]
        chance, waiting, latencies, held_up = Random(0), {}, [], False
        due = time.perf_counter()
        while not (over := is_over()) or waiting:
            now = time.perf_counter()
            if not over and idle and due <= now:
                peer = idle.pop()
                waiting[peer] = (due if held_up else now, bytearray())
                peer.sendall(next(transcripts))
                due += chance.expovariate(rate)
            held_up = due <= now and (held_up or not idle)
            can_send = idle and not over
            readable = select.select(list(waiting), [], [], max(due - now, 0) if can_send else PATIENCE)[0]
            if not (readable or can_send):
                raise BenchError("the milter has stopped answering")
            for peer in readable:
                began, reply = waiting[peer]
                reply += (data := peer.recv(4096))
                if reply != CONTINUE or not data:  # that one alone answers DATA
                    if not (PERSONAL.encode() in reply and reply.endswith(CONTINUE)):
                        raise BenchError(f"the milter answered {bytes(reply)!r}")
                    latencies.append(time.perf_counter() - began)
                    del waiting[peer]
                    idle.append(peer)
    return latencies


def _after(seconds: float) -> Callable[[], bool]:
    end = time.perf_counter() + seconds
    return lambda: time.perf_counter() > end


def _night(store: Path, root: Path) -> None:
    result = stores.milterd(
        "personalize", store, "--all", "--maildirs", stores.template_of(root), before=NIGHT_PRIORITY
    )
    if f"updated={NIGHT_MAILBOXES} " not in result.output:
        raise BenchError(f"the nightly job did not publish every model: {result.output}")


def latency(bench: Workbench) -> None:
    store = shutil.copytree(bench.store, bench.directory / "latency-store")
    files = stores.delivered_files(bench.directory / "latency-mail", bench.first.to_time[:NIGHT_MESSAGES])
    newcomers = count(1000)

    def full_load() -> float:
        started = time.perf_counter()
        return len(_latencies(server, transcripts, 1e9, _after(SECONDS))) / (time.perf_counter() - started)

    def beside_night() -> list[float]:
        root = bench.directory / f"night{next(newcomers)}"
        for _ in range(NIGHT_MAILBOXES):
            stores.fill(stores.maildir_of(root, next(newcomers)), files)
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(_night, store, root)
            latencies = _latencies(server, transcripts, rate / 2, job.done)
            job.result()
        return latencies

    with Daemon(bench.directory, store=store) as daemon:
        server = server_of(daemon)
        transcripts = cycle(_recorded(server, next(made_up(bench.first.to_time, SIZE, DIFFERENT_MESSAGES))))
        gc.freeze()  # a collection in the client would count as the server's delay
        os.sync()
        rate = float(np.median(rates := [full_load() for _ in range(bench.rounds)]))
        trials = {
            "": lambda: _latencies(server, transcripts, rate / 2, _after(2 * SECONDS)),
            ", beside the nightly job": beside_night,
        }
        results = interleaved(bench.rounds, trials)
    size = f"{SIZE / 1000:g} KB"
    print_amount("full load of one worker", size, "messages a second", rates)
    for when, rounds in results.items():
        p99, middle = np.transpose([np.percentile(each, [99, 50]) * 1e6 for each in rounds])
        print_ratio(f"p99 / median latency at half load{when}", size, "µs", p99, middle, Target(most=5))
