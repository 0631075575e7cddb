"""A host on which the printed and the documented steps can be followed: a scratch root with a real Postfix.

Paths and ports in each command are moved to the scratch ones. systemd cannot run in a test, so `systemctl`
is played here: a restart runs the unit's command with the sockets of the enabled socket units.
"""

import os
import re
import shlex
import socket
import subprocess
from contextlib import ExitStack, suppress

from tests.daemon.test_supervision import under_systemd
from tests.servers.milterd import MILTERD
from tests.servers.postfix import Postfix
from tests.servers.process import free_port

PORTS = ("8895", "10025", "10026", "783", "9895")


class Host:
    def __init__(self, root, main_cf=""):
        self.root, self.ports = root, {port: str(free_port()) for port in PORTS}
        self.config, self.store = root / "etc/milterd/milterd.toml", root / "store"
        self.enabled, self._sockets, self.daemon, self._stack = set(), {}, None, ExitStack()
        self.postfix = self._stack.enter_context(Postfix(f"relay_domains = example.com\n{main_cf}"))
        (root / "etc").mkdir()
        (root / "etc/postfix").symlink_to(self.postfix.config)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._sockets.values():
            each.close()
        self._stack.close()

    def setup(self, *options):
        """The commands that it prints. It sees the usual ports."""
        self._change_ports({ours: usual for usual, ours in self.ports.items()})
        output = subprocess.check_output([*MILTERD, "setup", "--root", self.root, *options], text=True)
        self._change_ports(self.ports)
        return re.findall(r"(?m)^ {5}(\S.*)", output)

    def run(self, command):
        program, *arguments = shlex.split(command, comments=True)
        if program == "systemctl":
            return self._systemctl(*arguments)
        if program == "systemd-sysusers":
            return self._shell(f"systemd-sysusers --root {self.root} {arguments[0]}")
        if program == "postfix":
            assert arguments == ["reload"]
            return self.postfix.reload()
        if program == "milterd":
            places = f"--postfix {self.postfix.config} --dovecot {self.root}" * (arguments[0] == "doctor")
            config = self.config if self.config.exists() else os.devnull
            shared = f"--config {config} --store {self.store} {places}"
            return self._shell(f"{shlex.join([*MILTERD, *arguments])} {shared}")
        command = re.sub(r"\b(postconf|postsuper) -", rf"\1 -c {self.postfix.config} -", command)
        return self._shell(_with_ports(command, self.ports).replace(" /etc/", f" {self.root}/etc/"))

    def _shell(self, command):
        result = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True)
        assert result.returncode == 0, command + result.stdout + result.stderr
        self._age_files()
        return result.stdout

    def _systemctl(self, verb, *arguments):
        units = {unit for unit in arguments if unit != "--now"}
        for unit in units:
            assert [*self.root.glob(f"etc/systemd/system/{unit}{'' if '.' in unit else '.service'}")], unit
        if verb == "enable":
            assert not (self.daemon and "--now" in arguments and any(".socket" in unit for unit in units))
            self.enabled |= units
        elif verb == "disable":
            self.enabled -= units
            for unit in units & self._sockets.keys():
                self._sockets.pop(unit).close()
        elif verb == "restart":
            self._restart()
        else:
            assert verb in ("daemon-reload", "start")

    def _restart(self):
        if self.daemon:
            self.daemon.stop()
        for unit in self.enabled - self._sockets.keys():
            if unit.endswith(".socket"):
                text = (self.root / "etc/systemd/system" / unit).read_text()
                port = re.search(r"ListenStream=127.0.0.1:(\d+)", text)[1]
                self._sockets[unit] = socket.create_server(("127.0.0.1", int(self.ports[port])))
        names = ":".join(unit.removeprefix("milterd-").removesuffix(".socket") for unit in self._sockets)
        (self.root / "log").unlink(missing_ok=True)
        started = under_systemd(self.root, names, [*self._sockets.values()], "--config", self.config)
        self.daemon = self._stack.enter_context(started)
        self.daemon.wait_for_log("is ready")

    def _change_ports(self, ports):
        for path in [self.config, *self.root.glob("etc/milterd/postfix/*"), *self.postfix.config.iterdir()]:
            with suppress(FileNotFoundError):
                path.write_text(_with_ports(path.read_text(), ports))
        self._age_files()

    def _age_files(self):
        for path in self.postfix.config.iterdir():
            os.utime(path, (0, 0))  # Postfix waits for a config file that has only just changed


def _with_ports(text, ports):
    return re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: ports.get(port[0], port[0]), text)
