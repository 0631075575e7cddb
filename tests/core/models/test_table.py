"""The site's table gives the same rows with its index as without."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.models.default import table
from milterd.core.models.default.index import SPREAD

any_terms = st.sets(st.integers(1, table.LAST_TERM - 1) | st.integers(1, 60), max_size=60)


def site_of(terms):
    rows = np.arange(len(terms) * table.COLUMNS).reshape(-1, table.COLUMNS) % 2000 + 1
    return table.Site(terms, rows, (), (), (), (), []).model(), rows


def assert_finds_its_terms_alone(site, rows, terms, others):
    bare = site._replace(
        arrays={name: site.arrays[name] for name in site.arrays.keys() - {"factors", "slots"}}
    )
    for model in (site, bare):
        assert np.array_equal(table.rows_of(model, terms), rows)
        assert not table.rows_of(model, np.setdiff1d(others, terms)).any()


@given(any_terms, any_terms)
def test_a_small_table(known, others):
    terms = np.array(sorted(known), np.uint32)
    site, rows = site_of(terms)
    assert "slots" in site.arrays
    assert_finds_its_terms_alone(site, rows, terms, np.array([0, *others], np.uint32))


@pytest.mark.parametrize("size", [4095, 65_535, 500_000])
def test_a_table_that_fills_its_slots(size):
    terms, others = np.random.default_rng(size).integers(1, 1 << 28, (2, size), np.uint32)
    site, rows = site_of(terms := np.unique(terms))
    assert "slots" in site.arrays
    assert_finds_its_terms_alone(site, rows, terms, others)


def test_terms_that_are_chosen_to_collide_only_cost_the_index():
    candidates = np.random.default_rng(0).integers(1, 1 << 28, 1 << 22, np.uint32)
    site, rows = site_of(terms := np.unique(candidates[candidates * SPREAD >> 53 == 0][:1500]))
    assert "slots" not in site.arrays
    assert_finds_its_terms_alone(site, rows, terms, candidates[:5000])
