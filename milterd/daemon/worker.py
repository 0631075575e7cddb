"""A child that serves listening sockets on an event loop, until it is told to drain.

All workers wait on the same sockets, so a connection goes to one that is free.
"""

import asyncio
import logging
import signal
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import uvloop

from milterd.core.settings import Settings
from milterd.daemon.listeners import BACKLOG
from milterd.daemon.supervisor import DRAIN_SECONDS, Heartbeat
from milterd.serving.screener import Screener

TICK_SECONDS = 0.25

ProtocolFactory: TypeAlias = Callable[[], asyncio.Protocol]


class Worker:
    def __init__(
        self,
        screener: Screener,
        services: Mapping[socket.socket, ProtocolFactory],
        fetch_settings: Callable[[], Settings],
    ) -> None:
        self._screener, self._services, self._fetch_settings = screener, services, fetch_settings

    def run(self, heartbeat: Heartbeat) -> None:
        self._screener.start(heartbeat.predecessor_faulted)
        logging.getLogger().addHandler(logging.NullHandler())  # a library's warning must not block on stderr
        loop = uvloop.new_event_loop()
        loop.set_exception_handler(self._report_exception)
        loop.run_until_complete(self._serve(heartbeat))

    async def _serve(self, heartbeat: Heartbeat) -> None:
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        loop.add_signal_handler(signal.SIGTERM, stopping.set)
        loop.add_signal_handler(signal.SIGHUP, lambda: self._screener.reconfigure(self._fetch_settings()))
        servers = [
            await loop.create_server(factory, sock=listening, backlog=BACKLOG)
            for listening, factory in self._services.items()
        ]
        heartbeat.ready()
        while not (stopping.is_set() or heartbeat.orphaned):
            heartbeat.beat()
            self._tick()
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK_SECONDS):
                    await stopping.wait()
        for server in servers:
            server.close()
        await self._drain()
        self._screener.stop()

    def _tick(self) -> None:
        self._screener.keeper.check()
        if time.monotonic() - self._screener.connections.now >= 1:
            self._screener.connections.sweep()

    async def _drain(self) -> None:
        connections, deadline = self._screener.connections, time.monotonic() + DRAIN_SECONDS
        while time.monotonic() < deadline:
            await asyncio.sleep(0.05)  # first, so that a message which has only just arrived counts
            connections.drain()
            if not connections.everyone():
                return

    def _report_exception(self, _: object, context: dict[str, Any]) -> None:
        self._screener.error("internal", context.get("exception") or context["message"])
