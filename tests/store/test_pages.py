"""A walk through the store leaves little of it resident."""

import re
from pathlib import Path

import pytest

from milterd.store import pages
from milterd.store.database import Store, Table

RECORDS, RECORD = 2000, bytes(range(256)) * 60


def resident(store):
    return 1024 * int(
        re.search(rf"{store.data_file}\n(?:.*\n)*?Rss:\s*(\d+)", Path("/proc/self/smaps").read_text())[1]
    )


@pytest.fixture
def store(tmp_path):
    with Store(str(tmp_path / "store")) as store:
        yield store


def test_pages_are_given_back_and_views_of_them_stay_valid(store):
    keys = [b"%05d" % number for number in range(RECORDS)]
    store.write(lambda transaction: [transaction.put(Table.SHARES, key, RECORD) for key in keys])
    with store.read() as transaction:
        views = [view for _, view in pages.with_few_pages(transaction, transaction.items(Table.SHARES))]
        assert resident(store) < store.size() / 4
        assert views == [RECORD] * RECORDS
        assert resident(store) > store.size() / 2
