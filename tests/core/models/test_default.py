import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from bench.method_replay import replay
from milterd.core.evidence import Evidence
from milterd.core.models import default
from milterd.core.models.default.guessing import Mailbox
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.default.logistic import regress
from milterd.core.models.default.pools import Rates, left_out_risks, pools_of
from milterd.core.models.default.scoring import SiteLine
from milterd.core.models.default.site import STARTER_FADES_AT
from milterd.core.models.default.tuning import TUNING
from milterd.core.models.types import Lesson
from milterd.core.policy import DEFAULT_CUT, REQUIRED
from milterd.core.text.reading import read_message
from milterd.core.text.terms import shown
from milterd.store.records import pack_model
from milterd.store.starter import starter_model
from tests.sites import Site, message, messages

SIZE = 32 * 1024


def terms(raw):
    return shown(default.terms(read_message(raw)))


def lessons(raws, evidence=Evidence.NONE):
    return [Lesson(terms(raw), evidence) for raw in raws]


def taught(ham, spam):
    return lessons(ham, Evidence.TAUGHT_HAM) + lessons(spam, Evidence.TAUGHT_SPAM)


def odds(site, personal, raws):
    return np.array([default.opinion(site, personal, terms(raw)).log_odds for raw in raws])


def blend(known, new, number, start=0):
    """Mail on a topic that the site knows, which goes on about one that it does not."""
    pairs = zip(messages(known, number, start), messages(new, number, start), strict=True)
    return [first + second for first, second in pairs]


@pytest.fixture(scope="module")
def site():
    return default.fit_site(taught(messages("work", 80), messages("pills", 80)), None)


@given(st.lists(st.sets(st.integers(0, 20), min_size=1), min_size=1, max_size=8))
def test_incidence_multiplies_like_a_dense_matrix(sets):
    mail = Incidence([np.array(sorted(each), np.uint32) for each in sets])
    dense = np.array([[term in each for term in mail.terms.tolist()] for each in sets], float)
    by_term, by_message = np.arange(dense.shape[1]) + 1.0, np.arange(len(sets)) + 2.0
    assert mail.sum_by_message(by_term).tolist() == (dense @ by_term).tolist()
    assert mail.sum_by_term(by_message).tolist() == (by_message @ dense).tolist()


def test_pools_leave_the_message_out():
    mail = Incidence([np.array(each, np.uint32) for each in ([1, 2], [1], [2])])
    spam, ham = (
        Rates(mail.sum_by_term(own), own) for own in (np.array([0.5, 0.5, 0]), np.array([0, 0, 1.0]))
    )
    spam_pool, ham_pool = pools_of(mail, left_out_risks(mail, spam, ham, 0.1))
    # Without the first message, term 1 has the risk 0.6 / 0.1 and term 2 has 0.1 / 1.1.
    assert (spam_pool[0], ham_pool[0]) == pytest.approx((5, 10))


def test_regression_agrees_with_scikit_learn():
    chance = np.random.default_rng(1)
    features, weights = chance.normal(size=(200, 5)), chance.uniform(0.5, 2, 200)
    labels = 1.0 * (features[:, 0] + chance.normal(size=200) > 0)
    theirs = LogisticRegression(C=2, fit_intercept=False, tol=1e-8).fit(features, labels, weights).coef_[0]
    assert regress(features.dot, features.T.dot, labels, weights, 0.5, 20)[0] == pytest.approx(
        theirs, abs=1e-3
    )


def test_the_site_flags_its_spam_and_not_what_it_has_never_seen(site):
    assert (odds(site, None, messages("pills", 20, 100)) > DEFAULT_CUT).all()
    assert (odds(site, None, [*messages("work", 20, 100), *messages("garden", 20), b""]) < DEFAULT_CUT).all()


def test_fitting_sees_the_scores_that_are_served(site):
    raws, line = messages("work", 3, 100) + messages("pills", 3, 100), SiteLine(*site.values["line"])
    scores = Mailbox(site, lessons(raws), TUNING).site_scores
    assert line.slope * scores + line.intercept == pytest.approx(odds(site, None, raws), rel=1e-4)


def test_a_mailbox_learns_its_own_ham_and_spam_without_labels(site):
    personal = default.fit_personal(
        site, lessons(blend("work", "garden", 80) + blend("pills", "loans", 80)), SIZE
    )
    ham, spam = messages("garden", 20, 100), messages("loans", 20, 100)
    assert (odds(site, None, spam) < DEFAULT_CUT).all()
    assert odds(site, personal, spam).min() > odds(site, personal, ham).max() + 3


def test_a_mailbox_without_spam_still_knows_the_sites(site):
    personal = default.fit_personal(site, lessons(messages("work", 100, 100)), SIZE)
    assert (odds(site, personal, messages("pills", 20, 100)) > DEFAULT_CUT).all()


@pytest.mark.parametrize("seen", [0, 100], ids=["for the first time", "every day"])
def test_mail_in_an_unknown_language_is_not_spam_for_being_unknown(site, seen):
    def foreign(number, start):
        return [b"\n" + raw[::-1] for raw in messages("garden", number, start)]

    mailbox = messages("work", 100, 100) + messages("pills", 100, 100) + foreign(seen, 300)
    personal = default.fit_personal(site, lessons(mailbox), SIZE)
    assert (odds(site, personal, foreign(20, 900)) < DEFAULT_CUT).all()
    assert (odds(site, personal, messages("pills", 20, 900)) > DEFAULT_CUT).all()


def test_a_campaign_that_the_site_just_misses_is_not_guessed_to_be_ham(site):
    usual = lessons(messages("work", 400, 100) + messages("pills", 400, 100))
    words = b" ".join(message("work", 1).split()[-50:-44])
    campaign = lessons([message("loans", 1) + words + b" one%d" % n for n in range(150)])
    guarded, unguarded = (
        Mailbox(site, usual + campaign, tuning).guess()[1][-150:].mean()
        for tuning in (TUNING, TUNING._replace(campaign_caution=0))
    )
    assert guarded < 0.1 < 0.9 < unguarded


def test_an_old_overlay_gains_from_a_new_site_model(site):
    personal = default.fit_personal(
        site, lessons(messages("work", 60, 100) + messages("pills", 60, 100)), SIZE
    )
    wiser = default.fit_site(
        taught(messages("work", 80), messages("pills", 80) + messages("loans", 80)), None
    )
    assert (odds(wiser, personal, messages("loans", 20, 100)) > DEFAULT_CUT).all()
    assert (odds(site, personal, messages("loans", 20, 100)) < DEFAULT_CUT).all()


@pytest.mark.parametrize("size", [1024, 4096, SIZE])
def test_the_overlay_fills_its_size_and_no_more(site, size):
    mailbox = lessons([message(f"topic{n}", n) for n in range(300)], Evidence.ENGAGED)
    mailbox += lessons(messages("work", 100), Evidence.JUNKED)
    assert 0.8 * size < len(pack_model(default.fit_personal(site, mailbox, size))) <= size


@pytest.mark.parametrize(("topic", "evidence"), [("work", Evidence.TAUGHT_SPAM), ("pills", Evidence.RESCUED)])
def test_a_correction_holds_for_near_copies_and_nothing_else(site, topic, evidence):
    history = lessons(messages("work", 300, 100) + messages("pills", 300, 100))
    corrected = message(topic, 999)
    head, body = corrected.split(b"\n\n")
    copies = [
        head + b"\n\n" + b" ".join(random.Random(n).sample(body.split(), 48)) + b" filler%d" % n
        for n in range(9)
    ]
    personal = default.fit_personal(site, history + lessons([corrected], evidence), SIZE)
    assert ((odds(site, personal, [corrected, *copies]) > DEFAULT_CUT) == evidence.is_spam).all()
    assert ((odds(site, personal, messages(topic, 50, 1000)) > DEFAULT_CUT) != evidence.is_spam).all()


def test_a_short_correction_does_not_catch_other_short_mail(site):
    head = b"From: a@mail.example\nTo: ann@example.com\nSubject: "
    mailbox = lessons(messages("work", 50, 100)) + lessons([head + b"hi\n\nclick"], Evidence.JUNKED)
    personal = default.fit_personal(site, mailbox, SIZE)
    reasons = [
        default.explain(site, personal, read_message(head + rest))
        for rest in (b"hi\n\nclick", b"hi\n\nlunch")
    ]
    assert [any("near-copy" in reason.term for reason in each) for each in reasons] == [True, False]


def test_personal_evidence_gains_weight_gradually(site):
    probe = messages("garden", 10, 500)
    means = [
        odds(
            site, default.fit_personal(site, lessons(messages("garden", n), Evidence.ENGAGED), SIZE), probe
        ).mean()
        for n in (0, 1, 5, 50)
    ]
    assert means == sorted(set(means), reverse=True)


def test_recent_labels_outweigh_old_ones(site):
    ham, spam = (
        lessons(messages("news", 200), Evidence.ENGAGED),
        lessons(messages("news", 200, 200), Evidence.JUNKED),
    )
    filler, probe = lessons(messages("work", 1500, 100)), messages("news", 10, 500)
    now_spam, now_ham = (
        default.fit_personal(site, a + filler + b, SIZE) for a, b in ((ham, spam), (spam, ham))
    )
    assert np.median(odds(site, now_spam, probe) - odds(site, now_ham, probe)) > 0.05


def test_sent_mail_does_not_vouch_for_its_sender(site):
    personal = default.fit_personal(site, lessons(messages("garden", 30), Evidence.SENT), SIZE)
    own = [r.term for r in default.explain(site, personal, read_message(message("garden", 1))) if r.personal]
    assert own
    assert not [term for term in own if term.startswith("sender:")]


def test_the_starter_fades_as_labels_build_up():
    probe, means = messages("loans", 10, 900), []
    for count in (0, 10, 100, STARTER_FADES_AT):
        model = default.fit_site(taught(messages("garden", count), messages("loans", count)), starter_model())
        assert model.rests_on_starter == (count < STARTER_FADES_AT)
        means.append(odds(model, None, probe).mean())
    assert means == sorted(set(means))


@given(st.lists(st.tuples(st.sets(st.integers(0, 30)), st.sampled_from(Evidence)), max_size=8), st.booleans())
def test_any_lessons_give_finite_opinions(drawn, with_starter):
    mailbox = [Lesson(np.array(sorted(each), np.uint32), evidence) for each, evidence in drawn]
    labelled = [lesson for lesson in mailbox if lesson.evidence.is_label]
    site = default.fit_site(labelled, starter_model() if with_starter else None) or starter_model()
    personal = default.fit_personal(site, mailbox, 1024)
    assert all(math.isfinite(part) for x in mailbox for part in default.opinion(site, personal, x.terms)[:3])


@pytest.mark.parametrize("filing", [True, False], ids=["filed by our verdicts", "left in the inbox"])
def test_errors_do_not_creep_up_over_sixty_nights(open_path, filing):
    site = Site(open_path)
    site.train(messages("work", 60), messages("pills", 60))
    days = [
        blend("work", "garden", 3, start)
        + messages("garden", 1, start + 5)
        + blend("pills", "loans", 3, start)
        for start in range(100, 700, 10)
    ]
    scores = np.array(list(replay(site, days, filing)))
    assert site.check(days[0][:1], "ann@example.com")[0]["model"] == "personal"
    assert ((scores[30:] >= REQUIRED) == [False] * 4 + [True] * 3).all()


def test_messages_get_the_same_opinions_together_as_alone(site):
    personal = default.fit_personal(site, taught(messages("hobby", 20), messages("loans", 20)), SIZE)
    raws = [
        b"",
        *(message(topic, n) for topic in ("hobby", "loans", "work", "garden") for n in (19, 300)),
        b"",
    ]
    for each in (list(map(terms, raws)), [np.empty(0, np.uint32)]):
        for model in (personal, None):
            alone = [default.opinion(site, model, one) for one in each]
            assert [o[:3] for o in default.opinions(site, model, each)] == [
                pytest.approx(one[:3], abs=1e-4) for one in alone
            ]
