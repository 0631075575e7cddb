"""Opens the listening sockets, once, in the supervisor. So they stay open while a worker is replaced."""

import grp
import os
import socket
import stat
from contextlib import suppress
from typing import NamedTuple

from milterd.config.endpoint import Endpoint, parse_endpoint
from milterd.core.errors import MilterdError
from milterd.core.settings import Listen
from milterd.daemon import systemd
from milterd.serving.log import log

MAIL_LISTENERS = ("milter", "lmtp", "spamd")
NAMES = (*MAIL_LISTENERS, "spamd-tell", "metrics")
DEFAULT_MILTER = "127.0.0.1:8895"
DEFAULT_METRICS = "127.0.0.1:9895"
BACKLOG = 4096


class Listening(NamedTuple):
    name: str
    socket: socket.socket
    own_file: str | None = None  # to be removed at the end

    @property
    def endpoint(self) -> Endpoint:
        address = self.socket.getsockname()
        return Endpoint(*address[:2]) if self.over_tcp else Endpoint(path=os.fsdecode(address))

    @property
    def over_tcp(self) -> bool:
        return self.socket.family != socket.AF_UNIX


def field_of(name: str) -> str:
    """In the settings and the parsed arguments."""
    return name.replace("-", "_")


def open_listeners(listen: Listen, use_defaults: bool) -> list[Listening]:
    """Those that systemd passed, then those that are set. The caller closes them."""
    opened = [_passed(name, passed) for name, passed in systemd.passed_sockets()]
    wanted = {name: address for name in NAMES if (address := getattr(listen, field_of(name)))}
    passed_names = {listening.name for listening in opened}
    named = passed_names | set(wanted)
    if use_defaults and named.isdisjoint(MAIL_LISTENERS):
        wanted["milter"] = DEFAULT_MILTER
    try:
        for name, address in wanted.items():
            if name not in passed_names:
                opened.append(_open(name, parse_endpoint(address), listen))
    except MilterdError:
        close_listeners(opened)
        raise
    if not named:
        try:
            opened.append(_open("metrics", parse_endpoint(DEFAULT_METRICS), listen))
        except MilterdError as error:
            log.say(f"serving no metrics: {error}")
    for listening in opened:
        listening.socket.setblocking(False)
        if listening.over_tcp:  # connections inherit it
            listening.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return opened


def close_listeners(listeners: list[Listening]) -> None:
    while listeners:
        listening = listeners.pop()
        listening.socket.close()
        if listening.own_file:
            with suppress(OSError):
                os.unlink(listening.own_file)


def _passed(name: str, passed: socket.socket) -> Listening:
    if name not in NAMES:
        raise MilterdError(
            f"systemd passed a socket named {name!r}: set FileDescriptorName= to one of {', '.join(NAMES)}"
        )
    listening = Listening(name, passed)
    _check_kind(name, listening.endpoint)
    return listening


def _check_kind(name: str, endpoint: Endpoint) -> None:
    if name == "spamd-tell" and endpoint.path is None:
        raise MilterdError(
            "spamd-tell takes only unix:PATH, since whoever reaches it can teach any user's model"
        )


def _open(name: str, endpoint: Endpoint, listen: Listen) -> Listening:
    _check_kind(name, endpoint)
    try:
        if endpoint.path is None:
            found = socket.getaddrinfo(endpoint.host, endpoint.port, type=socket.SOCK_STREAM)
            family, _, _, _, address = min(found, key=lambda entry: entry[0])  # IPv4 first
            return Listening(name, socket.create_server(address, family=family, backlog=BACKLOG))
        group = listen.tell_group if name == "spamd-tell" else listen.socket_group
        # Without a group, a socket is as open to local users as a loopback port would be.
        mode = 0o660 if group or name == "spamd-tell" else 0o666
        return Listening(name, _unix_server(endpoint.path, mode, _group_id(group)), endpoint.path)
    except (OSError, UnicodeError) as error:
        cause = (getattr(error, "strerror", None) or str(error)).partition(" (while")[0]
        raise MilterdError(f"cannot listen for {name} on {endpoint}: {cause}") from error


def _group_id(group: str | None) -> int:
    try:
        return grp.getgrnam(group).gr_gid if group else -1
    except KeyError:
        raise MilterdError(f"there is no group {group!r} to give the socket to") from None


def _unix_server(path: str, mode: int, group_id: int) -> socket.socket:
    _remove_if_stale(path)
    server = socket.socket(socket.AF_UNIX)
    server.bind(path)
    os.chown(path, -1, group_id)
    os.chmod(path, mode)
    server.listen(BACKLOG)  # nobody can connect before this, so the mode is set in time
    return server


def _remove_if_stale(path: str) -> None:
    """Only a socket that nobody listens on, as a killed daemon leaves it."""
    with suppress(FileNotFoundError, BlockingIOError), socket.socket(socket.AF_UNIX) as probe:
        if stat.S_ISSOCK(os.lstat(path).st_mode):
            probe.setblocking(False)
            try:
                probe.connect(path)
            except ConnectionRefusedError:
                os.unlink(path)
