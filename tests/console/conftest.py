import pytest

from tests.console.driving import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched
