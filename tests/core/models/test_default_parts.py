"""The default method's sums and fits, each against a plainer way to the same numbers."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from milterd.core.models.default.incidence import incidence_of
from milterd.core.models.default.line import SLACK
from milterd.core.models.default.pools import Rates, Tally, stressed
from milterd.core.models.default.regression import regress
from milterd.core.models.default.tuning import TUNING


def matrices_of(sets):
    mail = incidence_of([np.array(sorted(each), np.uint32) for each in sets])
    return mail, np.array([[term in each for term in mail.terms.tolist()] for each in sets], float)


@given(st.lists(st.sets(st.integers(0, 20), min_size=1), min_size=1, max_size=8), st.integers(1, 100))
def test_incidence_multiplies_like_a_dense_matrix_in_parts_of_any_size(sets, at_once):
    mail, dense = matrices_of(sets)
    by_term, by_message = np.arange(dense.shape[1]) + 1.0, np.arange(len(sets)) + 2.0
    with patch("milterd.core.models.default.incidence.ENTRIES_AT_ONCE", at_once):
        assert mail.sum_by_message(by_term).tolist() == (dense @ by_term).tolist()
        assert mail.sum_by_term(by_message).tolist() == (by_message @ dense).tolist()


def test_pools_leave_the_message_out():
    mail, _ = matrices_of([{1, 2}, {1}, {2}])
    shares = np.array([0.5, 0.5, 0]), np.array([0, 0, 1.0])
    tally = Tally(*(Rates(mail.sum_by_term(own), own, 0, 0) for own in shares), 0.1)
    # Without the first message, term 1 has the risk 0.6 / 0.1 and term 2 has 0.1 / 1.1.
    assert tally.left_out(mail)[0] == pytest.approx(np.log((5 + SLACK) / (10 + SLACK)), abs=1e-5)


def test_the_regression_agrees_with_scikit_learn():
    chance = np.random.default_rng(1)
    mail, dense = matrices_of([set(chance.integers(0, 80, 12).tolist()) for _ in range(60)])
    is_spam, counts = chance.random(60) < 0.4, chance.uniform(0.2, 2, 60)
    tuning = TUNING._replace(steps=60)
    ours = regress(mail, 2.0 * is_spam - 1, counts, np.full(len(mail.terms), 0.5), tuning)
    theirs = Ridge(tuning.penalty, fit_intercept=False).fit(
        dense / mail.lengths[:, None], 2 * is_spam - 1, counts
    )
    assert ours.weights == pytest.approx(theirs.coef_, abs=1e-2)


def test_every_step_of_the_regression_lowers_its_error():
    """Words that nearly all messages share make the problem stiff, where some solvers first get worse."""
    chance = np.random.default_rng(2)
    sets = [{*range(30), *chance.integers(30, 400, chance.integers(1, 60)).tolist()} for _ in range(200)]
    (mail, dense), targets = matrices_of(sets), chance.choice([-1.0, 1.0], 200)
    errors = []
    for steps in range(10):
        tuning = TUNING._replace(steps=steps)
        weights = regress(mail, targets, np.ones(200), np.full(len(mail.terms), 0.5), tuning).weights
        errors.append(
            np.sum((dense @ weights / mail.lengths - targets) ** 2) + tuning.penalty * weights @ weights
        )
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.5 * errors[0]


def test_a_hard_message_takes_its_share_in_the_pools_from_the_easy_ones():
    counts, shortfalls = np.array([1.0] * 100 + [0]), np.array([-0.5] * 98 + [0.6, 3, 1])
    shares = stressed(counts, shortfalls, alike=20)
    assert shares.sum() == pytest.approx(100)
    assert shares[-3:] / shares[0] == pytest.approx([3, 5, 0])


def test_a_few_messages_count_alike_in_the_pools():
    assert stressed(np.ones(3), np.array([-1, 0.5, 2]), alike=20) == pytest.approx([1, 1, 1])
