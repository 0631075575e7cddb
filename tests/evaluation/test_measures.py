"""Measures, statistics and baselines, on examples worked out here or against SciPy and scikit-learn."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score

from milterd.evaluation import baselines, shift, significance
from milterd.evaluation.corpus import Bag, Corpus, Item
from milterd.evaluation.metrics import error_curve, figures


def corpus(*rows):
    """From (is_spam, {word: count})."""
    items = [Item("", Bag(np.array(list(bag), np.uint32), np.array(list(bag.values())))) for _, bag in rows]
    return Corpus("test", items, np.array([is_spam for is_spam, _ in rows]))


def test_figures_count_a_tie_as_half_and_the_line_as_ham():
    margins, is_spam = np.array([-2.0, 0, 1, 1, 3]), np.array([False, True, False, True, True])
    assert figures(margins, is_spam) == pytest.approx((60, 100 * (1 + 1.5 + 2) / 6, 50, 100 / 3, 100 / 3))
    assert np.array(error_curve(margins, is_spam)) == pytest.approx(
        np.array([[6, 3, 3, 0], [0, 0, 2, 4]]) * 100 / 6
    )


def test_auc_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    is_spam = random.random(500) < 0.3
    margins = (random.normal(size=500) + is_spam).round(1)
    assert figures(margins, is_spam).auc == pytest.approx(100 * roc_auc_score(is_spam, margins))


@pytest.mark.parametrize(("ham", "may_lose"), [(199, 0), (200, 1), (754, 3)])
def test_spam_recall_may_cost_one_ham_in_200(ham, may_lose):
    margins = np.append(-np.arange(ham), 0.5 - np.arange(10))
    assert figures(margins, np.arange(ham + 10) >= ham).spam_recall == 10 * (1 + may_lose)


def test_divergences_are_means_over_words_and_classes():
    training, test = corpus((True, {1: 5}), (False, {2: 1})), corpus((True, {3: 1}), (False, {2: 1}))
    # A missing word has probability 1/2. Of six pairs, two differ: (1, 1/2) and (1/2, 1).
    assert shift.divergences(training, test) == pytest.approx(((math.log(2) + math.log(0.5) / 2) / 6, 1 / 6))


def test_a_swap_moves_as_many_each_way():
    training, test = shift.swapped(corpus(*[(True, {1: 1})] * 9), corpus(*[(False, {2: 1})] * 5), 2)
    assert (len(training), training.is_spam.sum(), len(test), test.is_spam.sum()) == (9, 7, 5, 2)


def test_gray_mail_resembles_mail_of_the_other_class():
    first, second = corpus((True, {1: 3, 2: 4})), corpus((False, {1: 1}), (True, {1: 3, 2: 4}))
    assert shift.grayness(first, second) == pytest.approx([3 / 5, 3 / 5, 0])


def test_friedman_agrees_with_scipy_where_there_are_ties():
    table = np.random.default_rng(0).integers(0, 4, (12, 4)) + np.arange(4) // 2
    assert significance.friedman(table) == pytest.approx(tuple(stats.friedmanchisquare(*table.T)))


def test_six_wins_of_six():
    table = np.column_stack((np.zeros(6), np.arange(1, 7)))
    assert significance.wilcoxon(*table.T) == pytest.approx(2 / 2**6)
    assert significance.friedman(table)[0] == 6
    assert significance.mean_ranks(table).tolist() == [1, 2]


def test_methods_that_win_by_turns_share_a_subset():
    assert significance.homogeneous_subsets(np.array([[9, 1, 2], [9, 2, 1]] * 10)) == [[1, 2], [0]]


def test_naive_bayes_adds_one_to_each_count():
    weights, bias = baselines.naive_bayes(csr_array([[2, 0], [1, 0], [0, 1]]), np.array([True, True, False]))
    assert np.exp([*weights, bias]) == pytest.approx([(4 / 5) / (1 / 3), (1 / 5) / (2 / 3), 2])


def test_winnow_promotes_and_demotes_after_each_mistake():
    # The spam makes word 0 and the bias (0.5, 1.5). The ham makes word 1 (1.5, 0.5) and levels the bias.
    weights, bias = baselines.balanced_winnow(csr_array([[1, 0], [0, 1]]), np.array([True, False]))
    assert [*weights, bias] == [1, -1, 0]
