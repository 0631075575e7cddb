"""Users' labels help the others, and no one user can do them harm."""

from collections import Counter
from statistics import mean

import pytest

from milterd.core import sharing
from milterd.core.evidence import Evidence
from milterd.core.sightings import Entry
from milterd.store.database import SITE
from tests.sites import ANN, BOB, FLAGGED, Site, message, messages

TEST_MAIL = messages("work", 30, 5000) + messages("pills", 30, 5000)
NEWCOMER = "new@example.com"


def score(site, raws):
    return mean(row["score"] for row in site.check(raws, NEWCOMER))


def junk_for_many(site, topic):
    for number in range(10):
        site.maildir(f"user{number}@example.com").fill(messages(topic, 5, 5 * number), ".Junk")


def test_a_campaign_that_many_users_junk_is_caught_for_everyone_from_the_next_night(site):
    campaign = messages("loans", 10, 1000)
    before = score(site, campaign)
    junk_for_many(site, "loans")
    site.night()
    assert score(site, campaign) > before + 1


def test_teaching_a_user_leaves_the_site_alone(site):
    before = site.models()[SITE]
    for user in (ANN, BOB):
        site.train(spam=messages("loans", 5), user=user)
    assert site.models()[SITE] == before


@pytest.mark.parametrize("trained", [True, False])
def test_one_user_who_labels_everything_wrongly_changes_no_verdict(site, tmp_path, trained):
    site = site if trained else Site(tmp_path)
    before = site.verdicts(TEST_MAIL, NEWCOMER)
    site.maildir(BOB).add(message("hobby", 1), flags="RS")
    site.train(ham=messages("pills", 300, 100), spam=messages("work", 300, 100), user=ANN)
    site.night()
    assert site.status()["sharing_users"] >= 1
    assert site.verdicts(TEST_MAIL, NEWCOMER) == before


def test_a_flood_of_spam_padded_with_good_words_changes_no_verdict(site):
    before = site.verdicts(TEST_MAIL, NEWCOMER)
    padded = [message("pills", n) + message("work", n) for n in range(100, 400)]
    for user in (ANN, BOB):
        site.maildir(user).fill(padded, ".Junk")
    site.night()
    assert site.verdicts(TEST_MAIL, NEWCOMER) == before


def test_the_night_after_a_rollback_does_not_bring_the_labels_back(site):
    before = site.models()[SITE]
    junk_for_many(site, "loans")
    assert "site=updated" in site.night()
    site.run("rollback")
    assert "site=unchanged" in site.night()
    assert site.models()[SITE] == before
    junk_for_many(site, "watches")
    site.night()
    assert site.status()["site_spam"] == 60 + 50


def test_sharing_can_be_turned_off(site):
    site.config.write_text("[learning]\nshare_labels = false\n")
    junk_for_many(site, "loans")
    assert "site=unchanged" in site.night()


def test_what_the_rest_of_the_site_rules_out_is_not_shared(site):
    site.maildir(BOB).add(message("work", 99), flags="RS")
    site.train(ham=messages("pills", 30, 100), spam=messages("work", 30, 100), user=ANN)
    site.night()
    status = site.status()
    assert (status["sharing_users"], status["site_ham"], status["site_spam"]) == (1, 61, 60)


def test_the_first_night_leaves_the_starter_behind(open_path):
    site = Site(open_path)
    for number, user in enumerate((ANN, BOB, "cy@example.com")):
        site.maildir(user).fill(messages("work", 25, 25 * number), flags="S")
        site.maildir(user).fill([FLAGGED + raw for raw in messages("loans", 25, 25 * number)], ".Junk")
    site.night()
    rows = site.check([message("work", 999), message("loans", 999)], NEWCOMER)
    assert [(row["model"], row["verdict"]) for row in rows] == [("site", "ham"), ("site", "spam")]


def test_one_users_invoices_protect_a_colleague_who_has_only_seen_such_words_in_spam(open_path):
    def german(topic, number, start):
        texts = [raw.partition(b"\n\n")[2] for raw in messages("german", number, start)]
        return [raw + texts[n] for n, raw in enumerate(messages(topic, number, start))]

    flagged = []
    for kept in ([], german("invoice", 20, 100)):
        (open_path / str(len(kept))).mkdir()
        site = Site(open_path / str(len(kept)))
        site.train(messages("work", 50), messages("pills", 50))
        for number, user in enumerate((ANN, BOB)):
            site.maildir(user).fill(messages("work", 40, 100 + 40 * number), flags="S")
            site.maildir(user).fill(german("fraud", 40, 40 * number), ".Junk")
        site.maildir(ANN).fill(kept, flags="S")
        site.night()
        site.train(spam=german("fraud", 1, 500), user=BOB)
        flagged.append(site.verdicts(german("invoice", 20, 200), BOB).count("spam"))
    assert flagged[0] > 10
    assert flagged[1] < flagged[0] / 2


def test_a_word_that_only_one_user_has_gets_no_weight_for_others(site):
    for user, word in ((ANN, b"zyxmerger"), (BOB, b"zyxlawsuit")):
        raws = [raw + word + b" zyxcanteen" for raw in messages("work", 20, 100 * len(word))]
        site.maildir(user).fill(raws, flags="RS")
    site.night()
    probe = site.files([b"Subject: a\n\nzyxmerger zyxcanteen"])
    explanation = site.run("check", "--explain", "--user", NEWCOMER, probe)
    assert ("zyxcanteen" in explanation, "zyxmerger" in explanation) == (True, False)


def offers_of(*counts):
    labels = [sharing.Label(key, Evidence.JUNKED, key) for key in range(max(counts))]
    return [(b"%d" % user, labels[:count]) for user, count in enumerate(counts)]


@pytest.mark.parametrize(
    ("counts", "taught", "weight"),
    [
        ((500,), 100, 0),
        ((500, 1), 0, 1),
        ((500, 40), 60, 43),
        ((500, *[10] * 25), 0, 50),
        ((30, 500), 0, 30),
    ],
)
def test_a_users_part_in_the_site_is_capped(counts, taught, weight):
    shared = sharing.weigh(offers_of(*counts), (taught, taught), 20_000)
    assert sum(each.weight for each in shared if each.mailbox == b"0") == pytest.approx(weight)


def test_a_large_site_takes_a_few_labels_from_everybody():
    shared = sharing.weigh(offers_of(*[500] * 50), (0, 0), 100)
    assert Counter(each.mailbox for each in shared) == {b"%d" % user: 2 for user in range(50)}


def test_neither_sent_nor_unlabelled_mail_is_shared():
    shared = {
        label.evidence for label in sharing.labels_to_share({e.value: Entry(e, 0, 0) for e in Evidence})
    }
    assert set(Evidence) - shared == {Evidence.SENT, Evidence.NONE, Evidence.DELETED}
