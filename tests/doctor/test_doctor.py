"""Every run names its own listeners and Postfix directory, so none touches the machine's."""

import os
import re
import shutil
import subprocess
import time

import pytest

from milterd.store.database import Store
from milterd.store.state import write_meta
from milterd.store.summary import Night
from tests.made_up_site import deliver, make_site
from tests.servers.milterd import run_milterd
from tests.servers.postfix import snippet
from tests.servers.process import free_address, free_port, require_program, require_root


def doctor(directory, config="", *arguments, postfix=None):
    """The output, with each fix on the line of its finding."""
    (directory / "milterd.toml").write_text(config)
    shared = ["--config", directory / "milterd.toml", "--store", directory / "store"]
    listeners = arguments or ([] if "[listen]" in config else ["--milter", free_address()])
    result = run_milterd(
        "doctor", *shared, "--postfix", postfix or directory, "--dovecot", directory, *listeners, check=False
    )
    assert (result.returncode, result.stderr) == (int("FAIL" in result.stdout), "")
    return re.sub(r" +", " ", re.sub(r"\n +fix:", " fix:", result.stdout))


def test_a_sound_installation_passes_and_the_probes_leave_no_trace(open_path, start_daemon, start_postfix):
    template, return_port, tell = make_site(open_path), free_port(), f"unix:{open_path}/tell.sock"
    run_milterd("personalize", "--store", open_path / "store", "--all", "--maildirs", template)
    hop = f"127.0.0.1:{return_port}"
    daemon = start_daemon("--next-hop", hop, "--spamd-tell", tell, listeners=("milter", "lmtp", "spamd"))
    postfix = start_postfix(
        snippet("postfix/milter.main.cf", {"127.0.0.1:8895": daemon.address["milter"]})
        + snippet("postfix/filter.main.cf", {"127.0.0.1:10025": daemon.address["lmtp"]}),
        snippet("postfix/filter.master.cf", {"10026": return_port}),
    )
    listen = {**daemon.address, "next_hop": hop, "spamd_tell": tell}
    config = f'mailboxes.template = "{template}"\n[listen]\n' + "".join(
        f'{k} = "{v}"\n' for k, v in listen.items()
    )
    before = (open_path / "store/data.mdb").read_bytes()
    output = doctor(open_path, config, postfix=postfix.config)
    assert "\n0 failures" in output
    assert (output.count("ok listeners"), output.count("scored a probe"), output.count("ok postfix")) == (
        6,
        2,
        2,
    )
    assert "ok mailboxes 2 match" in output
    assert "ok nightly" in output
    assert (open_path / "store/data.mdb").read_bytes() == before
    assert (postfix.queue(), postfix.sink.deliveries) == ([], [])


def test_a_damaged_store_and_the_mail_that_passes_unscored(open_path, start_daemon):
    (open_path / "store").mkdir()
    (open_path / "store/data.mdb").write_bytes(b"x" * 20000)
    daemon = start_daemon(listeners=("milter", "spamd"))
    output = doctor(open_path, "", "--milter", daemon.address["milter"], "--spamd", daemon.address["spamd"])
    assert re.search("FAIL store .* is damaged .*milterd restore", output)
    assert len(re.findall("FAIL listeners .* passed a probe unscored", output)) == 2


def test_a_listener_that_is_down_or_is_something_else(open_path, start_daemon):
    daemon = start_daemon(listeners=("spamd",))
    output = doctor(open_path, "", "--milter", free_address(), "--metrics", daemon.address["spamd"])
    assert re.search("FAIL listeners milter .* refused fix: systemctl enable milterd-milter.socket", output)
    assert re.search("FAIL listeners metrics .* fix: see whether another program", output)


def test_a_daemon_on_another_store(open_path, start_daemon):
    daemon = start_daemon(store=open_path / "other")
    for _ in ("with no store of its own", "with one"):
        output = doctor(open_path, "", "--milter", daemon.address["milter"])
        assert f"FAIL listeners the daemon does not use the store {open_path}/store" in output
        Store(str(open_path / "store")).close()


def test_a_filter_that_postfix_uses_and_the_config_lacks(open_path):
    postfix_in(open_path, f"content_filter = milterd:inet:{free_address()}")
    assert re.search("FAIL postfix content_filter hands all mail .* --attach lmtp", doctor(open_path))


def test_a_domain_that_postfix_has_and_the_config_lacks(open_path):
    (directory := open_path / "etc/postfix").mkdir(parents=True)
    postfix_in(directory, "myhostname = mx.example.com\nrelay_domains = new.example")
    output = doctor(open_path, 'trust.domains = ["example.com"]', postfix=directory)
    assert "warn postfix it takes mail for new.example, but" in output


def test_it_creates_no_store(open_path):
    assert "warn store there is none" in doctor(open_path)
    assert not (open_path / "store").exists()


def postfix_in(directory, main_cf, master_cf=""):
    require_program("postconf", "apt install postfix")
    (directory / "main.cf").write_text(f"queue_directory = {directory}/spool\n{main_cf}\n")
    (directory / "master.cf").write_text(f"smtp inet n - y - - smtpd\n{master_cf}")
    for name in ("main.cf", "master.cf"):
        os.utime(directory / name, (0, 0))  # postconf waits for a file that has just changed


@pytest.mark.parametrize(
    ("main_cf", "listener", "expected"),
    [
        ("smtpd_milters = unix:a", "127.0.0.1:PORT", "FAIL .* 'smtpd_milters = unix:a, inet:127.0.0.1:PORT'"),
        ("smtpd_milters = inet:localhost:PORT", "127.0.0.1:PORT", "warn .* default action is tempfail"),
        (
            "smtpd_milters = { inet:127.0.0.1:PORT, default_action=reject }",
            "127.0.0.1:PORT",
            "FAIL .* reject",
        ),
        ("smtpd_milters = unix:DIR/m", "unix:DIR/m", "FAIL .* chroot, and cannot see DIR/m"),
        ("smtpd_milters = unix:DIR/spool/m", "unix:DIR/spool/m", "FAIL .* does not lead .* unix:m'"),
        ("smtpd_milters = unix:/m", "unix:DIR/spool/m", "ok postfix smtpd_milters leads"),
        ("smtpd_milters = local:m", "unix:DIR/spool/m", "FAIL .*DIR/spool/m keeps Postfix from opening"),
        ("recipient_delimiter = -", "127.0.0.1:PORT", 'warn .* addresses.delimiters = "-"'),
    ],
)
def test_postfix_and_the_milter(open_path, main_cf, listener, expected):
    port = str(free_port())
    main_cf, listener, expected = (
        text.replace("DIR", str(open_path)).replace("PORT", port) for text in (main_cf, listener, expected)
    )
    postfix_in(open_path, main_cf)
    (open_path / "spool").mkdir()
    (open_path / "spool/m").touch(0o600)
    assert re.search(expected, doctor(open_path, "", "--milter", listener))


def test_postfix_and_the_filter(open_path):
    lmtp, hop = free_address(), free_address()
    main_cf = f"content_filter = milterd:inet:{lmtp}\nreceive_override_options = no_address_mappings"
    postfix_in(open_path, main_cf, f"{hop} inet n - n - - smtpd\n")
    output = doctor(open_path, "", "--lmtp", lmtp, "--next-hop", hop)
    assert re.search("FAIL postfix aliases are not expanded.*\nFAIL postfix .* would wait or loop", output)


def test_the_printed_commands_mend_the_permissions(open_path):
    require_root("as another user")
    Store(str(open_path / "store")).close()
    shutil.chown(open_path / "store", "nobody")
    (open_path / "store/lock.mdb").chmod(0o644)
    (open_path / "milterd.toml").touch(0o600)
    fixes = re.findall("FAIL permissions .* fix: (.*)", doctor(open_path))
    assert len(fixes) == 3
    subprocess.run("; ".join(fixes), shell=True, check=True)
    assert "ok permissions the store is private to nobody" in doctor(open_path)


def test_a_password_that_anyone_can_read(open_path):
    (open_path / "milterd.toml").touch()
    (open_path / "milterd.toml").chmod(0o644)
    output = doctor(open_path, f'hub = "postgresql://u:hunter2@{free_address()}/d"')
    assert "FAIL permissions anyone can read the hub's password" in output
    assert "hunter2" not in output


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("unmounted/%n", "FAIL mailboxes none match"),
        ("mail/%n/Mail", "FAIL mailboxes none match"),
        ("mail/%n/Maildir/tmp", "FAIL mailboxes .* holds no Maildir"),
        ("mail/%n/Maildir", "warn mailboxes 'ann' has no domain"),
    ],
)
def test_the_mailbox_template(open_path, template, expected):
    deliver(open_path / "mail/ann/Maildir", b"")
    assert re.search(expected, doctor(open_path, f'mailboxes.template = "{open_path}/{template}"'))


def test_a_stale_night_with_failures(open_path):
    with Store(str(open_path / "store")) as store:
        store.write(lambda change: write_meta(change, "night", Night(time.time() - 50 * 3600, 1, 2, 9, 0, 0)))
    assert re.search("FAIL nightly .* 50 hours ago.*\nFAIL nightly it could not read 2", doctor(open_path))
