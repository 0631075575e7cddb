"""A child that serves listening sockets on an event loop, until it is told to drain."""

import asyncio
import logging
import signal
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import uvloop

from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.daemon.rota import Rota
from milterd.daemon.supervisor import DRAIN_SECONDS, Life
from milterd.daemon.transport import Handlers, Transport
from milterd.serving.screener import Screener

TICK_SECONDS = 0.25
ACCEPTS_A_TICK = 64
EVENTS_A_TURN = 16

ProtocolFactory: TypeAlias = Callable[[], asyncio.Protocol]


class Worker:
    def __init__(
        self,
        screener: Screener,
        services: Mapping[socket.socket, ProtocolFactory],
        rota: Rota,
        seat: int,
        load_settings: Callable[[], Settings],
    ) -> None:
        self._screener, self._rota, self._seat, self._load_settings = screener, rota, seat, load_settings
        self._services = services
        self._handlers: Handlers = {
            server.fileno(): partial(self._accept, server, factory) for server, factory in services.items()
        }
        self._doorbell = rota.doorbells[seat]
        self._reloading: asyncio.Task[None] | None = None

    def run(self, life: Life) -> None:
        self._screener.start(life.predecessor_faulted)
        logging.getLogger().addHandler(logging.NullHandler())  # a library's warning must not block on stderr
        self._loop = uvloop.new_event_loop()
        self._loop.set_exception_handler(self._report_exception)
        self._loop.run_until_complete(self._serve(life))

    async def _serve(self, life: Life) -> None:
        stopping = asyncio.Event()
        self._loop.add_signal_handler(signal.SIGTERM, stopping.set)
        self._loop.add_signal_handler(signal.SIGHUP, self._start_reload)
        self._loop.add_reader(self._doorbell.fileno(), self._answer_doorbell)
        for server in self._services:
            self._rota.take_turn(self._seat, server)
        self._rota.present(self._seat)
        life.ready()
        while not (stopping.is_set() or life.orphaned):
            life.beat()
            self._tick()
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK_SECONDS):
                    await stopping.wait()
        await self._drain()

    def _tick(self) -> None:
        self._rota.present(self._seat)
        self._screener.keeper.check()
        if time.monotonic() - self._screener.connections.now >= 1:
            self._screener.connections.sweep()
        for server, factory in self._services.items():  # in case the turn lies with a worker that is stuck
            for _ in range(ACCEPTS_A_TICK):
                if not self._accept(server, factory):
                    break

    def _answer_doorbell(self) -> None:
        for descriptor, events in self._doorbell.poll(0, EVENTS_A_TURN):
            if handle := self._handlers.get(descriptor):  # unless an earlier one has closed it
                handle(events)

    def _accept(self, server: socket.socket, factory: ProtocolFactory, _events: int = 0) -> bool:
        try:
            # `accept` itself spends longer on wrapping the socket than the kernel does on the connection.
            peer = socket.SocketType(socket.AF_UNSPEC, 0, 0, server._accept()[0])  # type: ignore[attr-defined]
            self._rota.pass_turn(self._seat, server)
            Transport(peer, factory(), self._loop, self._doorbell, self._handlers)
        except BlockingIOError:
            return False
        except OSError as error:
            self._screener.error("connection_limit", f"cannot accept a connection: {error.strerror}")
            return False
        except Exception as error:
            self._screener.error("internal", error)
        return True

    async def _drain(self) -> None:
        for server in self._services:
            del self._handlers[server.fileno()]
            server.close()
        connections, deadline = self._screener.connections, time.monotonic() + DRAIN_SECONDS
        while time.monotonic() < deadline:
            await asyncio.sleep(0.05)  # first, so that a message which has only just arrived counts
            connections.drain()
            if not connections.everyone():
                return

    def _start_reload(self) -> None:
        self._reloading = self._loop.create_task(self._reload(after=self._reloading))

    async def _reload(self, after: asyncio.Task[None] | None) -> None:
        if after:
            await asyncio.wait([after])
        try:
            self._screener.reconfigure(await asyncio.to_thread(self._load_settings))  # aliases can be many
        except (MilterdError, OSError) as error:
            self._screener.error("config", f"keeping the old settings: {error}")

    def _report_exception(self, _: object, context: dict[str, Any]) -> None:
        self._screener.error("internal", context.get("exception") or context["message"])
