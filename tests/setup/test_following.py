"""Follows the steps of the manual, and those that `setup` prints, on a host with a real Postfix."""

import re
import shlex
import subprocess

import pytest

from tests.made_up_site import make_site
from tests.servers.milterd import MILTERD
from tests.servers.process import ROOT, free_port, require_program, wait_until
from tests.setup.host import Host
from tests.spamd.clients import ask, request
from tests.two_users import ALICE, HAM, SPAM, mail, values

# The package is installed already: that a wheel of it works is a test of its own.
INSTALLING = ("python3 -m venv ", "/opt/milterd/bin/pip install ", "ln -s /opt/milterd/")


def commands_in(page):
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```", (ROOT / page).read_text())
    return [re.sub(r" +#.*", "", line) for block in blocks for line in block.splitlines() if line]


@pytest.fixture(autouse=True)
def _systemd():
    require_program("systemd-sysusers", "apt install systemd")


def test_the_install_page_leads_to_filtered_mail(open_path):
    with Host(open_path) as host:
        printed, documented = [], commands_in("docs/install.md")
        for command in documented:
            if command == "milterd setup":
                printed = host.setup()
            elif not command.startswith(INSTALLING):
                host.run(command.replace("/usr/local/share", str(open_path)))
        assert values(host.postfix.relay(HAM, ALICE), "X-Spam-Status")
    assert printed
    assert [command for command in documented if command in printed] == printed


def test_the_readmes_commands_run(open_path):
    for folder, topic in (("good", "work"), ("bad", "pills")):
        (open_path / folder).mkdir()
        for number in range(3):
            (open_path / folder / str(number)).write_bytes(mail(topic, number))
    (open_path / "message.eml").write_bytes(SPAM)
    (open_path / "milterd.toml").touch()
    template, ran = make_site(open_path), 0
    for command in commands_in("README.md"):
        program, *arguments = shlex.split(command.replace("/var/vmail/%d/%n/Maildir", template))
        if program == "make":
            subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
        elif arguments[0] in (
            "serve",
            "console",
            "setup",
            "doctor",
        ):  # these would use the machine's own ports
            subprocess.run([*MILTERD, *arguments, "--help"], check=True, capture_output=True)
        else:
            shared = ["--store", "store", "--config", "milterd.toml"]
            subprocess.run([*MILTERD, *arguments, *shared], cwd=open_path, check=True, capture_output=True)
            ran += 1
    assert ran >= 3


def test_every_move_between_listeners_keeps_mail_flowing(open_path):
    other = f"{{ inet:127.0.0.1:{free_port()}, default_action=accept }}"
    with Host(open_path, f"smtpd_milters = {other}") as host:
        for way in ("milter", "lmtp", "spamd", "milter", "spamd", "lmtp", "lmtp", "milter"):
            for command in host.setup("--attach", way):
                host.run(command)
                if "restart" in command or "reload" in command:
                    assert host.postfix.relay(HAM, ALICE).endswith(HAM), (way, command)
            delivered = host.postfix.relay(HAM, ALICE)
            hops, marks = len(values(delivered, "Received")), len(values(delivered, "X-Spam-Status"))
            assert (hops, marks) == {"milter": (1, 1), "lmtp": (2, 1), "spamd": (1, 0)}[way], way
            assert re.findall(r"(milter|lmtp|spamd) on inet", host.daemon.log()) == [way]
            if way == "spamd":
                assert b"Spam: False" in ask(f"127.0.0.1:{host.ports['783']}", request("CHECK", HAM))
            assert other in host.postfix.command("postconf", "smtpd_milters")
        assert "duplicate" not in host.postfix.log()


def test_mail_that_waits_for_the_filter_is_released_by_the_way_back(open_path):
    with Host(open_path) as host:
        for command in host.setup("--attach", "lmtp"):
            host.run(command)
        host.run("systemctl disable --now milterd-lmtp.socket")
        host.daemon.stop()
        host.postfix.send(HAM, ALICE)
        wait_until(lambda: [each["queue_name"] for each in host.postfix.queue()] == ["deferred"])
        for command in host.setup("--attach", "milter"):
            host.run(command)
        host.postfix.reload()  # pickup would otherwise wait for its next minute
        assert host.postfix.delivered()[0].content.endswith(HAM)
