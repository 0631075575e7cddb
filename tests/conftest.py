"""Fixtures that start servers, and stop them when the test ends."""

from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.servers.milterd import Daemon
from tests.servers.postfix import Postfix
from tests.servers.process import open_directory

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_settings_from_the_environment(monkeypatch):
    for name in ("MILTERD_STORE", "MILTERD_HUB", "NOTIFY_SOCKET"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def open_path():
    """Like tmp_path, but other users can enter it, and it is short enough for sockets."""
    with open_directory() as path:
        yield path


@pytest.fixture
def start_daemon(open_path):
    """start_daemon(*serve_arguments, listeners=("milter",), config="", store=None) -> Daemon"""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Daemon(open_path, *arguments, **options))


@pytest.fixture
def daemon(start_daemon):
    """One worker with a milter listener and an empty store."""
    return start_daemon()


@pytest.fixture
def start_postfix():
    """start_postfix(main_cf="", master_cf="") -> Postfix"""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Postfix(*arguments, **options))
