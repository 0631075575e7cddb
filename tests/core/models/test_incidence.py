"""The two products, beside those of a dense matrix."""

import numpy as np
import pytest

from milterd.core.models.default import incidence


@pytest.mark.parametrize("at_once", [1, 7, 50, 1 << 16])
def test_the_sums_are_the_same_however_the_messages_are_split(monkeypatch, at_once):
    monkeypatch.setattr(incidence, "ENTRIES_AT_ONCE", at_once)
    chance = np.random.default_rng(0)
    held = chance.random((30, 40)) < chance.random((30, 1))
    held[:, 0] = held[-1] = True
    mail = incidence.incidence_of([row.nonzero()[0].astype(np.uint32) for row in held])
    by_message, by_term = chance.random(30), chance.random(40)
    assert mail.sum_by_term(by_message) == pytest.approx(by_message @ held, rel=1e-5)
    assert mail.sum_by_message(by_term) == pytest.approx(held @ by_term, rel=1e-5)
