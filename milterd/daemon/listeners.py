"""Opens the listening sockets, once, in the supervisor. So they stay open while a worker is replaced."""

import grp
import os
import socket
import stat
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from milterd.config.endpoint import Endpoint, parse_endpoint
from milterd.config.listeners import (
    DEFAULT_METRICS,
    DEFAULT_MILTER,
    DEFAULT_NEXT_HOP,
    MAIL_LISTENERS,
    NAMES,
    field_of,
)
from milterd.core.errors import MilterdError
from milterd.core.settings import Listen
from milterd.daemon import systemd
from milterd.serving.log import log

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


def open_listeners(listen: Listen, use_defaults: bool) -> tuple[list[Listening], list[str]]:
    """Those that systemd passed, then those that are set; and why any did not open.

    One listener's trouble stops no other, unless that leaves none for mail. The caller closes them.
    """
    passed = systemd.passed_sockets()
    wanted = {name: address for name in NAMES if (address := getattr(listen, field_of(name)))}
    passed_names = {name for name, _ in passed}
    named = passed_names | set(wanted)
    if use_defaults and named.isdisjoint(MAIL_LISTENERS):
        wanted["milter"] = DEFAULT_MILTER
    attempts = [partial(_passed, name, each) for name, each in passed]
    attempts += [partial(_open, name, wanted[name], listen) for name in wanted if name not in passed_names]
    opened, problems = list[Listening](), list[str]()
    for attempt in attempts:
        try:
            opened.append(listening := attempt())
            if listening.name == "lmtp":
                _check_next_hop(listen, opened)
        except MilterdError as error:
            problems.append(str(error))
    if problems and not any(listening.name in MAIL_LISTENERS for listening in opened):
        close_listeners(opened)
        raise MilterdError("; ".join(problems))
    if not named:
        try:
            opened.append(_open("metrics", DEFAULT_METRICS, listen))
        except MilterdError as error:
            log.say(f"serving no metrics: {error}")
    for listening in opened:
        listening.socket.setblocking(False)
        if listening.over_tcp:  # connections inherit it
            listening.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return opened, problems


def next_hop_of(listen: Listen) -> Endpoint:
    """systemd's socket for the filter needs no setting: it goes with the shipped lines for master.cf."""
    if listen.lmtp and not listen.next_hop:
        raise MilterdError("the LMTP filter needs --next-hop, or listen.next_hop in the config file")
    return parse_endpoint(listen.next_hop or DEFAULT_NEXT_HOP)


def _check_next_hop(listen: Listen, opened: list[Listening]) -> None:
    """Closes the last listener, the filter, if it has nowhere to send mail."""
    try:
        if (next_hop := next_hop_of(listen)) == opened[-1].endpoint:
            raise MilterdError(
                f"the next hop {next_hop} is the LMTP filter itself: name the MTA's return port"
            )
    except MilterdError:
        close_listeners([opened.pop()])
        raise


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


def _open(name: str, address: str, listen: Listen) -> Listening:
    _check_kind(name, endpoint := parse_endpoint(address))
    try:
        if endpoint.path is None:
            found = socket.getaddrinfo(endpoint.host, endpoint.port, type=socket.SOCK_STREAM)
            family, _, _, _, place = min(found, key=lambda entry: entry[0])  # IPv4 first
            return Listening(name, socket.create_server(place, family=family, backlog=BACKLOG))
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
