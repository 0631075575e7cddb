"""The nightly job on many mailboxes, some of them odd or hostile."""

import bz2
import os
import pwd
import resource
import shutil

import pytest

from milterd.core.evidence import Evidence
from milterd.mailboxes.source import InterruptError, Mailbox
from milterd.mailboxes.template import paths_matching
from milterd.nightly import night, scanning
from milterd.scoring import reading
from tests.servers.process import require_root
from tests.sites import ANN, BOB, Maildir, message, messages

MAIL, SECRET = messages("hobby", 2)


def run_all(site, **options):
    return site.attempt("personalize", "--all", "--maildirs", site.template, **options)


def snapshot(path):
    return {file: (file.lstat().st_ctime_ns, file.lstat().st_size) for file in path.rglob("*")}


@pytest.mark.parametrize(
    ("template", "directory"),
    [
        ("%d/%n/Maildir", "example.com/ann/Maildir"),
        ("%u", ANN),
        ("%{user|domain}/%{user | username | lower}/Maildir", "example.com/ann/Maildir"),
        ("%{user | substr(0, 1)}/%{user}", f"a/{ANN}"),
        ("%L{domain}/%{username}", "example.com/ann"),
        ("%Ld/%1n/%n", "example.com/a/ann"),
        ("%d/box-%u.d", f"example.com/box-{ANN}.d"),
    ],
)
def test_templates(tmp_path, template, directory):
    Maildir(tmp_path / directory)
    (tmp_path / "lost+found").mkdir()
    found = paths_matching(f"{tmp_path}/{template}", pytest.fail)
    assert [(each.address, each.path) for each in found] == [(ANN, f"{tmp_path}/{directory}")]


def test_a_wrong_template_or_mailbox_is_named(site):
    assert "%n or %u" in site.refusal("personalize", "--all", "--maildirs", "/var/%h")
    assert "No such file" in site.refusal("personalize", "--all", "--maildirs", site.template)
    assert "no Maildir" in site.refusal("personalize", "--user", ANN, site.files([MAIL]))
    (site.path / "dbox/mailboxes/INBOX/dbox-Mails").mkdir(parents=True)
    assert "imap.server" in site.refusal("personalize", "--user", ANN, site.path / "dbox")


def test_every_mailbox_is_learned_and_none_is_written_to(site):
    site.config.write_text('[policy_for."user0@example.com"]\nenabled = false\n')
    for number in range(12):
        site.maildir(f"user{number}@example.com").fill(messages("hobby", 5, number), ".Junk")
    before = snapshot(site.path / "mail")
    assert "mailboxes=11 messages=55 updated=11" in site.night()
    assert snapshot(site.path / "mail") == before
    status = site.status()
    assert (status["mailboxes"], status["last_night"]["mailboxes"]) == (11, 11)


def test_an_unchanged_mailbox_is_not_even_listed(site, monkeypatch):
    site.maildir(ANN).add(MAIL)
    site.night(days_later=1)
    monkeypatch.setattr(scanning, "Listing", None)
    assert "messages=0 updated=0 held_back=0 failed=0" in site.night(days_later=2)


def test_a_little_new_mail_waits_for_the_next_fit_but_a_move_does_not(site):
    box = site.maildir(ANN)
    box.fill(messages("work", 80, 100))
    site.night()
    file = box.add(MAIL)
    assert "messages=1 updated=0" in site.night()
    assert site.status(ANN)["waiting"] == 1
    box.move(file, ".Junk")
    assert "messages=1 updated=1" in site.night()
    assert site.status()["corrections_to_spam"] == 1


def test_only_the_newest_that_the_ledger_holds_are_read(site):
    site.config.write_text("[learning]\nledger_messages = 10\n")
    raws = messages("hobby", 30)
    for age, raw in enumerate(raws):
        site.maildir(ANN).add(raw, days_old=age)
    assert "messages=10 " in site.night()
    assert site.evidence(ANN, *raws) == [Evidence.NONE] * 10 + [None] * 20
    assert "messages=0 " in site.night()


def test_no_link_is_followed_and_only_regular_files_are_read(site):
    box, outside = site.maildir(ANN), Maildir(site.path / "outside")
    secret = outside.add(SECRET, flags="S")
    box.add(MAIL)
    (box.path / "cur/link:2,S").symlink_to(secret)
    (box.path / ".Linked").symlink_to(outside.path)
    (box.path / ".Half/new").mkdir(parents=True)
    (box.path / ".Half/cur").symlink_to(outside.path / "cur")
    (box.path / "cur/directory").mkdir()
    (box.path / "cur/dovecot.index").write_bytes(SECRET)
    os.mkfifo(box.path / "new/pipe")
    os.mkfifo(box.path / "dovecot-keywords")
    done = run_all(site)
    assert (done.status, done.err) == (0, "")
    assert site.evidence(ANN, MAIL, SECRET) == [Evidence.NONE, None]


def test_a_user_cannot_link_their_mailbox_to_another_accounts(site):
    require_root("a second account")
    site.maildir(BOB).add(SECRET)
    link = site.path / "mail/example.com/ann/Maildir"
    link.parent.mkdir()
    link.symlink_to(site.maildir(BOB).path)
    os.lchown(link, pwd.getpwnam("nobody").pw_uid, -1)
    assert "link to another account" in run_all(site).err
    assert site.evidence(ANN, SECRET) == [None]


def test_what_cannot_be_read_is_reported_and_the_rest_goes_on(site):
    site.maildir(ANN).fill([b"\x1f\x8bbroken", MAIL])
    done = run_all(site)
    assert done.status == 0
    assert "cannot decompress" in done.err
    site.maildir("amy@example.com").fill([b"CRYPTED\x03\x07..."] * 9)
    site.maildir(BOB).add(MAIL)
    done = run_all(site)
    assert done.status == 1
    assert "encrypted by Dovecot" in done.err
    assert "4 more could not be read" in done.err
    assert site.evidence(ANN, MAIL) == site.evidence(BOB, MAIL) == [Evidence.NONE]
    assert site.status()["last_night"]["failures"] == 1


def test_a_compression_bomb_costs_little_memory(site):
    site.maildir(ANN).fill([bz2.compress(SECRET) + bz2.compress(b" " * (1 << 22)) * 25_000, MAIL])

    def limit_memory():
        with open("/proc/self/statm") as sizes:
            limit = int(sizes.read().split()[5]) * resource.getpagesize() + (500 << 20)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    done = run_all(site, prepare=limit_memory)
    assert (done.status, done.err) == (0, "")
    assert "messages=2 " in done.out


def test_a_mailbox_that_takes_too_long_is_finished_by_the_next_run(site, monkeypatch):
    raws = messages("hobby", 20)
    site.maildir(ANN).fill(raws)
    ticks = iter(range(1 + 20 + 8))  # the walk, each file's times, and some of the reading

    def check_time(_):
        if next(ticks, None) is None:
            raise InterruptError("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(Mailbox, "check_time", check_time)
        assert "messages=8 " in site.night(days_later=1)
    assert "messages=12 " in site.night(days_later=1)


def test_a_mailbox_is_dropped_30_days_after_it_went_but_not_with_its_whole_domain(site):
    carl, dora = "carl@example.org", "dora@example.com"
    for user in (ANN, BOB, carl):
        site.maildir(user).add(message("loans", 1), ".Junk")
    site.train(spam=[MAIL], user=dora)
    site.night()
    shutil.rmtree(site.path / "mail/example.com/bob")
    shutil.rmtree(site.path / "mail/example.org/carl")
    assert "dropped=0" in site.night(days_later=1)
    assert "dropped=0" in site.night(days_later=30)
    assert "dropped=1" in site.night(days_later=32)
    assert [site.status(user)["model"] for user in (BOB, carl, dora)] == ["site", "personal", "personal"]


@pytest.mark.parametrize(("module", "step"), [(reading, "read_message"), (scanning, "head_of")])
def test_a_message_that_breaks_the_reader_costs_only_itself(site, monkeypatch, module, step):
    read = getattr(module, step)
    site.maildir(ANN).fill([*messages("work", 20), SECRET, b"", *messages("pills", 20)])
    monkeypatch.setattr(module, step, lambda raw, *more: 1 / 0 if raw == SECRET else read(raw, *more))
    done = run_all(site)
    assert "messages=40 updated=1 " in done.out
    assert done.err.count("skipped after an internal error") == 1
    assert "messages=0 " in run_all(site).out


def test_a_daemon_keeps_half_the_cores(site, start_daemon, monkeypatch):
    monkeypatch.setattr(night, "cores", lambda: 8)
    site.train(spam=[MAIL])
    assert night.processes_for(str(site.store)) == 8
    start_daemon(store=site.store)
    assert night.processes_for(str(site.store)) == 4


def test_a_folder_that_gets_another_role_is_read_again_but_not_what_was_forgotten(site):
    forgotten, _ = site.maildir(ANN).fill([SECRET, MAIL], ".Held", "S")
    site.night()
    site.run("forget", "--user", ANN, forgotten)
    site.config.write_text('mailboxes.junk = ["$usual", "Held"]')
    site.night()
    assert site.evidence(ANN, SECRET, MAIL) == [None, Evidence.JUNKED]
