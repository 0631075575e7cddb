"""The nightly job and the helpdesk's look-ups over IMAP, against both versions of Dovecot."""

import imaplib
import re
import subprocess
import time

import pytest

from milterd.config import load_settings
from milterd.core.errors import MilterdError
from milterd.core.evidence import Evidence
from milterd.mailboxes import imap
from milterd.mailboxes.lookup import find_messages, latest_messages, move_message
from milterd.mailboxes.roles import Role
from tests.servers.dovecot import MASTER_PASSWORD, VERSIONS, Dovecot
from tests.sites import ANN, BOB, DAY, FLAGGED, Site, messages

MDBOX = {"2.3": "mail_location = mdbox:~/mdbox\n", "2.4": "mail_driver = mdbox\nmail_path = ~/mdbox\n"}
SEALED = {
    "2.3": """mail_plugins = mail_crypt zlib
plugin {
  zlib_save = lz4
  mail_crypt_save_version = 2
  mail_crypt_global_private_key = <KEYS/private.pem
  mail_crypt_global_public_key = <KEYS/public.pem
}
""",
    "2.4": """mail_plugins {
  mail_crypt = yes
  mail_compress = yes
}
mail_compress_write_method = lz4
crypt_global_public_key_file = KEYS/public.pem
crypt_global_private_key main {
  crypt_private_key_file = KEYS/private.pem
}
""",
}
FILLING = (  # folder, flags, age in days, messages, evidence
    ("INBOX", "", 1, messages("work", 6, 100), Evidence.NONE),
    ("INBOX", "\\Seen", 2, messages("hobby", 6), Evidence.READ),
    ("INBOX", "\\Seen $Junk", 3, messages("loans", 2, 50), Evidence.NONE),
    ("INBOX", "\\Seen \\Deleted", 3, messages("loans", 2, 60), Evidence.DELETED),
    ("Entwürfe", "", 3, messages("drafts", 2), None),
    ("2026", "\\Seen", 40, messages("hobby", 6, 10), Evidence.KEPT),
    ("Old friends", "\\Answered", 4, messages("friends", 6), Evidence.ENGAGED),
    ("Sent", "\\Seen", 5, messages("replies", 3), Evidence.SENT),
    ("Junk", "", 6, messages("loans", 6), Evidence.JUNKED),
    ("Junk", "", 7, [FLAGGED + raw for raw in messages("pills", 6, 100)], Evidence.FILTERED),
)


def sealed(version, directory):
    for command in (
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out private.pem",
        "pkey -in private.pem -pubout -out public.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=directory, check=True)
    return SEALED[version].replace("KEYS", str(directory))


def append(dovecot, user, folder, raws, flags="", days_old=0):
    with dovecot.imap(user) as client:
        client.create(dovecot.on_the_wire(folder))
        for number, raw in enumerate(raws):
            when = time.time() - days_old * DAY + number // 3
            assert client.append(dovecot.on_the_wire(folder), f"({flags})", when, raw)[0] == "OK"


def fill(dovecot):
    for folder, flags, age, raws, _ in FILLING:
        append(dovecot, ANN, folder, raws, flags, age)


def night(site, **options):
    return site.run("personalize", "--all", **options)


def commands_of_a_night(site, monkeypatch):
    """What it sends to the server, and what it prints."""
    send, sent = imaplib.IMAP4.send, site.path / "sent"
    sent.write_bytes(b"")

    def note(client, data):
        with sent.open("ab") as file:
            file.write(data)
        send(client, data)

    with monkeypatch.context() as patch:
        patch.setattr(imaplib.IMAP4, "send", note)
        output = site.run("personalize", "--user", ANN)
    return re.findall(r"(?m)^[A-P]+\d+ (?:UID )?(\w+)", sent.read_text()), output


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("storage", ["mdbox", "sealed"])
def test_mail_that_only_dovecot_can_read_is_learned_and_left_as_it_was(site, version, storage, monkeypatch):
    config = MDBOX[version] if storage == "mdbox" else sealed(version, site.path)
    with Dovecot(config, version=version, master=True, prefix="INBOX/" * (storage == "mdbox")) as dovecot:
        fill(dovecot)
        site.config.write_text(dovecot.imap_settings([ANN, BOB], "imaps" if storage == "mdbox" else "imap"))
        before = dovecot.doveadm("fetch", "-u", ANN, "mailbox uid flags", "all")
        assert "mailboxes=2 messages=43 updated=1 held_back=0 failed=0" in night(site)
        assert dovecot.doveadm("fetch", "-u", ANN, "mailbox uid flags", "all") == before
        for *_, raws, evidence in FILLING:
            assert set(site.evidence(ANN, *raws)) == {evidence}

        commands, output = commands_of_a_night(site, monkeypatch)
        assert "read 0 messages" in output
        assert [name for name in commands if name != "CAPABILITY"][-4:] == [
            "AUTHENTICATE",
            "LIST",
            "NAMESPACE",
            "LOGOUT",
        ]

        with dovecot.imap(ANN) as client:
            client.uid("STORE", "1", "+FLAGS", "(\\Flagged)")
        assert "messages=1 " in night(site)
        dovecot.move(ANN, "Junk", "INBOX", "7")
        dovecot.move(ANN, "Junk", "Rubbish", "8")
        assert "messages=2 updated=1" in night(site)
    changed = FILLING[0][3][0], *FILLING[-1][3][:2]
    assert site.evidence(ANN, *changed) == [Evidence.ENGAGED, Evidence.RESCUED, Evidence.FILTERED]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_mailbox_gives_the_same_model_from_its_files_and_over_imap(site, version):
    (site.path / "other").mkdir()
    other = Site(site.path / "other")
    other.train(messages("work", 60), messages("pills", 60))
    long_one = messages("long", 1)[0] + b"filler\n" * 50_000
    with Dovecot(version=version, master=True) as dovecot:
        fill(dovecot)
        append(dovecot, ANN, "INBOX", [long_one], "\\Flagged", 9)
        site.template = dovecot.maildirs
        site.night()
        other.config.write_text(dovecot.imap_settings([ANN]))
        night(other)
        probes = [raw for topic in ("hobby", "loans", "work", "long") for raw in messages(topic, 3, 200)]
        scores = [[(row["model"], row["score"]) for row in each.check(probes, ANN)] for each in (site, other)]
        assert scores[0] == scores[1]
        assert scores[0][0][0] == "personal"
        assert site.models() == other.models()
        assert other.evidence(ANN, long_one) == [Evidence.ENGAGED]

        forgotten = FILLING[-2][3][0]
        time.sleep(1)  # IMAP tells times in whole seconds
        site.run("forget", "--user", ANN, site.files([forgotten]))
        site.config.write_text(other.config.read_text())
        assert "updated=0" in night(site)
        assert site.evidence(ANN, forgotten) == [None]


def test_special_use_flags_decide_and_public_folders_are_left_out(site):
    config = """namespace inbox {
  mailbox Held {
    special_use = \\Junk
  }
}
namespace public {
  type = public
  prefix = Public.
  location = maildir:~/public
  subscriptions = no
}
"""
    held, older, public = messages("loans", 3)
    with Dovecot(config, master=True) as dovecot:
        for folder, raw in (("Held", held), ("Held.Old", older), ("Public.Junk", public)):
            append(dovecot, ANN, folder, [raw])
        site.config.write_text(dovecot.imap_settings([ANN]))
        night(site)
    assert site.evidence(ANN, held, older, public) == [Evidence.JUNKED, Evidence.JUNKED, None]


def test_a_plainer_server_and_a_folder_of_many_searches(site, monkeypatch):
    monkeypatch.setattr(imap, "SEARCHED_AT_ONCE", 5)
    with Dovecot("imap_capability = IMAP4rev1 AUTH=PLAIN", master=True) as dovecot:
        fill(dovecot)
        site.config.write_text(dovecot.imap_settings([ANN]))
        assert "messages=43 " in night(site)
        with dovecot.imap(ANN) as client:
            client.uid("STORE", "1", "+FLAGS", "(\\Flagged)")
        assert "messages=1 " in night(site)


def test_a_message_that_the_server_cannot_read_costs_only_itself(site):
    with Dovecot(sealed("2.3", site.path), master=True) as dovecot:
        append(dovecot, ANN, "INBOX", messages("hobby", 5))
        append(dovecot, ANN, "Junk", messages("loans", 2))
        file = sorted(dovecot.maildir(ANN).glob("[cn]*/*"))[2]
        file.write_bytes(file.read_bytes()[:150])
        site.config.write_text(dovecot.imap_settings([ANN]))
        done = site.attempt("personalize", "--all")
    assert "messages=6 " in done.out
    assert (done.status, done.err.count("\n"), done.err.count("INBOX")) == (0, 1, 1)


def test_users_come_from_a_command_and_are_forgotten_long_after_they_have_left(site):
    def later(days):
        return lambda real=time.time: setattr(time, "time", lambda: real() + days * DAY)

    users = site.path / "users"
    with Dovecot(master=True) as dovecot:
        append(dovecot, BOB, "Junk", messages("loans", 2))
        site.config.write_text(dovecot.imap_settings([]) + f'users_command = ["cat", "{users}"]\n')
        assert "exited with 1: cat" in site.refusal("personalize", "--all")
        users.write_text(f"{ANN}\r\n\r\n{BOB}\r\n")
        assert "mailboxes=2 " in night(site)
        users.write_text("")
        assert "printed no user" in site.refusal("personalize", "--all")
        users.write_text(ANN)
        assert "dropped=0" in night(site)
        assert "dropped=1" in night(site, prepare=later(31))


def test_a_login_that_cannot_work_fails_once_and_shows_no_password(site):
    with Dovecot(master=True) as dovecot:
        good, password = dovecot.imap_settings([ANN]), dovecot.directory / "password"
        for config, cause in (
            (re.sub("ca_file.*", "", good), "CERTIFICATE_VERIFY_FAILED"),
            (good.replace("127.0.0.1", "localhost"), "not valid for 'localhost'"),
            (good.replace("cert.pem", "none.pem"), "imap.ca_file"),
            (good.replace('/password"', '/none"'), "imap.password_file"),
            (re.sub("users = .*", "", good), "imap.users"),
        ):
            site.config.write_text(config)
            assert cause in site.refusal("personalize", "--all")
        site.config.write_text(good)
        password.write_bytes(f"\ufeff{MASTER_PASSWORD}\r\n\r\n".encode())
        night(site)
        password.write_text("not-the-password")
        error = site.refusal("personalize", "--all")
        assert "refused the master login" in error
        assert "not-the-password" not in error + dovecot.log()


def test_no_password_goes_to_a_server_without_tls(site):
    (site.path / "password").write_text(MASTER_PASSWORD)
    with Dovecot() as dovecot:
        site.config.write_text(
            f'[imap]\nserver = "imap://127.0.0.1:{dovecot.imap_port}"\nusers = ["{ANN}"]\n'
            f'master_user = "milterd"\npassword_file = "{site.path}/password"\n'
        )
        assert "cannot connect" in site.refusal("personalize", "--all")
        assert "Login:" not in dovecot.log()


@pytest.mark.parametrize("over_imap", [True, False])
def test_the_helpdesk_finds_a_message_and_moves_it(site, over_imap):
    with Dovecot(version="2.4", master=True) as dovecot:
        fill(dovecot)
        files = f'mailboxes.template = "{dovecot.maildirs}"'
        site.config.write_text(dovecot.imap_settings([ANN]) if over_imap else files)
        settings = load_settings(str(site.config), None)
        [filed] = find_messages(settings, ANN, "Message-ID", "<3@LOANS.example>")
        assert (filed.folder, filed.role) == ("Junk", Role.JUNK)
        assert filed.raw.replace(b"\r", b"") == messages("loans", 4)[3]
        assert [x.folder for x in find_messages(settings, ANN, "Message-ID", "<1@friends.")] == [
            "Old friends"
        ]
        assert find_messages(settings, ANN, "Message-ID", 'x" ALL\r\nz LOGOUT') == []
        assert {b"@work." in each.raw for each in latest_messages(settings, ANN, 6)} == {True}
        if over_imap:
            move_message(settings, ANN, filed, Role.WANTED)
            assert [x.folder for x in find_messages(settings, ANN, "Message-ID", "<3@loans.")] == ["INBOX"]
        with pytest.raises(MilterdError, match="no longer in Junk" if over_imap else "needs imap.server"):
            move_message(settings, ANN, filed, Role.WANTED)
