import pytest

from tests.lmtp.peers import Client, NextHop
from tests.two_users import copy_of_store


@pytest.fixture
def hop():
    with NextHop() as server:
        yield server


@pytest.fixture
def start_filter(start_daemon, open_path, hop):
    copy_of_store(open_path)
    return lambda *more, **options: start_daemon(
        "--next-hop", hop.address, *more, listeners=["lmtp"], **options
    )


@pytest.fixture
def daemon(start_filter):
    return start_filter()


@pytest.fixture
def client(daemon):
    with Client(daemon.address["lmtp"]) as peer:
        yield peer
