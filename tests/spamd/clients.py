"""spamc, and a client that sends any bytes."""

import socket
import subprocess

from tests.servers.process import PATIENCE, connect, require_program


def spamc(address, message, *options):
    """With -x, a failure shows in the exit status and is not passed over."""
    host, _, port = address.partition(":")
    where = ["-U", port] if host == "unix" else ["-d", host, "-p", port]
    command = [require_program("spamc", "apt-get install spamc"), "-x", *where, *options]
    return subprocess.run(command, input=message, capture_output=True, timeout=PATIENCE)


def request(verb, message, *headers, version="1.5"):
    lines = [f"{verb} SPAMC/{version}", *headers, f"Content-length: {len(message)}", "", ""]
    return "\r\n".join(lines).encode() + message


def ask(address, data):
    with connect(address) as peer, peer.makefile("rb") as reply:
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)
        return reply.read()
