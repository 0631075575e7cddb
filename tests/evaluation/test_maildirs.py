"""`evaluate --maildirs` on made-up sites."""

import json
import os
import re
import time

import pytest

from tests.evaluation import samples
from tests.servers.dovecot import Dovecot
from tests.servers.milterd import run_milterd

START, DAY = 1_700_006_400, 86400  # midnight on 2023-11-15
READ, JUNK = "cur/{}:2,S", ".Junk/cur/{}:2,S"


def deliver(home, form, topic, day, number, headers=""):
    serial = 100 * day + number
    path = home / form.format(f"{topic}{serial}")
    samples.write(path, samples.mail_of(topic, ord(home.name[0]) * 10_000 + serial, headers))
    os.utime(path, (START + day * DAY + 60 * number,) * 2)


def mailbox(home, days=9, flag=""):
    for day in range(days):
        for number in range(12):
            deliver(home, READ, "work", day, number)
            deliver(home, JUNK, "pills", day, number, flag if number < 3 else "")
    return home


def records(*arguments, **options):
    lines = run_milterd("evaluate", "--json", "--maildirs", *arguments, **options).stdout.splitlines()
    return {line["test"]: line for line in map(json.loads, lines)}


def files_in(top):
    return {path: (path.stat().st_mtime, path.stat().st_size) for path in top.rglob("*")}


def test_a_site_is_replayed_beside_its_filter_and_nothing_is_left_changed(tmp_path, monkeypatch):
    for user in ("ann", "bob"):
        mailbox(tmp_path / "example.com" / user, flag="X-Spam: Yes\n")
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    before = files_in(tmp_path / "example.com")
    lines = records(tmp_path / "%d/%n", "--days", "3", "--store", tmp_path / "store")
    assert list(lines) == ["all mailboxes", "ann@example.com", "bob@example.com"]
    whole = lines["all mailboxes"]
    assert (whole["messages"], whole["other_spam_missed"], whole["other_ham_flagged"]) == (144, 54, 0)
    assert whole["milterd_spam_missed"] + whole["milterd_ham_flagged"] < 8
    assert files_in(tmp_path / "example.com") == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["example.com", "scratch"]
    assert not any((tmp_path / "scratch").iterdir())


def test_a_messages_folder_plays_no_part_in_its_own_verdict(tmp_path):
    """A new topic comes on the last two days. Filed either way, it must get the same verdicts."""
    flagged = []
    for name, form in (("a", READ), ("a2", JUNK)):
        home = mailbox(tmp_path / name)
        for day in (9, 10):
            for number in range(20):
                deliver(home, form, "loans", day, number)
        line = records(home, "--days", "2")["all mailboxes"]
        flagged.append(line["ham_flagged"] if form == READ else 100 - line["spam_missed"])
    assert flagged[0] == pytest.approx(flagged[1])


def test_what_is_filed_during_the_replay_is_learned(tmp_path):
    home = mailbox(tmp_path / "ann")
    for day in range(9, 19):
        for number in range(10):
            deliver(home, JUNK, "loans", day, number)
    assert records(home, "--days", "10")["all mailboxes"]["spam_missed"] < 70


def test_unread_deleted_and_sent_mail_is_neither_ham_nor_spam(tmp_path):
    home = mailbox(tmp_path / "ann")
    deliver(home, "new/{}", "pills", 8, 50)
    deliver(home, ".Trash/cur/{}:2,S", "work", 8, 51)
    deliver(home, ".Sent/cur/{}:2,S", "work", 8, 52)
    text = run_milterd("evaluate", "--maildirs", home, "--html", tmp_path / "page.html").stdout
    assert "2023-11-18 to 2023-11-23" in text  # after a third of Junk
    assert re.search(r"all mailboxes +72 +72 ", text)
    assert re.search(r"other filter\n +2 +1 +-\n", text)
    assert (tmp_path / "page.html").read_text().count("<svg") == 1


def test_the_configs_mailboxes_are_read_over_imap_and_stay_unread(tmp_path):
    user = "ann@example.com"
    with Dovecot("", master=True) as dovecot:
        with dovecot.imap(user) as client:
            client.create("Junk")
            for day in range(9):
                for folder, flags, topic in (("INBOX", r"(\Seen)", "work"), ("Junk", "()", "pills")):
                    client.append(
                        folder, flags, time.time() - day * DAY, samples.mail_of(topic, day).encode()
                    )
        config = samples.write(tmp_path / "milterd.toml", dovecot.imap_settings([user], "imap"))
        assert records("--days", "4", "--config", config)["all mailboxes"]["messages"] == 8
        assert len(dovecot.doveadm("search", "-u", user, "unseen").splitlines()) == 9


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("copy", "cp -a"),
        ("empty", "hold no received mail"),
        ("gone", "No such file"),
        ("empty/%n/Maildir", "no mailbox matches"),
        ("", "needs a TEMPLATE"),
        ("copy --days 0", "above 0"),
        ("copy --feedback", "--feedback does not go with --maildirs"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, complaint):
    mailbox(tmp_path / "copy", days=1)
    (tmp_path / "empty").mkdir()
    result = run_milterd("evaluate", "--maildirs", *arguments.split(), check=False, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert complaint in result.stderr
