"""`history`, `why` and `release`, against the daemon and a real Dovecot."""

import json
import os
import pty
import re
import shlex
import subprocess
from datetime import datetime

import pytest

from milterd.admin.doveadm import Doveadm
from milterd.admin.explanation import PARTS, REASONS
from milterd.admin.lookup import time_of
from milterd.core.errors import MilterdError
from milterd.core.outcome import PassReason, SenderReason
from milterd.core.settings import Mailboxes, Settings
from tests.admin.tickets import ANN, SUPPLIER, doveadm_setting, from_supplier, office_in
from tests.history.samples import entry, write
from tests.servers.milterd import MILTERD
from tests.servers.process import ROOT
from tests.two_users import ALICE, BOB, CAROL, HAM, NEWSLETTER, SPAM

CONSOLE_PAGE = (ROOT / "docs/console.md").read_text()


@pytest.fixture
def office(open_path):
    with office_in(open_path) as office:
        yield office


def over_imap(dovecot):
    return dovecot.imap_settings([])


def through_the_socket(dovecot):
    """As docs/console.md has it."""
    [text] = re.findall(r"```text\n(doveadm_socket_path.*?)```", CONSOLE_PAGE, re.S)
    version = "dovecot_config_version = 2.4.0\ndovecot_storage_version = 2.4.0\n" * (dovecot.version == "2.4")
    (config := dovecot.directory / "client.conf").write_text(
        version + text.replace("/run/dovecot", f"{dovecot.directory}/run")
    )
    return doveadm_setting(dovecot).replace(str(dovecot.config), str(config))


def socket_config():
    [text] = re.findall(r"```text\n(doveadm_password.*?)```", CONSOLE_PAGE, re.S)
    return text.replace("group = milterd-console", "group = mail")


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        (doveadm_setting, {"prefix": "INBOX.", "version": "2.4"}),
        (through_the_socket, {"config": socket_config()}),
        (through_the_socket, {"config": socket_config(), "version": "2.4"}),
        (over_imap, {"master": True}),
    ],
    ids=["doveadm-2.4", "socket", "socket-2.4", "imap"],
)
def test_release_moves_one_message_and_teaches_it_once(open_path, settings, options):
    with office_in(open_path, settings, **options) as office:
        queue_id = office.receive(from_supplier(1) + b"caf\xe9\r\n", ANN)
        office.receive(SPAM, ANN)
        assert office.counts(ANN) == (0, 2)
        assert f"milterd allow --user {ANN} {SUPPLIER}" in office.run("release", queue_id).stdout
        assert office.counts(ANN) == (1, 1)
        assert "already" in office.run("release", "<501@pills.example>").stdout
        office.run("personalize", "--user", ANN, office.dovecot.maildir(ANN))
        status = json.loads(office.run("status", "--user", ANN, "--json").stdout)
        assert (status["messages"]["rescued"], sum(status["messages"].values())) == (1, 2)
        assert (status["rates"][0]["rescued"], status["rates"][0]["rescued_rate"]) == (1, 1.0)
        [row] = office.history("--sender", "supplier.example")
        assert (row["verdict"], row["later"]["act"], bool(row["later"]["by"])) == ("spam", "rescued", True)


def test_why_tells_the_verdict_as_it_was_given(office):
    queue_id = office.receive(from_supplier(1), ANN)
    [row] = office.history()
    assert sum(row["parts"].values()) == pytest.approx(row["score"])
    assert set(row["parts"]) <= set(PARTS)
    before = office.run("why", queue_id).stdout
    assert f"from {SUPPLIER} to {ANN}" in before
    assert re.search(r"Words that speak for spam: .*(pills|casino|cheap|prize|cure)", before)
    assert "the same model that judged it" in before
    office.run("release", "--allow", queue_id)
    after = office.run("why", f"{queue_id}:").stdout
    for text in (before, after):
        assert "was marked as spam" in text
        assert f"It scored {row['score']:.1f} points" in text
    assert "It was released by" in after
    assert "let it through" in after
    office.dovecot.doveadm("expunge", "-u", ANN, "mailbox", "INBOX", "all")
    assert "may have been deleted" in office.run("why", queue_id).stdout
    assert "A rule allows this sender" in office.run("why", office.receive(from_supplier(2), ANN)).stdout


def test_a_shared_verdict_is_recorded_for_each_and_released_for_one(office):
    queue_id = office.receive(NEWSLETTER, ALICE, "Bob+boats@example.com")
    rows = {row["user"]: row for row in office.history("--id", queue_id)}
    assert rows[ALICE]["score"] == rows[BOB]["score"] == rows[ALICE]["own_score"] < 5 < rows[BOB]["own_score"]
    assert "2 recipients shared one copy" in office.run("why", "--user", BOB, queue_id).stdout

    queue_id = office.receive(SPAM, BOB, CAROL)
    assert "add --user ADDRESS or --all" in office.run("release", queue_id, check=False).stderr
    office.run("release", "--user", CAROL, queue_id)
    assert (office.counts(BOB), office.counts(CAROL)) == ((1, 1), (1, 0))  # Bob has the newsletter too


def test_release_is_not_fooled_by_a_copied_or_missing_message_id(office):
    wanted = from_supplier(1).replace(b"<501@", b"<-x*501@")
    queue_id = office.receive(wanted, ANN)
    office.receive(wanted + b"the impostor's words\r\n", ANN)
    nameless = office.receive(re.sub(rb"Message-ID.*\n", b"", from_supplier(2)), ANN)
    for each in (queue_id, nameless):
        office.run("release", each)
    [left] = office.dovecot.messages(ANN, "Junk")
    assert b"impostor" in left


def with_a_tag(dovecot):
    return doveadm_setting(dovecot) + '[policy]\nsubject_tag = "Junk:"\n[history]\nsubjects = true\n'


def test_a_message_that_we_tagged_is_found_explained_and_corrected(open_path):
    with office_in(open_path, with_a_tag) as office:
        office.subject_tag = "Junk:"
        raws = [re.sub(rb"Subject:.*", b"Subject: [SPAM] Invoice\r", from_supplier(n)) for n in (1, 2, 3)]
        raws[1] = re.sub(rb"Message-ID.*\n", b"", raws[1])
        queue_ids = [office.receive(raw, ANN) for raw in raws]
        assert all(b"Subject: Junk: [SPAM]" in raw for raw in office.dovecot.messages(ANN, "Junk"))
        for queue_id in queue_ids[:2]:
            assert "Words that speak for spam" in office.run("why", queue_id).stdout
        for queue_id in queue_ids[:2]:
            office.run("release", queue_id)
        office.dovecot.move(ANN, "Junk", "INBOX")
        assert office.counts(ANN) == (3, 0)
        rows = [(row["subject"], row["later"]["act"]) for row in office.history()]
        assert rows == [("[SPAM] Invoice", "rescued")] * 3
        office.run("personalize", "--user", ANN, office.dovecot.maildir(ANN))
        counts = json.loads(office.run("status", "--user", ANN, "--json").stdout)["messages"]
        assert (counts["rescued"], sum(counts.values())) == (3, 3)
        untagged = office.dovecot.messages(ANN, "INBOX")[0].decode().replace("Junk: ", "")
        verdict = office.run("check", "--user", ANN, "-", input=untagged).stdout
        assert re.match(r"-: ham .* reasons=correction", verdict)


def test_on_a_terminal_release_asks_whether_to_allow(office):
    queue_id = office.receive(from_supplier(1), ANN)
    office.wait_for_history()
    keyboard, terminal = pty.openpty()
    for answer, rules in ((b"\n", 0), (b"Y\n", 1)):
        os.write(keyboard, answer)
        assert "[y/N]" in office.daemon.run("release", queue_id, stdin=terminal).stdout
        assert office.run("rules").stdout.count(SUPPLIER) == rules
    os.close(keyboard)
    os.close(terminal)


def test_moves_that_dovecot_reports_show_in_the_rates(office):
    for raw in (HAM, from_supplier(1), SPAM):
        office.receive(raw, ANN)
    office.wait_for_history()
    office.dovecot.move(ANN, "INBOX", "Junk")
    office.dovecot.move(ANN, "Junk", "INBOX", "1")
    acts = [row["later"] and row["later"]["act"] for row in office.history("--user", ANN)]
    assert acts == [None, "rescued", "junked"]
    counts = [
        office.daemon.metric(f"milterd_week_{n}_messages") for n in ("rescued", "wanted", "missed", "spam")
    ]
    assert counts == [1, 1, 1, 2]
    assert "1 of 2 spam junked by hand (50.0%)" in office.run("status").stdout
    office.daemon.wait_until(
        lambda: "1 rescued from Junk" in office.run("status", "--user", ANN).stdout, "a fit"
    )
    assert re.search(r'"number">1<td class="number">1</tr>', office.run("report", "-o", "-").stdout)


def test_every_recipe_runs(office):
    page = (ROOT / "docs/helpdesk.md").read_text()
    office.receive(from_supplier(1), ANN, queue_id="4Xk2Lp0bQz")
    (office.daemon.store.parent / "missed.eml").write_bytes(HAM)
    commands = [line for block in re.findall(r"```sh\n(.*?)```", page, re.S) for line in block.splitlines()]
    assert len(commands) > 10
    for program, *words in (shlex.split(line, comments=True) for line in commands):
        result = office.run(*words, cwd=office.daemon.store.parent)
        assert (program, bool(result.stdout), result.stderr) == ("milterd", True, ""), words
    assert office.counts(ANN) == (1, 0)
    assert office.history("--user", ANN) == []  # the last recipe forgets her
    assert "no message 4Xk2Lp0bQz" in office.run("why", "4Xk2Lp0bQz", check=False).stderr


def test_history_ends_quietly_when_its_reader_does(tmp_path):
    write(Settings(store=str(tmp_path)), *(entry() for _ in range(2000)))
    command = shlex.join([*MILTERD, "history", "--store", str(tmp_path)])
    result = subprocess.run(f"{command} | head -2", shell=True, capture_output=True, text=True)
    assert (result.stdout.split()[:3], result.stderr) == (["TIME", "VERDICT", "SCORE"], "")


def test_doveadm_is_never_given_a_wildcard_for_a_user():
    with pytest.raises(MilterdError, match="exactly one user"):
        Doveadm(Settings(mailboxes=Mailboxes(doveadm=("false",))), "*@example.com")


def test_every_reason_has_a_sentence():
    assert set(REASONS) == {*PassReason.__args__, *SenderReason.__args__}


def test_times_as_people_type_them():
    now = datetime(2026, 3, 10, 12, 0)
    for text, expected in [
        (" Yesterday", datetime(2026, 3, 9)),
        ("today", datetime(2026, 3, 10)),
        ("90m", datetime(2026, 3, 10, 10, 30)),
        ("2 hours ago", datetime(2026, 3, 10, 10)),
        ("2026-02-01", datetime(2026, 2, 1)),
        ("2026-02-01 14:05", datetime(2026, 2, 1, 14, 5)),
    ]:
        assert time_of(text, now) == expected.timestamp()
    assert time_of("1970-01-02T00:00Z", now) == 86400
    for text in ("last Tuesday", "3", "2026-13-01", "0001-01-01"):
        with pytest.raises(MilterdError, match="is not a time"):
            time_of(text, now)
