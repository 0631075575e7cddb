"""Each formula of Medlock's slides, on an example small enough to work out here."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.evidence import Evidence
from milterd.core.models import ilm
from milterd.core.models.ilm_ngrams import OMEGA, Text, count, discounts, estimate
from milterd.core.models.ilm_tree import Tuning, evidence_of, interpolate, shortfalls
from milterd.core.models.types import Lesson
from milterd.core.policy import DEFAULT_CUT
from milterd.core.text.message import Message
from milterd.store.records import pack_model, unpack_model
from tests.evaluation.samples import text_of

A, B, C, UNSEEN = 1, 2, 3, 9


def words(*numbers):
    return np.array(numbers, np.uint32)


def model_of(*texts, cutoff):
    counts = count(Text.of([words(*text) for text in texts]), np.ones(len(texts)))
    return estimate(counts, cutoff, counts.words)


def chances(model, *text):
    logarithms, unseen = model.read(Text.of([words(*text)]))
    return np.exp(logarithms).tolist(), unseen.tolist()


# The words' frequencies are 3, 2 and 1, so R = 3. The pairs' are AB 2, BA 1 and AC 1, so R = 2.
TEXTS = [A, B, A, B], [A, C]
P_A, P_B, P_C = (r / 3 * OMEGA * r / 6 for r in (3, 2, 1))


def test_confidence_discounting_grows_with_frequency_up_to_omega():
    assert discounts(np.array([1.0, 1, 2, 50])) == pytest.approx(np.array([1 / 3, 1 / 3, 2 / 3, 1]) * OMEGA)


def test_a_unigram_model_gives_discounted_frequencies_and_marks_the_unseen():
    found, unseen = chances(model_of(*TEXTS, cutoff=math.inf), A, B, C, UNSEEN)
    assert found == pytest.approx([P_A, P_B, P_C, 1])
    assert unseen == [False, False, False, True]


def test_a_bigram_above_the_cutoff_is_discounted_and_the_others_back_off():
    b_after_a = OMEGA * 2 / 3
    alpha_of_a = (1 - b_after_a) / (1 - P_B)
    found, _ = chances(model_of(*TEXTS, cutoff=1), A, B, A, C)
    assert found == pytest.approx([P_A, b_after_a, P_A, alpha_of_a * P_C])
    assert chances(model_of(*TEXTS, cutoff=0), A, C)[0][1] == pytest.approx(OMEGA / 2 * 1 / 3)


def test_no_bigram_spans_two_messages():
    assert len(model_of([A], [B], [], [C], cutoff=0).pairs) == 0


@given(st.lists(st.integers(1, 4), min_size=1, max_size=30), st.integers(0, 2))
def test_after_any_word_the_probabilities_sum_to_one_with_the_mass_left_for_the_unseen(text, cutoff):
    model = model_of(text, cutoff=cutoff)
    seen = sum(chances(model, text[0], word)[0][1] for word in set(text))
    unseen = chances(model, text[0], UNSEEN)[0][1] * (1 - np.exp(model.unigrams).sum())
    assert seen + unseen == pytest.approx(1, abs=1e-4)


def test_a_leaf_follows_bayes_rule_with_an_unseen_estimate_for_each_class():
    leaf = [model_of(*TEXTS, cutoff=math.inf), model_of([B, UNSEEN], cutoff=math.inf)]
    tuning = Tuning(math.log(1 / 3), math.log(1e-3), math.log(1e-4), (0, 1, 0))
    odds = tuning.odds(evidence_of([leaf] * 3, [[words(), words(A, B, UNSEEN), words(C)]]))
    spam, ham = 1 / 4 * 1e-4 * (OMEGA / 2) ** 2, 3 / 4 * P_A * P_B * 1e-3
    assert math.exp(odds[0]) == pytest.approx(spam / ham, rel=1e-5)


def test_a_node_interpolates_posteriors_and_does_not_round_them_to_certainty():
    posterior = 0.25 * 0.9 + 0.75 * 0.2
    odds = interpolate(np.log([0.9 / 0.1, 0.2 / 0.8]), (0.25, 0.75))
    assert math.exp(odds) == pytest.approx(posterior / (1 - posterior))
    assert interpolate(np.array([900.0, 2000]), (0.5, 0.5)) == pytest.approx(900 + math.log(2))


def test_tuning_may_lose_one_ham_in_200_for_more_spam_but_not_two():
    is_spam = np.arange(300) >= 200
    votes = np.array(
        [np.where(np.arange(300) >= first_flagged, 1.0, -1) for first_flagged in (290, 199, 198)]
    )
    assert np.argsort(shortfalls(votes, is_spam)).tolist() == [1, 0, 2]


def lessons(spam_topic, ham_topic, each=60):
    kinds = ((spam_topic, Evidence.TAUGHT_SPAM), (ham_topic, Evidence.TAUGHT_HAM))
    return [Lesson(ilm.terms(Message(body=text_of(t, n))), e) for t, e in kinds for n in range(each)]


def is_spam(site, personal, topic):
    return ilm.opinion(site, personal, ilm.terms(Message(body=text_of(topic, 999)))).log_odds >= DEFAULT_CUT


def test_the_dynamic_model_wins_where_the_user_disagrees_with_the_site():
    site = unpack_model(pack_model(ilm.fit_site(lessons("pills", "work"), None)))
    personal = unpack_model(pack_model(ilm.fit_personal(site, lessons("work", "pills"), 32768)))
    assert [is_spam(site, None, topic) for topic in ("pills", "work")] == [True, False]
    assert [is_spam(site, personal, topic) for topic in ("pills", "work")] == [False, True]
    assert ilm.Classifier.of(site).tree.tuning.weights == (0, 1, 0)  # only the body had words


@pytest.mark.parametrize("limit", [1700, 2500, 5000])
def test_a_dynamic_model_keeps_within_its_bytes(limit):
    site = ilm.fit_site(lessons("pills", "work"), None)
    assert len(pack_model(ilm.fit_personal(site, lessons("loans", "home"), limit))) <= limit


def test_messages_without_words_can_be_learned_and_are_ham():
    site = ilm.fit_site([lesson._replace(terms=ilm.terms(Message())) for lesson in lessons("a", "b")], None)
    assert ilm.opinion(site, None, ilm.terms(Message())).log_odds < DEFAULT_CUT


def test_a_misshapen_model_has_a_flaw():
    site = ilm.fit_site(lessons("pills", "work"), None)

    def flaw(name, change):
        return ilm.flaw_in(site._replace(arrays={**site.arrays, name: change(site.arrays[name])}), True)

    assert ilm.flaw_in(site, True) is None
    assert "not sorted" in flaw("body.spam.words", np.flip)
    assert "do not match" in flaw("body.ham.backoffs", lambda array: array[1:])
    assert "weights" in ilm.flaw_in(ilm.Classifier.of(site)._replace(share=2.0).as_model(), False)
