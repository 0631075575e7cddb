"""One rule for what a folder is: in Python for the night, and in Sieve for Dovecot's hook."""

import pytest

from milterd.admin.dovecot_sieve import learning_script
from milterd.core.settings import Mailboxes
from milterd.mailboxes.roles import Role, names_of, role_of
from tests.servers.dovecot import VERSIONS, Dovecot
from tests.servers.process import ROOT
from tests.sites import ANN


@pytest.mark.parametrize(
    ("path", "role"),
    [
        ("", Role.WANTED),
        ("inbox", Role.WANTED),
        (".Archives.2026", Role.WANTED),
        (".INBOX.Customers", Role.OTHER),
        (".INBOX.junk e-MAIL", Role.JUNK),
        (".Courrier ind&AOk-sirable", Role.JUNK),
        (".&BCEEPwQwBDw-", Role.JUNK),
        ("[Gmail]/Spam", Role.JUNK),
        ("Archive/Spam", Role.JUNK),
        (".Trash.Junk", Role.TRASH),
        ("Gelo\u0308schte Elemente", Role.TRASH),
        (".Junkyard", Role.OTHER),
        (".R&-D &broken-", Role.OTHER),
    ],
)
def test_folder_names(path, role):
    assert role_of(path.split("/"), Mailboxes()) == role


def test_a_special_use_flag_comes_before_the_name():
    assert role_of(["Spam"], Mailboxes(), ["\\HasNoChildren", "\\trash"]) == Role.TRASH


def test_configured_names_replace_the_usual_ones_or_join_them():
    for names, role_of_junk in ((("Review/Bad",), Role.OTHER), (("$usual", "Review/Bad"), Role.JUNK)):
        roles = [role_of([name], Mailboxes(junk=names)) for name in (".review.bad", ".Junk")]
        assert roles == [Role.JUNK, role_of_junk]


def test_the_shipped_script_is_up_to_date():
    assert (ROOT / "conf/dovecot/learn.sieve").read_text("utf-8") == learning_script(Mailboxes())


@pytest.mark.parametrize(("version", "prefix"), list(zip(VERSIONS, ("INBOX.", ""), strict=True)))
def test_the_hook_reports_the_moves_that_the_night_would_count(version, prefix, open_path):
    flagged = {"Keep": "\\Archive", "Held": "\\Junk", "Saved": "\\Trash"}
    blocks = "".join(f"mailbox {name} {{\nspecial_use = {flag}\n}}\n" for name, flag in flagged.items())
    names = [
        *flagged,
        "Rubbish",
        "Junk.Old",
        "Trash.Junk",
        "Archive.2026",
        "Archive.a.b.Spam",
        "СПАМ",
        "Sent",
    ]
    names += [
        name for role in (Role.JUNK, Role.TRASH, Role.WANTED) for name in names_of(role, Mailboxes())[3::9]
    ]
    with Dovecot(f"namespace inbox {{\n{blocks}}}", open_path / "unused", version, prefix) as dovecot:
        calls = dovecot.directory / "mail/calls"
        (dovecot.directory / "milterd/milterd-tell").write_text(
            f"#!/bin/sh\ncat >/dev/null\necho $1 >>{calls}"
        )
        dovecot.deliver(ANN, b"X-Spam-Flag: YES\r\n\r\nText\r\n")
        with dovecot.imap(ANN) as client:
            if client.select(dovecot.on_the_wire("Held"))[0] == "OK":
                client.uid("MOVE", "1:*", dovecot.on_the_wire("Junk"))
            for name in ["INBOX", *names]:
                calls.unlink(missing_ok=True)
                client.create(dovecot.on_the_wire(name))
                for source, target in (("Junk", name), (name, "Junk")):
                    assert client.select(dovecot.on_the_wire(source)) == ("OK", [b"1"])
                    client.uid("MOVE", "1:*", dovecot.on_the_wire(target))
                role = role_of([name], Mailboxes(), [flagged.get(name, "")])
                expected = {Role.JUNK: [], Role.WANTED: ["ham", "spam"]}.get(role, ["spam"])
                assert (calls.read_text().split() if calls.exists() else []) == expected, name
