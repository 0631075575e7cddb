import numpy as np
import pytest

from milterd.core.places import places_among


@pytest.mark.parametrize(("size", "sought"), [(1, 5), (1, 9000), (300, 50), (5000, 100_000), (9000, 5000)])
def test_known_terms_are_found_and_no_others(size, sought):
    chance = np.random.default_rng(size)
    every = chance.permutation(np.unique(chance.integers(0, 1 << 32, 2 * size, np.uint32)))
    known, terms = np.sort(every[:size]), chance.choice(every, sought)
    assert np.array_equal(known[places_among(known, terms)] == terms, np.isin(terms, known))
