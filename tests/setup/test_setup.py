"""Every test writes into a scratch root."""

import grp
import os
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from milterd.admin.logins import read_logins
from milterd.config import load_settings
from milterd.core.addresses import mailbox_of
from tests.servers.milterd import run_milterd
from tests.servers.process import require, require_program, require_root

PROJECT = Path(__file__).parents[2]


def setup(root, *options, **how):
    command = [sys.executable, "-m", "milterd", "setup", "--root", root, *options]
    return subprocess.check_output(command, text=True, umask=0o077, **how)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        os.utime(root / name, (0, 0))  # postconf waits for a file that has just changed


def settings_in(root):
    config = root / "etc/milterd/milterd.toml"
    config.write_text(config.read_text().replace('"/etc/postfix/', f'"{root}/etc/postfix/'))
    return load_settings(str(config), None)


def test_it_fits_the_files_to_postfix_and_dovecot(tmp_path):
    require_program("postconf", "apt install postfix")
    require_program("doveconf", "apt install dovecot-core")
    main_cf = (
        "recipient_delimiter = -\nmydomain = example.com\nvirtual_alias_maps = hash:/etc/postfix/virtual\n"
        "myorigin = /etc/mailname\nmydestination = $mydomain, mx.example.com, hash:/etc/postfix/more"
    )
    write(
        tmp_path,
        {
            "etc/postfix/main.cf": main_cf,
            "etc/mailname": "mx.example.com\n",
            "etc/postfix/virtual": "sales@example.com ann",
            "etc/dovecot/dovecot.conf": "mail_home = /srv/m/%Ln\nmail_location = maildir:~/mail:LAYOUT=fs\n",
            "srv/m/ann/mail/cur/1": "",
        },
    )
    output = setup(tmp_path, "--attach", "milter", "lmtp")
    settings = settings_in(tmp_path)
    assert settings.mailboxes.template == "/srv/m/%n/mail"
    assert settings.addresses[:2] == ("-", "mx.example.com")
    names = ("ann", "sales@example.com", "ann-x@example.com", "ann@mx.example.com")
    assert {mailbox_of(name, settings) for name in names} == {"ann@mx.example.com"}
    assert settings.aliases == {"sales@example.com": "ann"}
    assert (settings.listen.next_hop, settings.listen.spamd) == ("127.0.0.1:10026", None)
    socket = (tmp_path / "etc/systemd/system/milterd-spamd-tell.socket").read_text()
    assert f"SocketGroup={grp.getgrgid(os.getgid()).gr_name}\n" in socket
    assert "milterd-lmtp.socket milterd-spamd-tell.socket milterd-metrics.socket" in output


@pytest.mark.parametrize("others", ["", "inet:127.0.0.1:8891"])
def test_the_printed_command_attaches_postfix_and_keeps_other_milters(tmp_path, others):
    postconf = [require_program("postconf", "apt install postfix"), "-c", str(tmp_path / "etc/postfix")]
    write(tmp_path, {"etc/postfix/main.cf": f"smtpd_milters = {others}\nmilter_default_action = reject\n"})
    [command] = [line for line in setup(tmp_path).splitlines() if "postconf" in line]
    command = command.replace("/etc/", f"{tmp_path}/etc/").replace("postconf", " ".join(postconf))
    subprocess.run(command, shell=True, check=True)
    os.utime(tmp_path / "etc/postfix/main.cf", (0, 0))
    asked = subprocess.check_output([*postconf, "-h", "smtpd_milters", "milter_default_action"], text=True)
    milters, action = asked.splitlines()
    if others:
        assert milters.startswith(others + ", { inet:127.0.0.1:8895, default_action=accept,")
    assert (action, "inet:127.0.0.1:8895" in milters) == ("reject" if others else "accept", True)


def test_it_overwrites_nothing_and_the_service_can_read_what_it_writes(tmp_path):
    write(tmp_path, {"etc/milterd/milterd.toml": "# mine", "etc/systemd/system/milterd.service": "# mine"})
    setup(tmp_path)
    outcomes = [line.split()[0] for line in setup(tmp_path).splitlines() if str(tmp_path) in line]
    assert (outcomes.count("kept"), set(outcomes)) == (1, {"kept", "unchanged"})
    assert (tmp_path / "etc/milterd/milterd.toml").read_text() == "# mine"
    assert all(path.stat().st_mode & 0o004 for path in (tmp_path / "etc").rglob("*"))
    assert os.access(tmp_path / "etc/milterd/dovecot/milterd-tell", os.X_OK)


def test_the_console_gets_one_login(tmp_path):
    assert [setup(tmp_path).count("with the password") for _ in range(2)] == [1, 0]
    assert list(read_logins(str(tmp_path / "var/lib/milterd"))) == ["admin"]


@pytest.mark.parametrize(
    "config",
    [
        "",
        "\ufeff[listen] # mine\r\n  milter='127.0.0.1:8895'\r\nworkers = 3\r\n[policy]\r\nflag_at = 0.5",
        "[policy]\nflag_at = 0.5\n[listen]",
    ],
)
def test_attach_changes_only_the_listeners_of_a_config(tmp_path, config):
    write(tmp_path, {"etc/milterd/milterd.toml": config})
    before = settings_in(tmp_path)
    setup(tmp_path, "--attach", "lmtp")
    listen = before.listen._replace(milter=None, lmtp="127.0.0.1:10025", next_hop="127.0.0.1:10026")
    assert settings_in(tmp_path) == before._replace(listen=listen)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"etc/milterd/milterd.toml": "listen = { workers = 2 }"}, 'set listen.lmtp = "127.0.0.1:10025"'),
        ({"etc/postfix/main.cf": "content_filter = amavis:[127.0.0.1]:10024"}, "already has content_filter"),
        (
            {"etc/postfix/main.cf": "", "etc/postfix/master.cf": "127.0.0.1:10025 inet n - n - - smtpd\n"},
            "already has a service on 127.0.0.1:10025",
        ),
    ],
)
def test_a_move_that_would_stop_mail_is_refused(tmp_path, files, cause):
    write(tmp_path, files)
    assert cause in run_milterd("setup", "--root", tmp_path, "--attach", "lmtp", check=False).stderr
    assert not (tmp_path / "etc/systemd").exists()


def test_sockets_and_config_name_the_same_addresses(tmp_path):
    setup(tmp_path, "--attach", "milter", "lmtp", "spamd")
    listen = settings_in(tmp_path).listen
    for name in ("milter", "lmtp", "spamd", "metrics"):
        unit = (tmp_path / f"etc/systemd/system/milterd-{name}.socket").read_text()
        assert f"ListenStream={getattr(listen, name)}\nFileDescriptorName={name}\n" in unit


def test_systemd_accepts_the_units(tmp_path):
    analyze = require_program("systemd-analyze", "apt install systemd")
    setup(tmp_path, "--store", "/srv/100% spam")
    assert settings_in(tmp_path).store == "/srv/100% spam"
    for directory in (PROJECT / "systemd", tmp_path / "etc/systemd/system"):
        units = [path for path in directory.iterdir() if path.suffix != ".sysusers"]
        verified = subprocess.run([analyze, "verify", *units], capture_output=True, text=True)
        assert (verified.returncode, verified.stdout + verified.stderr) == (0, "")
        exposure = [analyze, "security", "--offline=true", "--threshold=20", directory / "milterd.service"]
        subprocess.run(exposure, check=True, stdout=subprocess.DEVNULL)
    assert 'ReadWritePaths="/srv/100%% spam"' in (directory / "milterd-nightly.service").read_text()


def test_it_works_from_a_wheel(tmp_path):
    require(find_spec("hatchling"), "hatchling", "pip install hatchling")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=PROJECT, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "installed")
    (tmp_path / "installed/milterd/data/conf/from-the-wheel").write_text("")
    setup(tmp_path / "root", cwd=tmp_path / "installed")
    written = {path.name for path in (tmp_path / "root").rglob("*")}
    assert {"from-the-wheel", "milterd.toml", "milterd.service", "milter.main.cf"} <= written


def test_the_account_of_the_units_gets_created(tmp_path):
    require_root("systemd-sysusers")
    setup(tmp_path)
    subprocess.run(
        [require_program("systemd-sysusers", "apt install systemd"), "--root", tmp_path], check=True
    )
    [account] = [line.partition(":")[0] for line in (tmp_path / "etc/passwd").read_text().splitlines()]
    for unit in (tmp_path / "etc/systemd/system").glob("*.service"):
        assert f"\nUser={account}\n" in unit.read_text()
