"""What has to hold after any hostile peer."""

from contextlib import contextmanager

from tests.servers.milterd import peak_memory


@contextmanager
def daemon_unharmed(daemon):
    workers = daemon.children()
    yield
    assert daemon.children() == workers
    assert daemon.metric("milterd_errors_total", kind="internal") == 0
    assert "Traceback" not in daemon.log()
    assert peak_memory(workers[0]) < 1 << 30
