"""The system's Postfix as a private instance, with its own config and queue, on loopback."""

import json
import os
import shutil
import signal
import smtplib
import subprocess
from contextlib import ExitStack

from tests.servers.process import (
    PATIENCE,
    ROOT,
    Process,
    free_port,
    open_directory,
    require_program,
    require_root,
    wait_until,
)
from tests.servers.sink import Sink

MAIN_CF = """\
compatibility_level = 3.6
queue_directory = {directory}/queue
data_directory = {directory}/data
maillog_file = {directory}/log
maillog_file_prefixes = {directory}
myhostname = mx.example.com
mydestination =
mynetworks = 127.0.0.0/8
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
alias_maps =
alias_database =
local_header_rewrite_clients =
smtp_dns_support_level = disabled
smtpd_peername_lookup = no
in_flow_delay = 0
relayhost = [127.0.0.1]:{sink_port}
"""

MASTER_CF = """\
127.0.0.1:{port} inet n - n - - smtpd
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n 1000? 0 flush
proxymap unix - - n - - proxymap
smtp unix - - n - - smtp
relay unix - - n - - smtp
lmtp unix - - n - - lmtp
virtual unix - n n - - virtual
showq unix n - n - - showq
error unix - - n - - error
retry unix - - n - - error
discard unix - - n - - discard
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""


def snippet(name, replacements):
    """A file from conf/, with a test's addresses in place of the usual ones."""
    text = (ROOT / "conf" / name).read_text()
    for old, new in replacements.items():
        assert old in text, f"conf/{name} has no {old}"
        text = text.replace(old, str(new))
    return text


class Mta:
    """What the MTAs share: SMTP on `port`, and all mail relayed to `sink`. Use one in a `with`."""

    def __init__(self):
        self._stack = ExitStack()
        self.directory = self._stack.enter_context(open_directory())
        self.port, self.sink = free_port(), Sink()
        self._stack.callback(self.sink.stop)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start(self, command, **options):
        try:
            self.server = self._stack.enter_context(Process(command, self.directory / "log", **options))
            self.server.wait_for_listener(f"127.0.0.1:{self.port}")
        except BaseException:
            self._stack.close()
            raise

    def log(self):
        return self.server.log()

    def smtp(self):
        return smtplib.SMTP("127.0.0.1", self.port, "client.example.org", PATIENCE)

    def send(self, message, *recipients, sender="sender@example.org", **options):
        with self.smtp() as client:
            client.sendmail(sender, list(recipients), message, **options)

    def delivered(self, count=1):
        return self.sink.take(count, explain=lambda: self.log()[-4000:])

    def relay(self, message, *recipients):
        """The message as it leaves the MTA."""
        self.send(message, *recipients)
        return self.delivered()[0].content


class Postfix(Mta):
    """`main_cf` and `master_cf` are added to a minimal config; later main.cf lines win."""

    def __init__(self, main_cf="", master_cf=""):
        self._postfix = require_program("postfix", "apt-get install postfix")
        require_root("Postfix")
        super().__init__()
        self.config = self.directory / "etc"
        for name in ("etc", "queue", "data"):
            (self.directory / name).mkdir()
        shutil.chown(self.directory / "data", "postfix")
        settings = MAIN_CF.format(directory=self.directory, sink_port=self.sink.port)
        (self.config / "main.cf").write_text(f"{settings}{main_cf}\n")
        (self.config / "master.cf").write_text(f"{MASTER_CF.format(port=self.port)}{master_cf}\n")
        for file in self.config.iterdir():
            os.utime(file, (0, 0))  # Postfix waits for a config file that has only just changed
        self._make_queue()
        daemons = self.command("postconf", "-h", "daemon_directory").strip()
        self._start([f"{daemons}/master", "-c", self.config, "-d"])

    def _make_queue(self):
        """As `postfix check` does, in a fraction of its time."""
        queue = self.directory / "queue"
        (queue / "pid").mkdir()
        private = "active bounce corrupt defer deferred flush hold incoming private saved trace"
        modes = {**dict.fromkeys(private.split(), 0o700), "maildrop": 0o730, "public": 0o710}
        for name, mode in modes.items():
            (queue / name).mkdir()
            (queue / name).chmod(mode)
            shutil.chown(queue / name, "postfix", None if mode == 0o700 else "postdrop")

    def command(self, program, *arguments):
        """Runs one of Postfix's commands on this instance."""
        command = [self._postfix.removesuffix("postfix") + program, "-c", self.config, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def reload(self):
        reloads = self.log().count("reload --")
        self.server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log().count("reload --") > reloads, explain=self.log)

    def queue(self):
        return [json.loads(line) for line in self.command("postqueue", "-j").splitlines()]

    def flush(self):
        self.command("postqueue", "-f")

    def submit(self, message, *recipients):
        """Through sendmail(1), as a local program would."""
        command = [self._postfix.removesuffix("postfix") + "sendmail", "-C", self.config, *recipients]
        subprocess.run(command, input=message, check=True)
