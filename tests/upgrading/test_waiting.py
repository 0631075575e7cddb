"""Mail waits for a refit only for a while, and only if the upgrader can do it."""

import asyncio

import pytest

from milterd.core.settings import Settings
from milterd.serving import refit_queue
from milterd.serving.refit_queue import MAX_WAITING, RefitQueue
from milterd.serving.store_keeper import StoreKeeper
from milterd.store.database import Table
from tests.servers.process import wait_until
from tests.sites import ANN, BOB


@pytest.fixture
def keeper(tmp_path):
    """Ann's model is outdated, and her ledger is on the hub. No upgrader runs."""
    keeper = StoreKeeper(str(tmp_path), pytest.fail)
    keeper.start()
    wait_until(lambda: keeper.check() or keeper.store)
    keeper.store.write(lambda transaction: transaction.put(Table.OUTDATED, ANN.encode(), b""))
    yield keeper
    keeper.close()


def passed_at_once(queue, keeper, recipients, meanwhile=lambda: None):
    """How many of these messages do not wait. Returns once all have gone on."""

    async def send():
        passed = []
        for recipient in recipients:
            queue.when_refitted(keeper, Settings(), [recipient], lambda: passed.append(1))
        at_once = len(passed)
        meanwhile()
        async with asyncio.timeout(30):
            while len(passed) < len(recipients):
                await asyncio.sleep(0.01)
        return at_once

    return asyncio.run(send())


def test_only_so_many_wait_and_only_so_long(keeper, monkeypatch):
    monkeypatch.setattr(refit_queue, "WAIT_SECONDS", 1)
    queue = RefitQueue()
    assert passed_at_once(queue, keeper, [BOB] + [ANN] * (MAX_WAITING + 3)) == 4
    assert queue.take() == [ANN.encode()]


def test_a_message_goes_on_once_its_model_is_there(keeper, monkeypatch):
    def refit():
        keeper.store.write(lambda transaction: transaction.clear(Table.OUTDATED))

    monkeypatch.setattr(refit_queue, "WAIT_SECONDS", 1000)
    assert passed_at_once(RefitQueue(), keeper, [ANN], refit) == 0


@pytest.mark.parametrize("trouble", [(True, False), (False, True)], ids=["failing", "without the hub"])
def test_none_waits_for_what_the_upgrader_cannot_do(keeper, trouble):
    (queue := RefitQueue()).note_trouble(*trouble)
    assert passed_at_once(queue, keeper, [ANN]) == 1
