"""Runs the console on Waitress, until SIGTERM or Ctrl-C."""

import signal
import sys
from collections.abc import Callable
from typing import Any

from waitress.server import create_server

from milterd.admin.desk import Desk
from milterd.config.endpoint import parse_endpoint
from milterd.console.app import MAX_REQUEST_BYTES, make_app
from milterd.core.errors import MilterdError


def serve(address: str, desk: Desk, catch_up: Callable[[], None]) -> None:
    endpoint = parse_endpoint(address)
    host = str(endpoint).removeprefix("inet:")
    # Like a port on loopback, the socket is open to all: the login protects it.
    where: dict[str, Any] = (
        {"unix_socket": endpoint.path, "unix_socket_perms": "666"} if endpoint.path else {"listen": host}
    )
    try:
        server = create_server(
            make_app(desk, catch_up), ident="milterd", max_request_body_size=MAX_REQUEST_BYTES, **where
        )
    except (OSError, ValueError) as error:
        raise MilterdError(
            f"cannot listen on {address}: {getattr(error, 'strerror', None) or error}"
        ) from None
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # Waitress then lets the requests in hand finish
    print(f"the console is ready at {host if endpoint.path else f'http://{host}/'}", file=sys.stderr)
    server.run()
