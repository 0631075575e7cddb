"""Where a listener or a next hop is: HOST:PORT, inet:HOST:PORT or unix:PATH."""

from typing import NamedTuple

from milterd.core.errors import MilterdError

MAX_SOCKET_PATH = 107  # bytes, in a sockaddr_un


class Endpoint(NamedTuple):
    """Either `host` and `port`, or `path`."""

    host: str = ""
    port: int = 0
    path: str | None = None

    def __str__(self) -> str:
        """As Postfix writes it."""
        if self.path is not None:
            return f"unix:{self.path}"
        return f"inet:[{self.host}]:{self.port}" if ":" in self.host else f"inet:{self.host}:{self.port}"


def parse_endpoint(text: str) -> Endpoint:
    address = text.strip()
    scheme, _, rest = address.partition(":")
    if scheme.lower() == "unix":
        if not 0 < len(rest.encode(errors="replace")) <= MAX_SOCKET_PATH or "\0" in rest:
            raise MilterdError(f"{text!r}: a socket's path takes 1 to {MAX_SOCKET_PATH} bytes")
        return Endpoint(path=rest)
    host, _, port = (rest if scheme.lower() == "inet" else address).rpartition(":")
    if host.startswith("[") and host.endswith("]"):
        host = host[1:-1]
    elif ":" in host:
        host = ""
    if not host or not (port.isascii() and port.isdigit() and len(port) <= 5 and 0 < int(port) < 65536):
        raise MilterdError(
            f"{text!r} is not an address: write HOST:PORT, inet:HOST:PORT, [IPV6]:PORT or unix:PATH,"
            " with a port from 1 to 65535"
        )
    return Endpoint(host, int(port))
