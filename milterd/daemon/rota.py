"""Has the workers take turns at accepting connections.

Left to the kernel, a shared socket wakes every worker and favours one, and SO_REUSEPORT does not
spread Unix sockets. Here each worker has a doorbell: an epoll set that holds the listening sockets as
one-shot entries. A worker that accepts a connection arms the next worker's entry. That costs one system
call and wakes nobody, and the next connection wakes one worker only. A worker's connections wait in
its doorbell too (see transport.py).
"""

import select
import socket
import time
from collections.abc import Sequence

from milterd.serving.metrics import shared_floats

ARMED = select.EPOLLIN | select.EPOLLONESHOT
ABSENT_SECONDS = 0.6  # a worker that has not reported for so long is passed over


class Rota:
    """Make it before the fork."""

    def __init__(self, seats: int, sockets: Sequence[socket.socket]) -> None:
        self.doorbells = [select.epoll() for _ in range(seats)]
        self._last_present = shared_floats(seats)
        for doorbell in self.doorbells:
            for listening in sockets:
                doorbell.register(listening, select.EPOLLONESHOT)

    def present(self, seat: int) -> None:
        self._last_present[seat] = time.monotonic()

    def take_turn(self, seat: int, listening: socket.socket) -> None:
        self.doorbells[seat].modify(listening, ARMED)

    def pass_turn(self, seat: int, listening: socket.socket) -> None:
        """Only after a successful accept. So a second turn, left by a restart, soon dies out."""
        seats, since = len(self.doorbells), time.monotonic() - ABSENT_SECONDS
        successor = (seat + 1) % seats
        while successor != seat and self._last_present[successor] < since:
            successor = (successor + 1) % seats
        self.take_turn(successor, listening)
