"""What people and spammers do to a mailbox must not turn the default method against its user."""

import numpy as np
import pytest

from milterd.core.evidence import Evidence
from milterd.core.models import default
from milterd.core.models.default.guessing import guess_again
from milterd.core.models.default.lessons import learnable
from milterd.core.models.default.mailbox import mailbox_of
from milterd.core.models.default.tuning import TUNING
from milterd.core.models.types import Lesson
from milterd.core.policy import DEFAULT_CUT
from milterd.core.text.reading import read_message
from tests.sites import message, messages

SIZE = 32 * 1024


def lessons(raws, evidence, weight=1):
    return [Lesson(default.terms(read_message(raw)), evidence, weight) for raw in raws]


def odds(site, personal, mail):
    read = [read_message(each) if isinstance(each, bytes) else each for each in mail]
    return np.array([each.log_odds for each in default.opinions(site, personal, default.terms_of_each(read))])


def flagged(site, personal, mail):
    return np.mean(odds(site, personal, mail) >= DEFAULT_CUT)


def text_of(topic, first, count=1):
    return b" ".join(raw.partition(b"\n\n")[2].strip() for raw in messages(topic, count, first))


def mixed(topic, other, numbers, words):
    """Mail on one topic that also has so many words of another."""
    return [message(topic, n) + b" ".join(text_of(other, n).split()[: words(n)]) for n in numbers]


def fitted(site, *groups):
    return default.fit_personal(site, [lesson for group in groups for lesson in group], SIZE)


@pytest.fixture(scope="module")
def site():
    ham, spam = messages("work", 80), messages("pills", 80)
    return default.fit_site(lessons(ham, Evidence.TAUGHT_HAM) + lessons(spam, Evidence.TAUGHT_SPAM), None)


@pytest.fixture(scope="module")
def starter():
    """Its examples of wanted mail are receipts, which share some of their words with phishing."""
    receipts = mixed("receipt", "phishing", range(60), lambda n: 12)
    examples = lessons(receipts, Evidence.TAUGHT_HAM, 5)
    ham, spam = (
        lessons(messages("work", 80), Evidence.TAUGHT_HAM),
        lessons(messages("pills", 80), Evidence.TAUGHT_SPAM),
    )
    return default.fit_starter(ham + examples + spam, [each.terms for each in examples], 200_000)


@pytest.fixture(scope="module")
def filed():
    return lessons(messages("garden", 60), Evidence.KEPT) + lessons(messages("loans", 60), Evidence.FILTERED)


def test_what_a_filter_filed_in_junk_is_spam_however_hammy_the_site_finds_it(site):
    spam = mixed("phishing", "work", range(60), lambda n: 20)
    assert flagged(site, None, spam) == 0
    personal = fitted(
        site, lessons(messages("work", 60, 100), Evidence.READ), lessons(spam[:40], Evidence.FILTERED)
    )
    assert flagged(site, personal, spam[40:]) == 1
    assert flagged(site, personal, messages("work", 20, 500)) == 0


@pytest.mark.parametrize("junk", [0, 60])
@pytest.mark.parametrize("model", ["site", "starter"])
def test_what_a_user_keeps_outweighs_our_flag(request, model, junk):
    site, german = request.getfixturevalue(model), mixed("german", "pills", range(60), lambda n: 25)
    assert flagged(site, None, german) > 0.5
    kept = lessons(messages("work", 60, 100) + german[:40], Evidence.READ)
    personal = fitted(site, kept, lessons(messages("pills", junk, 100), Evidence.FILTERED))
    assert flagged(site, personal, german[40:]) == 0


@pytest.mark.parametrize("junked", [False, True])
def test_reading_the_spam_that_was_missed_does_not_free_more_of_it(starter, junked):
    spam = np.array(mixed("scam", "pills", range(300), lambda n: n % 12), object)
    seen, later = spam[:150], spam[150:]
    is_caught = odds(starter, None, seen) >= DEFAULT_CUT
    assert 0.2 < is_caught.mean() < 0.8
    read = lessons([*messages("work", 200, 100), *seen[~is_caught]], Evidence.KEPT)
    personal = fitted(starter, read, lessons(seen[is_caught] if junked else [], Evidence.FILTERED))
    assert flagged(starter, personal, later) >= flagged(starter, None, later)


def test_our_own_wrong_filing_does_not_spread_to_the_kind_that_the_user_keeps(site, filed):
    kept, misfiled = messages("club", 10), messages("club", 3, 10)
    personal = fitted(site, filed, lessons(kept, Evidence.KEPT), lessons(misfiled, Evidence.FILTERED))
    assert flagged(site, personal, messages("club", 30, 100)) == 0


def test_a_kind_of_wanted_mail_is_not_spam_for_being_new_to_the_mailbox(starter):
    groups = (
        lessons(messages("garden", 100), Evidence.KEPT),
        lessons(messages("phishing", 200), Evidence.JUNKED),
    )
    receipts = mixed("receipt", "phishing", range(100, 130), lambda n: 12)
    personal = fitted(starter, *groups)
    assert flagged(starter, personal, receipts) == 0
    assert flagged(starter, personal, messages("phishing", 30, 500)) > 0.7


def test_the_cut_follows_the_mailbox(site):
    """The second mailbox's wanted mail is far spammier than the first's, and nearer to its spam."""
    for words in (0, 20):
        ham = mixed("garden", "loans", range(200), lambda n, most=words: n % (most + 1))
        spam = messages("loans", 200, 1000)
        personal = fitted(site, lessons(ham[:100], Evidence.KEPT), lessons(spam[:100], Evidence.FILTERED))
        assert (flagged(site, personal, ham[100:]), flagged(site, personal, spam[100:])) == (0, 1)


def test_doubtful_text_accuses_but_never_excuses(site, filed):
    for personal in (None, fitted(site, filed)):
        plain = [read_message(raw) for raw in messages("pills", 10, 500) + messages("work", 10, 500)]
        before = odds(site, personal, plain)
        for topic in ("work", "garden", "pills"):
            padded = [each._replace(doubtful=text_of(topic, 0, 20).decode()) for each in plain]
            after = odds(site, personal, padded)
            assert (after >= before - 1e-4).all()
        assert (after[10:] > before[10:] + 1).all()


@pytest.mark.parametrize("evidence", [Evidence.KEPT, Evidence.JUNKED])
def test_doubtful_text_is_never_learned(site, filed, evidence):
    plain = [read_message(raw) for raw in messages("club", 20)]
    models = [
        fitted(site, filed, [Lesson(default.terms(each._replace(doubtful=text)), evidence) for each in plain])
        for text in ("", text_of("hidden", 0, 5).decode())
    ]
    assert models[0].values == models[1].values
    assert models[0].arrays["terms"].tolist() == models[1].arrays["terms"].tolist()


@pytest.mark.parametrize("gap", [b"\n" * 30, b"\n> ", b" "], ids=["below a gap", "quoted", "straight after"])
def test_padding_that_the_reader_sees_frees_no_spam(site, filed, gap):
    personal = fitted(site, filed)
    spam = [
        message("loans", n) + text_of("loans", n + 1) + gap + text_of("garden", n, 20)
        for n in range(100, 120)
    ]
    assert flagged(site, personal, spam) == 1
    parts = dict(default.opinion(site, personal, default.terms(read_message(spam[0]))).parts)
    assert parts["first screen"] > 0


def test_reporting_padded_spam_does_not_cost_the_user_their_ham(site):
    ham, probe = lessons(messages("garden", 15), Evidence.KEPT), messages("garden", 40, 500)
    pitches = [message("loans", n) + text_of("loans", n + 50) for n in range(20)]
    padded = [pitch + b"\n> " + text_of("garden", n, 6) for n, pitch in enumerate(pitches)]
    personal = fitted(site, ham, lessons(padded, Evidence.JUNKED))
    assert flagged(site, personal, probe) == 0
    assert (
        flagged(site, personal, [message("loans", n) + text_of("loans", n + 50) for n in range(100, 120)])
        == 1
    )


def test_the_parts_add_up(site, filed):
    padded = read_message(message("loans", 99) + b"\n> " + text_of("garden", 0, 9))
    terms = default.terms(padded._replace(doubtful=text_of("pills", 0, 9).decode()))
    for personal in (None, fitted(site, filed)):
        opinion = default.opinion(site, personal, terms)
        assert sum(share for _, share in opinion.parts) == pytest.approx(opinion.log_odds)


@pytest.mark.parametrize("unread", [0, 5, 40])
def test_a_mailbox_with_few_labels_catches_all_that_the_starter_does(starter, unread):
    spam = mixed("scam", "pills", range(100, 200), lambda n: n % 12)
    garden, pills = messages("garden", 100), messages("pills", unread, 100)
    personal = fitted(starter, lessons(garden, Evidence.READ), lessons(pills, Evidence.NONE))
    is_caught = odds(starter, None, spam) >= DEFAULT_CUT
    assert is_caught.any()
    assert (odds(starter, personal, spam)[is_caught] >= DEFAULT_CUT).all()


@pytest.mark.parametrize("model", ["site", "starter"])
def test_a_junk_folder_beside_an_empty_inbox_does_not_make_all_mail_spam(request, model):
    site = request.getfixturevalue(model)
    personal = fitted(site, lessons(messages("loans", 150) + messages("scam", 150), Evidence.FILTERED))
    ham = messages("garden", 30)
    assert flagged(site, personal, ham) <= flagged(site, None, ham)
    assert odds(site, personal, ham).mean() < odds(site, None, ham).mean() + 0.2


def test_spam_that_only_just_got_through_is_learned_though_it_was_merely_deleted(site, filed):
    campaign = mixed("scam", "loans", range(120), lambda n: n % 8)
    history = filed + lessons(campaign[:60], Evidence.DELETED)
    without = TUNING._replace(suspect_above=np.inf)
    caught = flagged(site, default.fit_personal(site, history, SIZE, without), campaign[60:])
    personal = fitted(site, history)
    assert caught < flagged(site, personal, campaign[60:])
    assert flagged(site, personal, messages("garden", 30, 100)) == 0


def with_points(raws, points):
    return [read_message(raw)._replace(signs={"odd": points}) for raw in raws]


def learned(mail, evidence):
    return [Lesson(default.terms(each), evidence) for each in mail]


@pytest.mark.parametrize("is_site", [False, True])
def test_points_cost_nothing_until_those_of_wanted_mail_are_known(site, is_site):
    old = lessons(messages("garden", 60), Evidence.KEPT) + lessons(messages("loans", 30), Evidence.JUNKED)
    new = learned(with_points(messages("scam", 30), 4), Evidence.JUNKED)
    models = (default.fit_site(old + new, None), None) if is_site else (site, fitted(site, old, new))
    ham = messages("garden", 20, 100)
    assert odds(*models, with_points(ham, 4)) == pytest.approx(odds(*models, ham))


def test_points_count_by_the_share_of_wanted_mail_whose_points_are_known(site):
    def part(known):
        old = lessons(messages("garden", 100 - known), Evidence.KEPT)
        new = learned(with_points(messages("garden", known, 100), 0), Evidence.KEPT)
        sent = lessons(messages("garden", 100, 300), Evidence.SENT)
        personal = fitted(site, old, new, sent, lessons(messages("loans", 30), Evidence.JUNKED))
        [odd] = with_points([message("garden", 999)], 5)
        return dict(default.opinion(site, personal, default.terms(odd)).parts)["signs"]

    assert part(100) > 5
    assert part(10) == pytest.approx(part(100) / 10, rel=0.05)


@pytest.mark.parametrize("usual", [0, 4])
def test_points_beyond_the_usual_tell_spam_from_the_mail_that_it_copies(site, usual):
    ham = learned(with_points(messages("shop", 40), usual), Evidence.KEPT)
    personal = fitted(site, ham, learned(with_points(messages("loans", 40), usual + 3), Evidence.JUNKED))
    copies = messages("shop", 20, 100)
    none, some, many = (odds(site, personal, with_points(copies, n)) for n in (0, usual + 1, usual + 6))
    assert some == pytest.approx(none)
    assert (many > none + 5).all()


def test_odd_mail_that_nobody_read_is_not_guessed_to_be_wanted(site):
    def odds_after(points):
        ham = learned(with_points(messages("garden", 60) + messages("work", 20, 100), 0), Evidence.READ)
        deleted = learned(
            with_points(mixed("work", "shop", range(8), lambda n: 30), points), Evidence.DELETED
        )
        personal = fitted(site, ham, lessons(messages("loans", 60), Evidence.FILTERED), deleted)
        return odds(site, personal, messages("shop", 20, 100)).mean()

    assert odds_after(2) > odds_after(0) + 0.5


def test_the_signs_are_explained_by_their_points(site):
    ham = learned(with_points(messages("shop", 40), 0), Evidence.KEPT)
    personal = fitted(site, ham, lessons(messages("loans", 40), Evidence.JUNKED))
    odd = read_message(message("shop", 100))._replace(signs={"one": 1, "two": 2, "three": 2})
    part = dict(default.opinion(site, personal, default.terms(odd)).parts)["signs"]
    named = {x.term: x.weight for x in default.explain(site, personal, odd) if x.term.startswith("sign:")}
    assert named == pytest.approx({"sign:one": part / 5, "sign:two": part * 0.4, "sign:three": part * 0.4})


def test_a_small_site_keeps_what_the_starter_knows_and_a_large_or_trained_one_does_not(starter):
    def gain(count, ham, spam):
        labels = lessons(messages("garden", count), ham) + lessons(messages("loans", count), spam)
        models = default.fit_site(labels, starter), default.fit_site(labels, None)
        known, unknown = (odds(model, None, messages("pills", 20, 100)).mean() for model in models)
        return known - unknown

    assert gain(60, Evidence.READ, Evidence.FILTERED) > 3
    assert abs(gain(60, Evidence.TAUGHT_HAM, Evidence.TAUGHT_SPAM)) < 1
    assert abs(gain(2000, Evidence.READ, Evidence.FILTERED)) < 1


def test_much_read_spam_does_not_raise_the_cut_into_the_spam(site):
    spam = messages("loans", 200)
    read = lessons(messages("garden", 200) + spam[:45], Evidence.READ)
    personal = fitted(site, read, lessons(spam[50:150], Evidence.FILTERED))
    assert flagged(site, personal, spam[150:]) == 1


def test_the_starter_is_upheld_also_where_junk_is_full_of_other_spam(starter):
    spam = np.array(mixed("scam", "pills", range(600), lambda n: n % 12), object)
    seen, later = spam[:300], spam[300:]
    missed = seen[odds(starter, None, seen) < DEFAULT_CUT]
    read = lessons([*messages("work", 200, 100), *missed], Evidence.KEPT)
    personal = fitted(starter, read, lessons(messages("loans", 60), Evidence.FILTERED))
    assert flagged(starter, personal, later) >= flagged(starter, None, later) > 0.5


@pytest.mark.parametrize(("fate", "as_spam"), [(Evidence.READ, True), (Evidence.NONE, False)])
def test_mail_just_below_the_cut_is_suspected_only_if_the_user_keeps_some_ham(site, fate, as_spam):
    ham, junk = lessons(messages("garden", 30), fate), lessons(messages("loans", 30), Evidence.FILTERED)
    mailbox = mailbox_of(site, *learnable(lessons(messages("club", 1), Evidence.NONE) + ham + junk))
    margins = np.where(mailbox.is_spam, 5.0, -5.0)
    margins[0] = -0.1
    spam, wanted = guess_again(mailbox, 1.0 * mailbox.is_spam, 1.0 * mailbox.is_ham, margins, TUNING)
    assert (spam[0], wanted[0]) == (as_spam, not as_spam)
