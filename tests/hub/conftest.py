import pytest

from tests.hub.hosts import Cluster
from tests.servers.postgres import Postgres
from tests.sites import site

__all__ = ["site"]


@pytest.fixture(scope="session")
def postgres():
    with Postgres("fsync=off") as server:
        yield server


@pytest.fixture
def cluster(postgres, open_path, start_daemon):
    postgres.empty()
    yield Cluster(postgres, open_path, start_daemon)
    if not postgres.is_running:
        postgres.start()
