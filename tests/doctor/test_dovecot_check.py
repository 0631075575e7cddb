"""`setup`'s files for Dovecot, installed by its steps, and `doctor`'s proof that they work."""

import os
import subprocess
from types import SimpleNamespace

import pytest

from milterd.admin.dovecot import find_dovecot
from milterd.config.endpoint import parse_endpoint
from milterd.core.settings import Mailboxes, Settings
from milterd.doctor.dovecot import check_dovecot
from milterd.setup.dovecot import dovecot_files, dovecot_steps, folder_settings
from milterd.store.database import Store, Table
from tests.servers.dovecot import MAIL_USER, VERSIONS, Dovecot, programs_of
from tests.servers.process import ROOT, wait_until
from tests.sites import ANN, Site

SPAM = b"X-Spam-Flag: YES\r\nFrom: %b@example.org\r\nSubject: text\r\n\r\nText\r\n"
OWN_FOLDERS = (
    'namespace inbox {\n  mailbox "Held back" {\n    auto = create\n    special_use = \\Junk\n  }\n}\n'
)
OWN_SCRIPTS = {
    "2.3": """plugin {
  sieve_plugins = sieve_extprograms
  sieve_global_extensions = +editheader
  sieve_after = OWN/after.sieve
  sieve_pipe_bin_dir = OWN
  imapsieve_mailbox1_name = Sent
  imapsieve_mailbox1_before = file:OWN/hook.sieve
}
""",
    "2.4": """sieve_global_extensions {
  editheader = yes
}
sieve_pipe_bin_dir = OWN
sieve_script own {
  type = after
  path = OWN/after.sieve
}
""",
}


@pytest.fixture(params=VERSIONS)
def version(request, monkeypatch):
    monkeypatch.setenv("PATH", f"{programs_of(request.param)}:{os.environ['PATH']}")
    return request.param


@pytest.fixture
def socket(open_path):
    return open_path / "tell.sock"


@pytest.fixture
def daemon(start_daemon, socket):
    return start_daemon("--spamd-tell", f"unix:{socket}", config=f'listen.tell_group = "{MAIL_USER}"')


def findings(dovecot, store, socket, mailboxes=None):
    installation = SimpleNamespace(
        dovecot_directory=dovecot.directory,
        settings=Settings(store=str(store), mailboxes=mailboxes or Mailboxes()),
        endpoints={"spamd_tell": parse_endpoint(f"unix:{socket}")},
    )
    return "\n".join(" ".join(finding) for finding in check_dovecot(installation))


def follow_setup(dovecot, mailboxes, socket):
    """In the test's directory, in place of /etc/dovecot."""
    found, written = find_dovecot(dovecot.directory), dovecot.directory / "written"
    shipped = {path.name: path.read_text("utf-8") for path in (ROOT / "conf/dovecot").iterdir()}
    written.mkdir(exist_ok=True)
    for name, text in dovecot_files(shipped, found, mailboxes).items():
        text = text.replace("/etc/dovecot", str(dovecot.directory))
        (written / name).write_text(text.replace("/run/milterd-tell/tell.sock", str(socket)), "utf-8")
    (dovecot.directory / "conf.d").mkdir(exist_ok=True)
    for command in dovecot_steps(found, written)[0][1]:
        for program in ("sievec", "doveadm"):
            command = command.replace(f"{program} ", f"{program} -c {dovecot.config} ")
        subprocess.run(command.replace("/etc/dovecot", str(dovecot.directory)), shell=True, check=True)


def test_setup_keeps_what_the_site_has_and_doctor_proves_the_loop(version, daemon, socket, open_path):
    (own := open_path / "own").mkdir()
    (own / "after.sieve").write_text('require "editheader"; addheader "X-Own" "yes";')
    (own / "hook.sieve").write_text("")
    config = OWN_FOLDERS + OWN_SCRIPTS[version].replace("OWN", str(own)) + "!include_try conf.d/*.conf"
    with Dovecot(config, version=version, prefix="INBOX.") as dovecot:
        found = find_dovecot(dovecot.directory)
        assert (found.version, found.template, found.needs_imap) == (version, dovecot.maildirs, False)
        assert folder_settings(found) == {"junk": ["$usual", "Held back"]}
        before = findings(dovecot, daemon.store, socket)
        assert 'set mailboxes.junk = ["$usual", "Held back"]' in before
        assert "warn it has none of milterd's scripts" in before

        mailboxes, models = (
            Mailboxes(junk=("$usual", "Held back")),
            Site(open_path).records(Table.LEDGERS, Table.MODELS),
        )
        for _ in range(2):
            follow_setup(dovecot, mailboxes, socket)
        after = findings(dovecot, daemon.store, socket, mailboxes).splitlines()
        assert [line.split()[0] for line in after] == ["ok", "ok"], after
        assert "files spam into INBOX.Held back" in after[0]
        assert Site(open_path).records(Table.LEDGERS, Table.MODELS) == models
        assert "other folder names" in findings(dovecot, daemon.store, socket)

        wait_until(lambda: dovecot.deliver(ANN, SPAM % b"stranger") or dovecot.messages(ANN, "Held back"))
        assert b"X-Own: yes" in dovecot.messages(ANN, "Held back")[0]


def test_doctor_names_each_break_in_the_loop(version, daemon, socket, open_path):
    Store(str(open_path / "other")).close()
    with Dovecot(tell_socket=socket, version=version) as dovecot:
        dovecot.config.write_text(dovecot.config.read_text() + "protocols = imap\n")  # so with dovecot-lda
        scripts = dovecot.directory / "milterd"
        assert "is that the daemon's store?" in findings(dovecot, open_path / "other", socket)
        (scripts / "learn.sieve").write_text(
            (scripts / "learn.sieve").read_text().replace('string "${to_role}" "wanted"', "true")
        )
        (scripts / "learn.svbin").unlink()
        assert "FAIL deleting spam" in findings(dovecot, daemon.store, socket)
        os.chown(socket, -1, 0)
        assert "listen.tell_group" in findings(dovecot, daemon.store, socket)
        (scripts / "file-spam.sieve").unlink()
        assert "FAIL spam is filed into INBOX" in findings(dovecot, daemon.store, socket)


def test_a_users_own_rule_comes_before_the_filing(version, socket):
    rule = 'require "fileinto"; if address :is "from" "friend@example.org" { fileinto "INBOX"; stop; }'
    with Dovecot(tell_socket=socket, version=version, prefix="INBOX.") as dovecot:
        command = ["doveadm", "-c", dovecot.config, "sieve", "put", "-u", ANN, "-a", "own"]
        subprocess.run(command, input=rule, text=True, check=True)
        dovecot.deliver(ANN, SPAM % b"friend", SPAM % b"stranger")
        [kept], [junked] = dovecot.messages(ANN), dovecot.messages(ANN, "Junk")
    assert (b"friend@" in kept, b"stranger@" in junked) == (True, True)


@pytest.mark.parametrize("storage", [0, 1])
def test_setup_tells_when_the_night_needs_imap(version, storage, open_path):
    configs = {
        "2.3": ["mail_location = mdbox:~/mdbox", "mail_plugins = zlib\nplugin {\n  zlib_save = lz4\n}"],
        "2.4": ["mail_driver = sdbox", "mail_plugins {\n  mail_crypt = yes\n}"],
    }
    start = "dovecot_config_version = 2.4.0\ndovecot_storage_version = 2.4.0\n" * (version == "2.4")
    (open_path / "dovecot.conf").write_text(f"{start}ssl = no\n{configs[version][storage]}\n")
    assert "IMAP" in dovecot_steps(find_dovecot(open_path), open_path)[-1][0]
