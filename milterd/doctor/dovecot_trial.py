"""A second Dovecot for a moment, with the site's Sieve settings and folders, and one scratch mailbox.

It gets nothing else of the site's config: no users, storage, quota, ports or way to send mail.
"""

import imaplib
import os
import re
import signal
import smtplib
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from milterd.admin.dovecot import SECONDS, Dovecot, path_of
from milterd.admin.dovecot_probe import PROBE_USER
from milterd.admin.dovecot_sieve import quoted
from milterd.core.errors import MilterdError

COMMON = """\
base_dir = {scratch}/run
state_dir = {scratch}/state
log_path = {scratch}/log
protocols = {protocols}
ssl = no
sendmail_path = /bin/false
postmaster_address = {user}
first_valid_uid = 1
mail_uid = {uid}
mail_gid = {gid}
mail_home = {scratch}/home
service anvil {{
  chroot =
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = 0
  }}
  inet_listener imaps {{
    port = 0
  }}
  unix_listener imap {{
    mode = 0600
  }}
}}
service lmtp {{
  unix_listener lmtp {{
    mode = 0600
  }}
}}
"""
OF_VERSION = {
    "2.3": """\
mail_location = maildir:~/Maildir
disable_plaintext_auth = no
passdb {{
  driver = static
  args = nopassword=y
}}
userdb {{
  driver = static
  args = allow_all_users=yes
}}
""",
    "2.4": """\
mail_driver = maildir
mail_path = ~/Maildir
auth_allow_cleartext = yes
passdb static {{
  fields {{
    nopassword = yes
  }}
}}
userdb static {{
  allow_all_users = yes
}}
""",
}
# Paths of settings, with a tab between their blocks.
TAKEN = re.compile(
    r"dovecot_\w+_version|default_(internal|login)_(user|group)|libexec_dir|mail_access_groups"
    r"|(protocol [^\t]+\t)?mail_plugins(\t(imap_)?sieve)?"
    r"|(plugin\t|protocol [^\t]+\t)?(imap)?sieve_[^\t]+(\t[^\t]+)?"
)
OF_NAMESPACE = re.compile(r"inbox|prefix|separator|mailbox [^\t]+\t(mailbox_)?(auto|special_use)")


class _LocalImap(imaplib.IMAP4):
    def _create_socket(self, _timeout: float | None) -> socket.socket:
        peer = socket.socket(socket.AF_UNIX)
        peer.settimeout(SECONDS)
        peer.connect(self.host)
        return peer


class Trial:
    def __init__(self, scratch: Path, has_lmtp: bool) -> None:
        self._scratch, self._has_lmtp = scratch, has_lmtp

    def deliver(self, message: bytes) -> None:
        if self._has_lmtp:
            with smtplib.LMTP(
                str(self._scratch / "run/lmtp"), local_hostname="localhost", timeout=SECONDS
            ) as lmtp:
                lmtp.sendmail("", [PROBE_USER], message)
            return
        agent = ["dovecot-lda", "-c", str(self._scratch / "dovecot.conf"), "-d", PROBE_USER]
        command = [path_of("doveadm") or "doveadm", "-O", "exec", *agent]
        subprocess.run(command, input=message, capture_output=True, timeout=SECONDS, check=True)

    def imap(self) -> imaplib.IMAP4:
        """Logged in, for a `with`."""
        client = _LocalImap(str(self._scratch / "run/imap"))
        client.login(PROBE_USER, "any")
        return client

    def last_error(self) -> str:
        """With a colon before it, or empty."""
        time.sleep(0.2)  # another process writes the log
        log = (self._scratch / "log").read_text(errors="replace")
        errors = re.findall(r"(?:Error|Fatal): (.*)", log)
        return f": {'; '.join(errors[-2:])}" if errors else ""


@contextmanager
def trial_of(dovecot: Dovecot, uid: int, gid: int) -> Iterator[Trial]:
    """Its mail processes run with that account."""
    with tempfile.TemporaryDirectory(prefix="milterd-doctor-", dir="/tmp") as directory:
        has_lmtp = "lmtp" in dovecot.value("protocols").split() or bool(dovecot.value("protocols", "lmtp"))
        scratch, trial = Path(directory), Trial(Path(directory), has_lmtp)
        scratch.chmod(0o755)
        (scratch / "home").mkdir(0o700)
        os.chown(scratch / "home", uid, gid)
        own = (COMMON + OF_VERSION[dovecot.version]).format(
            scratch=scratch, uid=uid, gid=gid, user=PROBE_USER, protocols="imap" + " lmtp" * has_lmtp
        )
        (scratch / "dovecot.conf").write_text("".join(_taken_settings(dovecot)) + own)
        command = [path_of("dovecot") or "dovecot", "-F", "-c", str(scratch / "dovecot.conf")]
        with (
            open(scratch / "log", "ab") as log,
            subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True) as server,
        ):
            try:
                _wait_for(scratch / "run/master.pid", server)
                yield trial
            except (OSError, imaplib.IMAP4.error, subprocess.SubprocessError) as error:
                raise MilterdError(f"the trial of Dovecot failed: {error}{trial.last_error()}") from error
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(server.pid, signal.SIGKILL)  # it has nothing to save


def _wait_for(path: Path, server: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + SECONDS
    while not path.exists():
        if server.poll() is not None or time.monotonic() > deadline:
            raise OSError("it did not start")
        time.sleep(0.02)


def _taken_settings(dovecot: Dovecot) -> Iterator[str]:
    for path, value in dovecot.values.items():
        is_of_folders = path[0] == dovecot.namespace and OF_NAMESPACE.fullmatch("\t".join(path[1:]))
        if is_of_folders or (TAKEN.fullmatch("\t".join(path)) and not _is_foreign(dovecot, path)):
            *blocks, name = path
            if name == "mail_plugins":
                value = " ".join(plugin for plugin in value.split() if plugin in ("sieve", "imap_sieve"))
            text = value if re.fullmatch(r"[\w./:-]*", value) else quoted(value)
            yield "".join(f"{block} {{\n" for block in blocks) + f"{name} = {text}\n" + "}\n" * len(blocks)


def _is_foreign(dovecot: Dovecot, path: tuple[str, ...]) -> bool:
    """Whether it is of users' own scripts, or of another filter's hook, which must not learn the probe."""
    if re.fullmatch(r"imapsieve_mailbox\d+_(before|after)", path[-1]):
        return "milterd" not in dovecot.value(*path)
    if len(path) < 2 or not path[-2].startswith("sieve_script "):
        return False
    kind, cause, script = (dovecot.value(*path[:-1], name) for name in ("type", "cause", "path"))
    is_hook = bool(cause) or any(other[:-1] == (*path[:-1], "cause") for other in dovecot.values)
    return kind not in ("before", "after", "global") or (is_hook and "milterd" not in script)
