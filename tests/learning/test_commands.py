"""train, check, status, rollback and forget, as an administrator runs them."""

import json
import os
import subprocess
import sys

import pytest

from milterd.core.evidence import Evidence
from milterd.core.settings import Settings
from milterd.learning.examples import examples_of
from milterd.store.database import SITE, Table
from milterd.store.state import unpack_terms
from tests.sites import ANN, BOB, Site, mbox_of, message, messages

WORK, PILLS = message("work", 900), message("pills", 900)


def test_a_fresh_store_scores_with_the_starter_and_a_trained_one_without(site, tmp_path):
    assert [row["model"] for row in Site(tmp_path).check([WORK])] == ["starter"]
    rows = site.check([WORK, PILLS])
    assert [(row["verdict"], row["model"]) for row in rows] == [("ham", "site"), ("spam", "site")]
    assert rows[0].keys() >= {"source", "verdict", "score", "probability", "spam_pool", "ham_pool", "reasons"}


def test_train_keeps_who_sent_a_message_only_for_a_mailbox(tmp_path):
    site = Site(tmp_path)
    for user, kept in (((), [False]), (("--user", "ann@example.com"), [False, True])):
        assert site.attempt("train", *user, "--ham", site.files([WORK])).status == 0
        assert sorted(bool(unpack_terms(x)[1]) for x in site.records(Table.TERMS).values()) == kept


def test_check_goes_on_after_a_bad_path_and_keeps_names_on_one_line(site):
    (site.path / "a\nb\x1b").write_bytes(WORK)
    done = site.attempt("check", site.path / "missing", site.path / "a\nb\x1b")
    assert done.status == 1
    assert done.err == f"milterd: {site.path}/missing: No such file or directory\n"
    assert done.out.startswith(f"{site.path}/a\\nb\\x1b: ham score=")
    assert "no messages" in site.refusal("check", site.files([]))


def test_check_on_every_core_keeps_the_order_and_reports_what_it_cannot_read(site):
    raws = [*messages("work", 350), *messages("pills", 350)]
    directory, box = site.files(raws), site.path / "box"
    (directory / "sealed").write_bytes(b"CRYPTED\x03\x07")
    box.write_bytes(mbox_of(raws))
    done = site.attempt("check", directory, box)
    assert done == site.attempt("check", directory, box, prepare=_keep_to_one_core)
    assert (done.status, done.out.count("\n"), done.err.count("encrypted by Dovecot")) == (1, 1400, 1)


def _keep_to_one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def test_check_on_standard_input_explains_and_imports_nothing_heavy(site):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "milterd",
        *site.arguments("check", "--explain", "-"),
    ]
    done = subprocess.run(command, input=PILLS, capture_output=True, check=True)
    verdict, strongest, *_ = done.stdout.decode().splitlines()
    assert verdict.startswith("-: spam ")
    assert strongest.split()[1] == "site"
    imported = {line.split()[-1] for line in done.stderr.decode().splitlines()}
    assert "lmdb" in imported
    assert not imported & {"xopen", "tqdm", "multiprocessing", "milterd.learning.learner"}
    assert {name for name in imported if name.startswith("milterd.learning.")} == {
        "milterd.learning.parallel"
    }


def test_a_message_learned_twice_counts_once(site):
    before = site.records()
    box = site.path / "box"
    box.write_bytes(mbox_of(messages("work", 60)).replace(b"\n", b"\r\n"))
    assert "learned 0" in site.run("train", "--ham", box)
    assert site.records() == before


def test_relabelling_reverses_the_first_lesson(site, tmp_path):
    site.train(ham=[PILLS])
    assert "1 relabelled" in site.train(spam=[PILLS])
    other = Site(tmp_path)
    other.train(messages("work", 60), messages("pills", 60))
    other.train(spam=[PILLS])
    assert site.models() == other.models()


def test_mistakes_on_the_command_line_teach_nothing(site):
    before = site.records()
    assert "missing" in site.refusal(*site.training([WORK]), "--spam", site.path / "missing")
    assert "--ham" in site.refusal("train")
    assert "both ham and spam" in site.attempt(*site.training([WORK], [WORK])).err
    assert site.records() == before


def test_training_on_every_core_reads_everything(site):
    site.train(messages("work", 450), messages("pills", 450))
    assert (site.status()["site_ham"], site.status()["site_spam"]) == (450, 450)


def test_the_site_keeps_the_newest_of_each_class(site):
    site.config.write_text("[learning]\nsite_messages = 55\n")
    site.train(spam=[PILLS])
    assert site.evidence(None, message("pills", 0), PILLS) == [None, Evidence.TAUGHT_SPAM]
    assert (site.status()["site_ham"], site.status()["site_spam"]) == (55, 55)


def test_attached_messages_are_learned_instead_of_the_report(site):
    report = b"Subject: Fwd\nContent-Type: message/rfc822\n\n" + PILLS
    site.run(*site.training(spam=[report]), "--attached")
    assert site.evidence(None, PILLS) == [Evidence.TAUGHT_SPAM]
    assert site.status()["site_spam"] == 61


def test_a_correction_holds_for_that_user_and_for_near_copies(site):
    pair = [PILLS, PILLS + b"and one more line\n"]
    site.train(ham=[PILLS], user="Ann+news@Example.com")
    assert site.verdicts(pair, ANN) == ["ham", "ham"]
    assert site.verdicts(pair, BOB) == ["spam", "spam"]
    assert "1 taught as ham" in site.run("status", "--user", ANN)
    assert site.status()["corrections_to_ham"] == 1


def test_swapped_labels_are_held_back_unless_forced_and_can_be_rolled_back(site):
    before = site.models()
    swapped = site.training(messages("pills", 400, 1000), messages("work", 400, 1000))
    assert "--ham and --spam swapped" in site.refusal(*swapped)
    assert site.models() == before
    site.run(*swapped, "--force")
    assert site.verdicts([PILLS]) == ["ham"]
    assert "800 lessons undone" in site.run("rollback")
    assert site.models() == before
    assert "no earlier model" in site.refusal("rollback")
    site.train(ham=[WORK])
    assert site.verdicts([PILLS]) == ["spam"]


def test_putting_swapped_labels_right_is_not_held_back(tmp_path):
    site = Site(tmp_path)
    site.train(messages("pills", 60), messages("work", 60))
    site.train(messages("work", 60), messages("pills", 60))
    assert site.verdicts([WORK, PILLS]) == ["ham", "spam"]


def test_a_forgotten_message_is_in_no_model_or_record(site):
    site.train(spam=[WORK], user=ANN)
    before = site.models()
    site.train(ham=[PILLS], user=ANN)
    assert "forgot 1 message" in site.run("forget", "--user", ANN, site.files([PILLS]))
    assert site.models() == before
    assert not any(
        examples_of([PILLS], Settings())[0].terms.tobytes() in x for x in site.records(Table.TERMS).values()
    )
    assert "no earlier model" in site.refusal("rollback", "--user", ANN)


def test_a_forgotten_user_leaves_nothing_even_in_the_site_model(site):
    before = site.models()[SITE]
    terms = site.records(Table.TERMS)
    for user in (ANN, BOB):
        site.maildir(user).fill(messages("loans", 10), ".Junk")
    site.night()
    assert site.status()["sharing_users"] == 2
    for user in (ANN, BOB):
        site.run("forget", "--user", user)
        assert not [key for _, key in site.records() if key == user.encode()]
        assert site.models()[SITE] == before
    assert site.records(Table.TERMS) == terms
    assert not site.status()["can_roll_back"]
    assert "nothing on this user" in site.run("forget", "--user", ANN)


def test_the_store_holds_no_text(site):
    site.maildir(ANN).add(WORK)
    site.night()
    data = (site.store / "data.mdb").read_bytes()
    assert not [word for word in WORK.split() if len(word) > 6 and word in data]


def test_another_method_takes_effect_at_the_next_night(site):
    site.maildir(ANN).fill(messages("work", 30, 100) + messages("pills", 30, 100))
    site.night()
    site.config.write_text('method = "pssf2"\n')
    assert site.status()["method"] == "default"
    site.night()
    assert json.loads(site.run("status", "--json"))["method"] == "pssf2"
    assert site.check([PILLS], ANN)[0]["model"] == "personal"


def test_a_method_with_other_terms_is_refused(site):
    site.config.write_text('method = "ilm"\n')
    assert "scheme" in site.refusal(*site.training([WORK]))
    assert site.verdicts([PILLS]) == ["spam"]


@pytest.mark.parametrize(
    ("typed", "option", "is_kept"), [(b"\n", [], True), (b"y\n", [], False), (b"\n", ["--yes"], False)]
)
def test_on_a_terminal_a_user_is_erased_only_after_a_yes(site, typed, option, is_kept):
    def at_a_terminal():
        keyboard, terminal = os.openpty()
        os.write(keyboard, typed)
        sys.stdin = os.fdopen(terminal)

    site.train(ham=[PILLS], user=ANN)
    done = site.attempt("forget", "--user", ANN, *option, prepare=at_a_terminal)
    assert (done.status, site.evidence(ANN, PILLS) != [None]) == (int(is_kept), is_kept)


def test_train_says_when_it_creates_a_mailbox(site):
    first, second = (site.attempt(*site.training([raw], user=ANN)) for raw in messages("hobby", 2))
    assert (f"creating the mailbox {ANN}" in first.err, second.err) == (True, "")


def test_check_leaves_unscored_what_the_daemon_would(site):
    site.config.write_text(f'[policy_for."{ANN}"]\nenabled = false')
    [row] = site.check([PILLS], ANN)
    assert (row["verdict"], row["reasons"]) == ("unscored", ["opted_out"])
