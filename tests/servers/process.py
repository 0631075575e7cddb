"""What starting any server takes: a free port, a directory, and a wait until it answers."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from milterd.config.endpoint import parse_endpoint

ROOT = Path(__file__).parents[2]
PATIENCE = 30  # seconds; generous, since a wait ends as soon as its condition holds

_ports_given = set()


def require(available, what, how):
    """Skips the test if `what` is missing, or fails it with CI=true."""
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}: {how}")


def require_program(name, how):
    path = shutil.which(name, path=os.environ.get("PATH", "") + ":/usr/sbin:/usr/local/sbin")
    require(path, name, how)
    return path


def require_root(server):
    require(os.geteuid() == 0, f"root, to start {server}", "run the tests as root, in a container")


def free_port():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def free_address():
    return f"127.0.0.1:{free_port()}"


@contextmanager
def open_directory():
    """A temporary directory with a short path that other users can enter, which tmp_path is not."""
    with tempfile.TemporaryDirectory(prefix="milterd-", dir="/tmp", ignore_cleanup_errors=True) as path:
        os.chmod(path, 0o755)
        yield Path(path)


def wait_until(condition, what="the condition", seconds=PATIENCE, explain=str):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain for {what}\n{explain()}"
        time.sleep(0.01)
    return value


def connect(address):
    """A socket to an address as `milterd serve` takes them."""
    endpoint = parse_endpoint(address)
    if endpoint.path is None:
        return socket.create_connection((endpoint.host, endpoint.port), PATIENCE)
    peer = socket.socket(socket.AF_UNIX)
    try:
        peer.connect(endpoint.path)
    except OSError:
        peer.close()
        raise
    peer.settimeout(PATIENCE)
    return peer


def answers(address):
    with suppress(OSError), connect(address):
        return True
    return False


class Process:
    """A server in a process group of its own, with its output in a file. Stops when its `with` ends."""

    def __init__(self, command, log_path, **options):
        self.log_path = Path(log_path)
        with self.log_path.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(
                [str(word) for word in command], start_new_session=True, **{**streams, **options}
            )
        self.pid = self.process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_until(self, condition, what):
        def holds():
            value = condition()
            assert value or self.process.poll() is None, f"the server ended before {what}\n{self.log()}"
            return value

        return wait_until(holds, what, explain=lambda: self.log()[-4000:])

    def wait_for_listener(self, address):
        self.wait_until(lambda: answers(address), f"a listener on {address}")

    def wait_for_log(self, text, times=1):
        self.wait_until(lambda: self.log().count(text) >= times, f"{text!r} in the log")

    def stop(self):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()
