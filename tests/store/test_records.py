import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from milterd.core.ledger import Entry, Ledger
from milterd.core.models.types import Model
from milterd.store import database
from milterd.store.database import SITE, Store, Table, key_of
from milterd.store.records import pack_model, unpack_model
from milterd.store.state import Change, ModelStatus, commit, pack_ledger, read_ledger, read_status

ARRAYS = arrays(st.sampled_from([np.int8, np.uint32, np.float16, np.dtype(">u8")]), st.integers(0, 9))
IDS, TIMES = st.integers(0, 2**64 - 1), st.floats(0, 4e9)
ENTRIES = st.builds(Entry, st.integers(-1, 8), TIMES, TIMES, st.integers(0, 2), IDS)
UNDO = st.dictionaries(IDS, st.none() | ENTRIES, max_size=3)


@given(st.dictionaries(st.text(max_size=5), ARRAYS, max_size=4), st.floats(allow_nan=False))
def test_a_model_comes_back_as_it_was(named, value):
    model = unpack_model(pack_model(Model("default", {"cut": value}, named, True)))
    assert (model.values, model.rests_on_starter, model.arrays.keys()) == ({"cut": value}, True, named.keys())
    assert all(np.array_equal(model.arrays[name], named[name], equal_nan=True) for name in named)


def test_a_ledger_comes_back_as_it_was_under_any_address(tmp_path):
    @given(st.text(), st.dictionaries(IDS, ENTRIES, max_size=4), UNDO, UNDO)
    def round_trip(address, entries, unfitted, fitted):
        owner, ledger = key_of(address), Ledger(entries, unfitted, fitted)
        store.write(lambda transaction: transaction.put(Table.LEDGERS, owner, pack_ledger(ledger)))
        with store.read() as transaction:
            stored = read_ledger(transaction, owner)
        assert (vars(stored), list(stored.entries)) == (vars(ledger), list(entries))

    with Store(str(tmp_path)) as store:
        round_trip()
    assert key_of(SITE.decode()) != SITE


def test_a_change_from_an_old_snapshot_is_refused(tmp_path):
    with Store(str(tmp_path)) as store:
        changes = [Change(b"ann", 0, ModelStatus(waiting=number)) for number in (1, 2)]
        assert commit(store, changes, "scheme") == [True, False]
        with store.read() as transaction:
            assert read_status(transaction, b"ann").waiting == 1


def test_the_map_grows_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "FIRST_MAP_SIZE", 1 << 18)
    with Store(str(tmp_path)) as store:
        store.write(lambda transaction: transaction.put(Table.MODELS, b"ann", bytes(5 << 20)))
        with store.read() as transaction:
            assert len(transaction.get(Table.MODELS, b"ann")) == 5 << 20
