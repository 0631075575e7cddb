"""Users' labels help the others, and no one user can do them harm."""

from statistics import mean

import pytest

from milterd.store.database import SITE
from tests.sites import ANN, BOB, Site, message, messages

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
