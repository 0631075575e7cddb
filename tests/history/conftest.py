import pytest

from milterd.core.settings import Settings


@pytest.fixture
def settings(tmp_path):
    return Settings(store=str(tmp_path))
