import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.evidence import Evidence
from milterd.core.models import SITE_MINIMUM, default
from milterd.core.models.types import Lesson
from milterd.core.policy import DEFAULT_CUT
from milterd.core.text.reading import read_message
from milterd.store.records import pack_model
from milterd.store.starter import starter_model
from tests.sites import message, messages

SIZE = 32 * 1024


def terms(raw):
    return default.terms(read_message(raw))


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


def test_the_site_flags_its_spam_and_not_what_it_has_never_seen(site):
    assert (odds(site, None, messages("pills", 20, 100)) > DEFAULT_CUT).all()
    assert (odds(site, None, [*messages("work", 20, 100), *messages("garden", 20), b""]) < DEFAULT_CUT).all()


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
def test_a_correction_is_found_for_near_copies_and_nothing_else(site, topic, evidence):
    history = lessons(messages("work", 300, 100) + messages("pills", 300, 100))
    corrected = message(topic, 999)
    head, body = corrected.split(b"\n\n")
    copies = [
        head + b"\n\n" + b" ".join(random.Random(n).sample(body.split(), 48)) + b" filler%d" % n
        for n in range(9)
    ]
    personal = default.fit_personal(
        site, [*history, Lesson(terms(corrected), evidence, sender=b"a sender, and more")], SIZE
    )
    for raw in (corrected, *copies):
        assert default.opinion(site, personal, terms(raw)).corrections == [(evidence.is_spam, b"a sender")]
    assert not any(
        default.opinion(site, personal, terms(raw)).corrections for raw in messages(topic, 50, 1000)
    )
    assert ((odds(site, personal, messages(topic, 50, 1000)) > DEFAULT_CUT) != evidence.is_spam).all()


def test_a_short_correction_does_not_catch_other_short_mail(site):
    head = b"From: a@mail.example\nTo: ann@example.com\nSubject: "
    mailbox = lessons(messages("work", 50, 100)) + lessons([head + b"hi\n\nclick"], Evidence.JUNKED)
    personal = default.fit_personal(site, mailbox, SIZE)
    found = [default.opinion(site, personal, terms(head + rest)) for rest in (b"hi\n\nclick", b"hi\n\nlunch")]
    assert [bool(each.corrections) for each in found] == [True, False]


def test_personal_evidence_gains_weight_gradually(site):
    gaps = []
    for count in (0, 1, 5, 50):
        personal = default.fit_personal(
            site, taught(messages("garden", count), messages("loans", count)), SIZE
        )
        spam, ham = (odds(site, personal, messages(topic, 10, 500)).mean() for topic in ("loans", "garden"))
        gaps.append(spam - ham)
    assert (np.diff(gaps) > 0.5).all()


def test_recent_labels_outweigh_old_ones(site):
    ham, spam = (
        lessons(messages("news", 200), Evidence.ENGAGED),
        lessons(messages("news", 200, 200), Evidence.JUNKED),
    )
    filler, probe = lessons(messages("work", 1500, 100)) * 4, messages("news", 10, 500)
    now_spam, now_ham = (
        default.fit_personal(site, a + filler + b, SIZE) for a, b in ((ham, spam), (spam, ham))
    )
    assert np.median(odds(site, now_spam, probe) - odds(site, now_ham, probe)) > 0.05


def test_sent_mail_does_not_vouch_for_its_sender(site):
    personal = default.fit_personal(site, lessons(messages("garden", 30), Evidence.SENT), SIZE)
    own = [r.term for r in default.explain(site, personal, read_message(message("garden", 1))) if r.personal]
    assert own
    assert not [term for term in own if term.startswith("sender:garden")]


def test_the_starter_fades_as_labels_build_up():
    probe, means = messages("loans", 10, 900), []
    for count in (0, 10, 30, SITE_MINIMUM):
        model = default.fit_site(taught(messages("garden", count), messages("loans", count)), starter_model())
        assert model.rests_on_starter == (count < SITE_MINIMUM)
        means.append(odds(model, None, probe).mean())
    assert means == sorted(set(means))


@given(st.lists(st.tuples(st.sets(st.integers(0, 30)), st.sampled_from(Evidence)), max_size=8), st.booleans())
def test_any_lessons_give_finite_opinions(drawn, with_starter):
    mailbox = [Lesson(np.array(sorted(each), np.uint32), evidence) for each, evidence in drawn]
    labelled = [lesson for lesson in mailbox if lesson.evidence.is_label]
    site = default.fit_site(labelled, starter_model() if with_starter else None) or starter_model()
    personal = default.fit_personal(site, mailbox, 1024)
    assert all(math.isfinite(part) for x in mailbox for part in default.opinion(site, personal, x.terms)[:3])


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
