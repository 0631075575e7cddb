"""Each formula of Junejo and Karim, on an example small enough to work out here."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.evidence import Evidence
from milterd.core.models import dtwc, margins, pssf
from milterd.core.models.dtwc_pools import SLOPES, Line, Selection, count_terms, fit_line, weigh_terms
from milterd.core.models.types import Lesson
from milterd.core.policy import DEFAULT_CUT
from milterd.core.text.terms import KIND_SHIFT, Kind
from milterd.store.records import pack_model

PILLS, OFFER, THE, MEETING, NEW = 1, 2, 3, 4, 9
SPAM = [[PILLS, OFFER, THE], [PILLS, OFFER, THE], [PILLS, OFFER], [OFFER, MEETING]]
HAM = [[THE, MEETING], [THE, MEETING], [OFFER, MEETING], [OFFER, MEETING]]
IS_SPAM = np.arange(8) < 4


def terms(*numbers):
    return np.array(sorted(numbers), np.uint32)


MESSAGES = [terms(*message) for message in SPAM + HAM]
COUNTS = count_terms(MESSAGES, IS_SPAM, np.ones(8))


def risks(selection):
    weights = weigh_terms(COUNTS, selection)
    return dict(zip(weights.terms.tolist(), weights.risks.tolist(), strict=True))


def test_probabilities_are_shares_of_messages_and_a_zero_is_one_in_all():
    assert np.array(COUNTS.probabilities()).tolist() == [[3 / 4, 1, 1 / 2, 1 / 4], [1 / 8, 1 / 2, 1 / 2, 1]]


def test_weights_are_relative_risks_and_a_neutral_term_has_none():
    assert risks(Selection()) == {PILLS: (3 / 4) / (1 / 8), OFFER: 1 / (1 / 2), MEETING: -1 / (1 / 4)}


@pytest.mark.parametrize(
    ("selection", "kept"),
    [
        (Selection(ratio=2), {PILLS, MEETING}),  # the ratios are 6, 2 and 4
        (Selection(ratio=4), {PILLS}),
        (Selection(difference=0.5), {PILLS, MEETING}),  # the differences are 5/8, 1/2 and 3/4
        (Selection(difference=0.625), {MEETING}),
        (Selection(max_terms=1), {MEETING}),
    ],
)
def test_a_term_must_pass_the_selection_rule(selection, kept):
    assert set(risks(selection)) == kept


def test_pools_are_sums_of_weights_over_the_terms_that_the_filter_knows():
    weights = weigh_terms(COUNTS, Selection())
    assert weights.pools(terms(PILLS, OFFER, MEETING, NEW)) == ((6 + 2) / 3, 4 / 3)
    assert weights.pools(terms()) == weights.pools(terms(NEW)) == (0, 0)
    assert weigh_terms(COUNTS, Selection(ratio=9)).pools(terms(PILLS)) == (0, 0)


def test_the_discriminant():
    assert Line(slope=2, bias=-1).margin(3, 4) == 2 * 3 - 4 - 1


def test_counts_added_later_equal_counts_made_at_once():
    first, second = (count_terms(MESSAGES[s], IS_SPAM[s], np.ones(8)[s]) for s in (np.s_[:3], np.s_[3:]))
    np.testing.assert_equal(tuple(first.plus(second)), tuple(COUNTS))


def test_a_lesson_of_half_weight_counts_half():
    counts = count_terms([terms(1), terms(1), terms(2)], np.array([True, True, False]), np.array([1, 0.5, 1]))
    assert (counts.spam.tolist(), counts.spam_messages) == ([1.5, 0], 1.5)


def test_the_line_keeps_slope_one_and_the_middle_of_the_gap_if_that_makes_no_error():
    points = np.array([[5.0, 1], [4, 1], [1, 1], [1, 3]])  # differences 4, 3 | 0, -2
    assert fit_line(points, np.arange(4) < 2, np.ones(4)) == (1, -1.5)


def test_the_line_tilts_where_no_bias_would_do():
    points, is_spam = np.array([[1.0, 0], [5, 12], [0, 1], [4, 16], [0, 0]]), np.arange(5) < 2
    line = fit_line(points, is_spam, np.ones(5))
    assert line.slope > 2
    assert ((line.margins(points) > 0) == is_spam).all()


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.booleans()), min_size=1, max_size=8))
def test_no_line_of_the_search_makes_fewer_errors(rows):
    points, is_spam = np.array(rows, float)[:, :2], np.array([row[2] for row in rows])
    errors = ((fit_line(points, is_spam, np.ones(len(rows))).margins(points) > 0) != is_spam).sum()
    values = SLOPES[:, None] * points[:, 0] - points[:, 1]
    assert errors == min(
        is_spam.size - is_spam.sum(), ((values[:, None] > values[..., None]) != is_spam).sum(2).min()
    )


def site_model(name):
    evidence = [Evidence.TAUGHT_SPAM if spam else Evidence.TAUGHT_HAM for spam in IS_SPAM]
    return dtwc.learn(list(map(Lesson, MESSAGES, evidence)), Selection()).as_model(name)


INBOX = [Lesson(terms(PILLS, 7))] * 2 + [Lesson(terms(MEETING, 8))] * 2


@pytest.mark.parametrize("name", ["pssf1", "pssf2"])
def test_pssf_learns_the_inbox_alone_under_the_labels_of_dtwc(name):
    site = site_model(name)
    personal = pssf.adapt(site, INBOX, Selection(), 1)
    assert personal.arrays["terms"].tolist() == [PILLS, MEETING, 7, 8]
    assert personal.arrays["risks"].tolist() == [4, -4, 4, -4]  # 1 against 1/4
    assert dtwc.Classifier.of(site).line != (1, 0)
    assert dtwc.Classifier.of(personal).line == (dtwc.Classifier.of(site).line if name == "pssf1" else (1, 0))


def test_a_persons_label_overrules_the_guess():
    inbox = [*INBOX, Lesson(terms(PILLS, 6), Evidence.RESCUED), Lesson(terms(MEETING, 5), Evidence.FILTERED)]
    weights = dtwc.Classifier.of(pssf.adapt(site_model("pssf2"), inbox, Selection(), 1)).weights
    assert (weights.of(terms(5, 6)) < 0).all()


def test_an_inbox_of_one_class_stays_with_the_site():
    assert pssf.fit_personal(site_model("pssf2"), INBOX[2:] * 50, 32768) is None


def test_a_personal_model_keeps_within_its_bytes():
    inbox = [Lesson(terms(term, *range(100 * term, 100 * term + 99))) for term in (PILLS, MEETING)] * 20
    assert 500 < len(pack_model(pssf.fit_personal(site_model("pssf1"), inbox, 600))) <= 600


def test_the_methods_line_is_the_default_cut_and_a_tie_is_ham():
    assert margins.calibrated(0, 3) < DEFAULT_CUT < margins.calibrated(1e-6, 3)


def test_calibration_finds_the_steepness_that_made_the_labels():
    random = np.random.default_rng(1)
    values = random.normal(-1, 2, 20_000)
    chances = 1 / (1 + np.exp(-DEFAULT_CUT - 2 * np.arcsinh(values)))
    assert margins.fit_steepness(values, random.random(len(values)) < chances) == pytest.approx(2, rel=0.1)


def test_only_shown_terms_are_learned_and_weighed():
    hidden = Kind.DOUBTFUL << KIND_SHIFT
    personal = pssf.adapt(site_model("pssf2"), [*INBOX, Lesson(terms(PILLS, hidden))], Selection(), 1)
    assert hidden not in dtwc.Classifier.of(personal).weights.terms


def test_a_misshapen_model_has_a_flaw():
    sound = dtwc.Classifier.of(site_model("dtwc"))

    def flaw(**changes):
        return dtwc.flaw_in(sound._replace(weights=sound.weights._replace(**changes)).as_model("dtwc"), True)

    assert flaw() is None
    assert "not sorted" in flaw(terms=sound.weights.terms[::-1])
    assert "whole numbers" in flaw(terms=sound.weights.terms.astype(float))
    assert "do not match" in flaw(risks=sound.weights.risks[1:])
