"""What the nightly job concludes from folders, flags and moves."""

import gzip
import shutil

import pytest

from milterd.core.evidence import Evidence
from milterd.store.database import Table
from tests.sites import ANN, FLAGGED, mbox_of, message, messages

MAIL = message("hobby", 0)
LEARNED = (Table.MODELS, Table.PREVIOUS, Table.STATUSES, Table.LEDGERS, Table.TERMS, Table.SHARES)


def test_folders_and_flags_are_evidence(site):
    cases = [
        (b"", "", None, 30, Evidence.NONE),
        (b"", "", "S", 1, Evidence.READ),
        (b"", "", "S", 30, Evidence.KEPT),
        (b"", ".Archive.2020", "S", 30, Evidence.KEPT),
        (b"", "", "RS", 0, Evidence.ENGAGED),
        (b"", "", "F", 0, Evidence.ENGAGED),
        (b"", "", "ST", 30, Evidence.DELETED),
        (b"", "", "Sa", 30, Evidence.NONE),
        (b"", ".Sent Items", "S", 0, Evidence.SENT),
        (b"", ".Drafts", "DS", 30, None),
        (b"", ".Trash", "RS", 30, Evidence.DELETED),
        (b"", ".Junk", "S", 30, Evidence.JUNKED),
        (b"", "SPAM", None, 0, Evidence.JUNKED),
        (b"X-Spam-Status: No, score=1\n", ".Junk", None, 0, Evidence.JUNKED),
        (FLAGGED, ".Junk", "S", 30, Evidence.FILTERED),
        (b"X-Spam: Yes\n", ".Junk", None, 0, Evidence.FILTERED),
        (b"X-Bogosity: Spam, tests=bogofilter\n", ".Junk", None, 0, Evidence.FILTERED),
        (b"X-Spam-Status: No, score=1\nX-Spam: yes\n", ".Junk", "S", 0, Evidence.JUNKED),
        (FLAGGED, "", "S", 0, Evidence.RESCUED),
        (FLAGGED, "", None, 0, Evidence.NONE),
        (b"X-Spam: yes\n", "", "S", 0, Evidence.READ),
    ]
    box, raws = site.maildir(ANN), messages("hobby", len(cases))
    (box.path / "dovecot-keywords").write_text("0 $Junk\n1 $Forwarded\n")
    for raw, (header, folder, flags, days_old, _) in zip(raws, cases, strict=True):
        box.add(gzip.compress(header + raw), folder, flags, days_old)
    site.night()
    assert site.evidence(ANN, *raws) == [case[-1] for case in cases]


@pytest.mark.parametrize(
    ("header", "folders", "expected"),
    [
        (FLAGGED, [".Junk", ""], Evidence.RESCUED),
        (FLAGGED, [".Junk", ".Trash", ".Archive"], Evidence.RESCUED),
        (FLAGGED, [".Junk", ".Trash"], Evidence.FILTERED),
        (FLAGGED, ["", ".Junk"], Evidence.JUNKED),
        (FLAGGED, ["", ".Archive"], Evidence.READ),
        (FLAGGED, [".Junk", "", ".Junk"], Evidence.JUNKED),
        (b"", ["", ".Junk", ".Trash"], Evidence.JUNKED),
        (b"", [".Junk", ".Spam"], Evidence.JUNKED),
    ],
)
def test_moves_are_evidence(site, header, folders, expected):
    box = site.maildir(ANN)
    file = box.add(header + MAIL, folders[0])
    for folder in folders[1:]:
        site.night()
        file = box.move(file, folder)
    site.night()
    assert site.evidence(ANN, MAIL) == [expected]


def test_a_copy_in_the_inbox_is_no_rescue(site):
    box = site.maildir(ANN)
    box.add(FLAGGED + MAIL, ".Junk")
    copy = box.add(FLAGGED + MAIL)
    site.night()
    box.move(copy, ".Archive")
    site.night()
    assert site.evidence(ANN, MAIL) == [Evidence.FILTERED]


def test_mail_becomes_long_kept_by_time_alone(site):
    site.maildir(ANN).add(MAIL, flags="S")
    assert "messages=1 " in site.night(days_later=1)
    assert "messages=0 " in site.night(days_later=13)
    site.night(days_later=15)
    assert site.evidence(ANN, MAIL) == [Evidence.KEPT]


def test_what_a_person_taught_beats_where_the_message_lay(site):
    box, other = site.maildir(ANN), message("hobby", 1)
    box.add(MAIL, ".Junk")
    box.add(other, flags="S", days_old=30)
    site.train(ham=[MAIL], spam=[other], user=ANN)
    site.night()
    assert site.evidence(ANN, MAIL, other) == [Evidence.TAUGHT_HAM, Evidence.TAUGHT_SPAM]


def test_a_rerun_changes_nothing_even_when_every_file_is_new(site):
    box = site.maildir(ANN)
    box.fill(messages("work", 20, 100), flags="S", days_old=30)
    box.fill(messages("pills", 10, 100), ".Junk")
    site.night()
    box.move(next(box.path.glob(".Junk/new/*")), "")
    site.night()
    before = site.records(*LEARNED)
    assert "messages=0 updated=0" in site.night()
    for file in list(box.path.rglob("*.mx*")):
        shutil.copy(file, file.with_name("migrated." + file.name))
        file.unlink()
    assert "messages=30 updated=0" in site.night()
    assert site.records(*LEARNED) == before


def test_the_night_neither_redoes_a_rollback_nor_relearns_what_was_forgotten(site):
    box, raws = site.maildir(ANN), messages("work", 20, 100)
    files = box.fill(raws, flags="RS")
    site.night()
    before = site.models()
    for file in files[:10]:
        box.move(file, ".Junk")
    box.fill(messages("hobby", 5), ".Junk")
    site.night()
    assert site.models() != before
    site.run("rollback", "--user", ANN)
    site.night()
    assert site.models() == before
    site.run("forget", "--user", ANN, files[-1])
    box.move(files[-1], ".Archive", "FRS")
    site.night()
    assert site.evidence(ANN, raws[0], MAIL, raws[-1]) == [Evidence.ENGAGED, None, None]


def test_mbox_folders_are_read_like_maildirs(site):
    unread, kept, answered, junked = messages("hobby", 4)
    folders = site.path / "mboxes"
    folders.mkdir()
    inbox = [unread, b"Status: RO\n" + kept, b"Status: RO\nX-Status: A\n" + answered]
    (folders / "inbox").write_bytes(mbox_of(inbox))
    (folders / "Junk").write_bytes(gzip.compress(mbox_of([junked])))
    (folders / "notes.txt").write_text("no mail")
    assert "read 4 messages" in site.run("personalize", "--user", ANN, folders)
    assert site.evidence(ANN, unread, kept, answered, junked) == [
        Evidence.NONE,
        Evidence.KEPT,
        Evidence.ENGAGED,
        Evidence.JUNKED,
    ]
    (folders / "inbox").write_bytes(mbox_of([*inbox, b"X-UID: 9\n" + junked]))
    (folders / "Junk").write_bytes(b"")
    assert "read 1 message," in site.run("personalize", "--user", ANN, folders)
    assert site.evidence(ANN, junked) == [Evidence.RESCUED]
    assert "read 4 messages" in site.run("personalize", "--user", "bob@example.com", folders / "inbox")


def test_a_rescue_on_the_day_of_delivery_teaches(site):
    box, wanted = site.maildir(ANN), message("pills", 200)
    box.fill([FLAGGED + raw for raw in messages("pills", 5, 100)], ".Junk")
    site.night()
    assert site.verdicts([wanted], ANN) == ["spam"]
    box.move(box.add(FLAGGED + wanted, ".Junk"), "")
    site.night()
    assert site.evidence(ANN, wanted) == [Evidence.RESCUED]
    assert site.verdicts([wanted], ANN) == ["ham"]


@pytest.mark.parametrize("junked", [0, 2])
def test_flagged_mail_that_no_rule_files_is_not_rescued_by_being_read(site, junked):
    box, spam = site.maildir(ANN), messages("pills", 10, 100)
    box.fill([FLAGGED + raw for raw in spam[:junked]], ".Junk", "S")
    box.fill([FLAGGED + raw for raw in spam[junked:]], flags="S")
    site.night()
    assert set(site.evidence(ANN, *spam[junked:])) == {Evidence.READ}


def test_what_a_user_keeps_outweighs_our_flag_on_trial(site):
    site.config.write_text('header_prefix = "X-Milterd"')
    site.maildir(ANN).add(b"X-Milterd-Flag: YES\n" + MAIL, flags="S", days_old=30)
    site.night()
    assert site.evidence(ANN, MAIL) == [Evidence.KEPT]


def test_mail_that_was_read_and_then_deleted_is_no_longer_ham(site):
    box = site.maildir(ANN)
    file = box.add(MAIL, flags="S")
    site.night()
    box.move(file, ".Trash")
    site.night()
    assert site.evidence(ANN, MAIL) == [Evidence.DELETED]


def test_flagged_mail_that_earlier_nights_found_in_the_inbox_shows_that_no_rule_files_it(site):
    box, spam = site.maildir(ANN), [FLAGGED + raw for raw in messages("pills", 12, 100)]
    box.fill(spam[:3], ".Junk")
    unread = box.fill(spam[3:10])
    site.night()
    box.move(unread[0], "")
    box.fill(spam[10:], flags="S")
    site.night()
    assert site.evidence(ANN, spam[3], *spam[10:]) == [Evidence.READ] * 3
