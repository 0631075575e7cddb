"""The two conventions of sd_notify(3) and sd_listen_fds(3). Outside systemd they do nothing."""

import os
import socket
from contextlib import suppress

FIRST_DESCRIPTOR = 3


def notify(state: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if address:
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as peer:
            peer.setblocking(False)
            peer.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)


def watchdog_seconds() -> float | None:
    """How long systemd waits for WATCHDOG=1."""
    if os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return None
    return int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 or None


def passed_sockets() -> list[tuple[str, socket.socket]]:
    """Each with its FileDescriptorName."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return []
    count = int(os.environ.get("LISTEN_FDS", 0))
    names = [*filter(None, os.environ.get("LISTEN_FDNAMES", "").split(":")), *["unknown"] * count]
    return [(names[index], socket.socket(fileno=FIRST_DESCRIPTOR + index)) for index in range(count)]
