"""Against the real Dovecot: deliver, move over IMAP, run the job, see the verdicts change."""

import re
import shutil
import subprocess

import pytest

from milterd.core.evidence import Evidence
from tests.servers.dovecot import VERSIONS, Dovecot
from tests.servers.process import ROOT
from tests.sites import ANN, BOB, FLAGGED, messages

COMPRESSED = "mail_plugins = zlib\nplugin {\n  zlib_save = %s\n}\n"


def on_the_wire(raws, header=b""):
    return [(header + raw).replace(b"\n", b"\r\n") for raw in raws]


@pytest.mark.parametrize(
    "config",
    ["", COMPRESSED % "zstd" + "mail_location = maildir:~/Maildir:LAYOUT=fs"],
    ids=["plain", "fs-zstd"],
)
def test_moves_over_imap_change_the_verdicts_of_that_user_alone(site, config):
    wanted, unwanted = messages("pills", 12, 100), messages("work", 12, 100)
    later = [raw + b"and one more line\n" for raw in (wanted[0], unwanted[0])]
    with Dovecot(config) as dovecot:
        site.template = dovecot.maildirs
        dovecot.deliver(BOB, *on_the_wire(unwanted))
        dovecot.deliver(ANN, *on_the_wire(wanted, FLAGGED))
        dovecot.move(ANN, "INBOX", "Junk")  # as a filter would have
        dovecot.deliver(ANN, *on_the_wire(unwanted))
        site.night()
        assert set(site.evidence(ANN, *wanted)) == {Evidence.FILTERED}
        assert site.verdicts(later, ANN) == ["spam", "ham"]

        dovecot.move(ANN, "INBOX", "Junk")
        dovecot.move(ANN, "Junk", "INBOX", "1:12")
        site.night()
    assert site.evidence(ANN, *wanted, *unwanted) == [Evidence.RESCUED] * 12 + [Evidence.JUNKED] * 12
    assert site.verdicts(later, ANN) == ["ham", "spam"]
    assert site.verdicts(later, BOB) == ["spam", "ham"]


def block_in_the_manual(start, version):
    """The manual has one for each version, in order."""
    text = (ROOT / "docs/mailboxes.md").read_text("utf-8")
    return re.findall(rf"(?s)```\w+\n *({start}.*?)```", text)[VERSIONS.index(version)]


@pytest.mark.parametrize(
    ("version", "config"),
    [
        ("2.3", "mail_location = sdbox:~/Maildir"),
        ("2.3", COMPRESSED % "lz4"),
        ("2.4", "mail_driver = mdbox"),
    ],
    ids=["sdbox", "lz4", "mdbox-2.4"],
)
def test_the_manuals_export_feeds_in_what_we_cannot_read(site, version, config):
    raws = messages("hobby", 3)
    with Dovecot(config, version=version) as dovecot:
        dovecot.deliver(ANN, *on_the_wire(raws))
        dovecot.move(ANN, "INBOX", "Junk")
        done = site.attempt("personalize", "--user", ANN, dovecot.maildir(ANN))
        assert (done.status, "docs/mailboxes.md" in done.err) == (1, True)
        export = dovecot.directory / "mail/export"
        command = block_in_the_manual("doveadm -o", version).replace("\\\n", "")
        dovecot.doveadm(*command.replace("USER", ANN).replace("DIR", str(export)).split()[1:])
        site.run("personalize", "--user", ANN, export)
    assert site.evidence(ANN, *raws) == [Evidence.JUNKED] * 3


@pytest.mark.parametrize("version", VERSIONS)
def test_the_manuals_steps_for_imap_work_also_with_acls(site, version):
    def fitted(text):
        text = re.sub("/etc/(milterd|dovecot)", str(site.path), text)
        return re.sub(r"(user = |chown )milterd", r"\1root", text)

    manual = (ROOT / "docs/mailboxes.md").read_text("utf-8")
    subprocess.run(fitted(re.search(r"(?s)\(umask.*?(?=```)", manual)[0]), shell=True, check=True)
    (users := site.path / "users").write_text(f"{ANN}::8:8::{site.path}/ann\n")
    (site.path / "ann").mkdir()
    shutil.chown(site.path / "ann", 8, 8)
    more = {
        "2.3": "userdb {\ndriver = passwd-file\nargs = %s\n}\nmail_plugins = acl\n"
        "plugin {\nacl = vfile\nacl_user = %%u\n}\n",
        "2.4": "userdb passwd-file {\npasswd_file_path = %s\n}\nmail_plugins {\nacl = yes\n}\n"
        "acl_driver = vfile\nacl_user = %%{user}\n",
    }
    config = fitted(block_in_the_manual("passdb", version)) + more[version] % users
    with Dovecot(config, version=version, master=True) as dovecot:
        (dovecot.directory / "masters").write_text("")
        dovecot.deliver(ANN, *on_the_wire(messages("hobby", 3)))
        command = re.search(r"users_command = .*", manual)[0].replace(
            "/run/dovecot", f"{dovecot.directory}/run"
        )
        settings = re.sub(
            "password_file = .*", f'password_file = "{site.path}/imap-password"', dovecot.imap_settings([])
        )
        site.config.write_text(settings + command.replace("doveadm", f"{dovecot.programs}/doveadm"))
        assert "mailboxes=1 messages=3 " in site.run("personalize", "--all")
