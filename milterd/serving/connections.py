"""The limits on connections, time and buffered bytes, the same for every listener of a worker.

A protocol uses them like this:

    connection_made     self.connection = screener.admit(LISTENER, transport)
    data_received       self.connection.heard()
    a message begins    self.connection.begin_message()   # SIGTERM now waits for it
    before buffering    if not self.connection.hold(len(data)): ...   # no room: keep no more of it
    after the reply     self.connection.end_message()     # frees what was held
    connection_lost     self.connection.lost()

A connection that breaks a limit has its transport aborted, so the protocol sees `connection_lost`.
"""

import asyncio
import time
from collections.abc import Callable
from operator import attrgetter

from milterd.core.settings import Listen
from milterd.serving.metrics import LISTENERS, ErrorKind, Listener

MIB = 1 << 20
MAX_MESSAGE_BYTES = 128 * MIB  # Postfix's default limit is 10 MB, and large providers take 25 to 50
MAX_HELD_BYTES = 256 * MIB  # by all of a worker's connections
SMALL_BYTES = MIB
RESERVE_BYTES = 64 * MIB  # on top, for small messages only, so that large ones cannot crowd them out
BUSY_GRACE_SECONDS = 60  # a connection with a message in flight counts as this much less idle
STALL_SECONDS = 300  # of silence within a large message; Postfix's own milter_content_timeout


class Connection:
    __slots__ = ("_all", "busy", "held", "last_heard", "listener", "transport")

    def __init__(self, connections: "Connections", listener: Listener, transport: asyncio.Transport) -> None:
        self._all, self.listener, self.transport = connections, listener, transport
        self.busy, self.held, self.last_heard = False, 0, connections.now

    def heard(self) -> None:
        self.last_heard = self._all.now

    def begin_message(self) -> None:
        self.busy = True

    def hold(self, size: int) -> bool:
        """Asks for room for `size` more bytes. A small message always gets it."""
        everyone, held = self._all, self.held + size
        if held > MAX_MESSAGE_BYTES or (held > SMALL_BYTES and everyone.held + size > MAX_HELD_BYTES):
            return False
        if everyone.held + size > MAX_HELD_BYTES + RESERVE_BYTES:
            everyone.drop_largest(size, but=self)
        self.held = held
        everyone.held += size
        return True

    def release(self, size: int) -> None:
        size = min(size, self.held)
        self.held -= size
        self._all.held -= size

    def end_message(self) -> None:
        """Call it once the reply is written: while the worker drains, it closes the connection."""
        self.release(self.held)
        self.busy = False
        if self._all.draining:
            self.transport.close()

    def lost(self) -> None:
        self.release(self.held)
        self._all.open[self.listener].pop(self, None)


class Connections:
    def __init__(self, limits: Listen, report: Callable[[ErrorKind, str], None]) -> None:
        self.limits, self._report = limits, report
        self.open: dict[Listener, dict[Connection, None]] = {listener: {} for listener in LISTENERS}
        self.held, self.draining = 0, False
        self.now = time.monotonic()  # as of the last sweep, which spares a clock call for each read

    def admit(self, listener: Listener, transport: asyncio.Transport) -> Connection:
        """At the limit the newcomer takes the place of the idlest, so idle peers lock nobody out."""
        peers = self.open[listener]
        if len(peers) >= self.limits.max_connections:
            idlest = min(peers, key=lambda peer: peer.last_heard + BUSY_GRACE_SECONDS * peer.busy)
            self._drop(idlest, "connection_limit", f"{len(peers)} are open")
        connection = Connection(self, listener, transport)
        peers[connection] = None
        return connection

    def everyone(self) -> list[Connection]:
        return [connection for peers in self.open.values() for connection in peers]

    def drop_largest(self, needed: int, but: Connection) -> None:
        for connection in sorted(self.everyone(), key=attrgetter("held"), reverse=True):
            if self.held + needed <= MAX_HELD_BYTES + RESERVE_BYTES // 2:
                return
            if connection is not but:
                self._drop(connection, "memory_limit", f"it held {connection.held} bytes")

    def sweep(self) -> None:
        """Closes the connections that have been silent for too long. Call it about once a second."""
        self.now = time.monotonic()
        for connection in self.everyone():
            silence = self.now - connection.last_heard
            stalled = connection.held > SMALL_BYTES and silence > STALL_SECONDS
            if stalled or silence > self.limits.idle_seconds + 1:
                self._drop(connection, "timeout", f"silent for {silence:.0f} s")

    def drain(self) -> None:
        """Closes each connection as soon as it has no message in flight."""
        self.draining = True
        for connection in self.everyone():
            if not connection.busy:
                connection.transport.close()

    def _drop(self, connection: Connection, kind: ErrorKind, why: str) -> None:
        self._report(kind, f"closed a {connection.listener} connection: {why}")
        connection.lost()
        connection.transport.abort()
