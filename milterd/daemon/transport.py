"""An asyncio transport for a connection that waits in its worker's doorbell.

The loop's own transport takes a task, a libuv handle and three turns of the loop to set up. Postfix
opens a connection for each SMTP session, so that would add a tenth to a message's cost.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from select import EPOLLIN, EPOLLOUT, epoll
from socket import MSG_DONTWAIT, SHUT_WR, SocketType
from typing import Any, TypeAlias

READ_BYTES = 256 * 1024  # a turn of the loop, so that a peer who floods it does not starve the others
HIGH_WATER = 64 * 1024  # with more than this unsent, the protocol is asked to pause

Data: TypeAlias = "bytes | bytearray | memoryview[int]"
Handlers: TypeAlias = dict[int, Callable[[int], object]]  # by descriptor; each takes epoll's events


class Transport(asyncio.Transport):
    """A socket's error, or an exception from the protocol, ends the connection and nothing else."""

    _is_reading = True
    _has_read_all = _has_written_all = _is_closing = _has_ended = _has_paused_protocol = False
    _unsent_bytes, _awaited = 0, EPOLLIN

    def __init__(
        self,
        peer: SocketType,
        protocol: asyncio.Protocol,
        loop: asyncio.AbstractEventLoop,
        doorbell: epoll,
        handlers: Handlers,
    ) -> None:
        self._peer, self._protocol = peer, protocol
        self._loop, self._doorbell, self._handlers = loop, doorbell, handlers
        self._unsent: deque[memoryview] = deque()
        doorbell.register(peer.fileno(), EPOLLIN)
        handlers[peer.fileno()] = self._handle
        try:
            protocol.connection_made(self)
        except Exception:
            self.abort()
            raise

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._peer if name == "socket" else default

    def pause_reading(self) -> None:
        self._is_reading = False
        self._await_events()

    def resume_reading(self) -> None:
        self._is_reading = not (self._is_closing or self._has_read_all)
        self._await_events()

    def write(self, data: Data) -> None:
        sent = 0 if self._unsent else self._send(data)
        if sent == len(data) or self._has_ended:
            return
        self._unsent.append(memoryview(data)[sent:])
        self._unsent_bytes += len(data) - sent
        self._await_events()
        if self._unsent_bytes > HIGH_WATER and not self._has_paused_protocol:
            self._has_paused_protocol = True
            self._protocol.pause_writing()

    def writelines(self, list_of_data: Iterable[Data]) -> None:
        """Small pieces go out together, and large ones are not copied."""
        pieces = list(list_of_data)
        for piece in [b"".join(pieces)] if sum(map(len, pieces)) <= HIGH_WATER else pieces:
            self.write(piece)

    def get_write_buffer_size(self) -> int:
        return self._unsent_bytes

    def write_eof(self) -> None:
        self._has_written_all = True
        if not self._unsent:
            try:
                self._peer.shutdown(SHUT_WR)
            except OSError as error:
                self._end(error)

    def is_closing(self) -> bool:
        return self._is_closing

    def close(self) -> None:
        self._is_closing = True
        if self._unsent:
            self.pause_reading()
        else:
            self._end(None)

    def abort(self) -> None:
        self._end(None)

    def _await_events(self) -> None:
        """epoll reports a hang-up even if asked for nothing, so a socket that awaits nothing leaves it."""
        events = EPOLLIN * self._is_reading | EPOLLOUT * bool(self._unsent)
        if events == self._awaited or self._has_ended:
            return
        if self._awaited:
            self._doorbell.unregister(self._peer)
        if events:
            self._doorbell.register(self._peer, events)
        self._awaited = events

    def _handle(self, events: int) -> None:
        try:
            if self._unsent:
                self._send_unsent()
            if self._is_reading and events != EPOLLOUT:
                self._read()
        except Exception:
            self.abort()
            raise  # to the loop's exception handler

    def _read(self) -> None:
        try:
            data = self._peer.recv(READ_BYTES, MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError as error:
            self._end(error)
            return
        if data:
            self._protocol.data_received(data)
            return
        self._has_read_all = True
        if self._protocol.eof_received():
            self.pause_reading()
        else:
            self.close()

    def _send(self, data: Data) -> int:
        try:
            return self._peer.send(data, MSG_DONTWAIT)
        except BlockingIOError:
            pass
        except OSError as error:
            self._end(error)
        return 0

    def _send_unsent(self) -> None:
        sent = self._send(self._unsent[0])
        if self._has_ended:
            return
        self._unsent_bytes -= sent
        if rest := self._unsent.popleft()[sent:]:
            self._unsent.appendleft(rest)
        if self._unsent:
            return
        self._await_events()
        if self._is_closing:
            self._end(None)
        elif self._has_written_all:
            self.write_eof()
        elif self._has_paused_protocol:
            self._has_paused_protocol = False
            self._protocol.resume_writing()

    def _end(self, error: Exception | None) -> None:
        if self._has_ended:
            return
        self._has_ended = self._is_closing = True
        self._is_reading, self._unsent_bytes = False, 0
        self._unsent.clear()
        del self._handlers[self._peer.fileno()]
        self._peer.close()  # which takes it out of the doorbell
        self._loop.call_soon(self._protocol.connection_lost, error)
        del self._protocol  # which holds us, and would keep its message until the next collection
