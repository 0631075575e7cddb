import pytest

from tests.two_users import copy_of_store

POLICY = """
[policy_for."optout@example.com"]
enabled = false
[policy_for."strict.example"]
flag_at = 1e-30
"""


@pytest.fixture
def daemon(start_daemon, open_path):
    return start_daemon(listeners=["spamd"], store=copy_of_store(open_path), config=POLICY)


@pytest.fixture
def address(daemon):
    return daemon.address["spamd"]
