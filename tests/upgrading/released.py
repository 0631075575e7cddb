"""The released milterd, taken from the project's history, and sites that run it until they are upgraded."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.hub.hosts import Host
from tests.servers.process import ROOT, Process, free_address, open_directory, require
from tests.sites import Done
from tests.spamd.clients import ask, request

RELEASE = "794c3f1"  # 0.2.0: store format 1, hub schema 1
OF_THIS_FORMAT = {"0.3.0": "dbdcf95", "0.4.0": "adf46a5", "0.5.0": "63a9374"}
COMMAND = (sys.executable, "-P", "-m", "milterd")


@contextmanager
def unpacked_release(commit=RELEASE):
    """The environment in which COMMAND is that release."""
    archive = subprocess.run(["git", "archive", commit, "milterd"], cwd=ROOT, capture_output=True)
    require(not archive.returncode, "the released commit", "clone the repository with its history")
    with open_directory() as path:
        subprocess.run(["tar", "-x", "-C", path], input=archive.stdout, check=True)
        yield {"PATH": os.environ["PATH"], "PYTHONPATH": str(path)}


@pytest.fixture(scope="session")
def released():
    with unpacked_release() as environment:
        yield environment


class OldHost(Host):
    def __init__(self, path, released, url=None):
        super().__init__(path, url)
        self._released = released

    def upgrade(self):
        self._released = None
        return self

    def attempt(self, *words, **options):
        if not self._released:
            return super().attempt(*words, **options)
        command = [*COMMAND, *self.arguments(*words)]
        done = subprocess.run(command, env=self._released, capture_output=True, text=True)
        return Done(done.returncode, done.stdout, done.stderr)

    @contextmanager
    def old_daemon(self):
        """Yields the address of its spamd listener."""
        address = free_address()
        command = [*COMMAND, *self.arguments("serve", "--workers", "1", "--spamd", address)]
        with Process(command, self.path / "old.log", env=self._released) as daemon:
            daemon.wait_for_log("is ready")
            yield address


def judged(address, raw, user):
    """Whether a daemon calls it spam, and by which model."""
    reply = ask(address, request("HEADERS", raw, f"User: {user}")).decode()
    assert " model=" in reply, reply
    return "Spam: True" in reply, reply.partition(" model=")[2].split()[0]
