"""A small site with a rescue and a lesson in its past, and the verdicts that must outlast an upgrade."""

from tests.sites import ANN, BOB, FLAGGED, message, messages

RESCUED, TAUGHT = message("pills", 700), message("loans", 0)
SAILING = message("sailing", 900)  # Ann wants such mail, and Bob does not
PROBES = [message("work", 900), message("pills", 900), SAILING, RESCUED, TAUGHT]
FOR_ANN = ["ham", "spam", "ham", "ham", "spam"]


def live_a_while(site):
    """Ends with a backup beside the store."""
    site.train(messages("work", 60), messages("pills", 60))
    ann, bob = site.maildir(ANN), site.maildir(BOB)
    ann.fill(messages("sailing", 30) + messages("work", 30, 100), flags="S", days_old=30)
    ann.fill(messages("pills", 30, 100), ".Junk")
    bob.fill(messages("work", 30, 200), flags="S", days_old=30)
    bob.fill(messages("sailing", 30, 100), ".Junk")
    misfiled = ann.add(FLAGGED + RESCUED, ".Junk")
    site.night()
    ann.move(misfiled, "")
    site.night()
    site.train(spam=[TAUGHT], user=ANN)
    assert site.verdicts(PROBES, ANN) == FOR_ANN
    site.run("backup", site.path / "backup")


def assert_personal(site):
    rows = site.check(PROBES, ANN)
    assert [(row["verdict"], row["model"]) for row in rows] == [(each, "personal") for each in FOR_ANN]
    assert site.verdicts([SAILING], BOB) == ["spam"]
