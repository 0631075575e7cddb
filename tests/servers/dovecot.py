"""Dovecot 2.3 or 2.4 as a private instance: IMAP and LMTP on loopback, and Maildirs for any login."""

import imaplib
import json
import shutil
import smtplib
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.servers.postfix import snippet
from tests.servers.process import (
    PATIENCE,
    ROOT,
    Process,
    free_port,
    open_directory,
    require,
    require_program,
    require_root,
)

VERSIONS = ("2.3", "2.4")
UNPACKED = Path("/opt/milterd-servers/dovecot-2.4/bin")
PACKAGES = "apt-get install dovecot-imapd dovecot-lmtpd dovecot-sieve"
MAIL_USER = "mail"
MASTER_USER, MASTER_PASSWORD = "milterd", "the master's pässword"
OF_VERSION = {
    "2.3": """\
disable_plaintext_auth = no
mail_home = {directory}/mail/%d/%n
mail_location = maildir:~/Maildir
passdb {{
  driver = passwd-file
  master = yes
  args = {directory}/masters
}}
passdb {{
  driver = static
  args = password=password
}}
userdb {{
  driver = static
  args = uid={user} gid={user} home={directory}/mail/%d/%n allow_all_users=yes
}}
plugin {{
  sieve = file:~/sieve;active=~/.dovecot.sieve
}}
""",
    "2.4": """\
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
auth_allow_cleartext = yes
mail_home = {directory}/mail/%{{user | domain}}/%{{user | username}}
mail_driver = maildir
mail_path = ~/Maildir
passdb masters {{
  driver = passwd-file
  master = yes
  passwd_file_path = {directory}/masters
}}
passdb static {{
  password = password
}}
userdb static {{
  allow_all_users = yes
  fields {{
    uid = {user}
    gid = {user}
  }}
}}
""",
}
TLS = {
    "2.3": "ssl = yes\nssl_cert = <{directory}/cert.pem\nssl_key = <{directory}/key.pem\n",
    "2.4": "ssl = yes\nssl_server {{\ncert_file = {directory}/cert.pem\nkey_file = {directory}/key.pem\n}}\n",
}
CONFIG = """\
base_dir = {directory}/run
state_dir = {directory}/state
log_path = {directory}/log
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
auth_failure_delay = 0
postmaster_address = postmaster@example.com
mail_fsync = never
first_valid_uid = 1
namespace inbox {{
  inbox = yes
  prefix = {prefix}
  mailbox Junk {{
    auto = create
  }}
  mailbox Sent {{
    auto = create
  }}
  mailbox Trash {{
    auto = create
  }}
}}
service anvil {{
  chroot =
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap_port}
  }}
  inet_listener imaps {{
    port = {imaps_port}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp_port}
  }}
}}
"""


def programs_of(version):
    """A directory for PATH, with that version's doveadm, doveconf and sievec."""
    if version == "2.3":
        return Path(require_program("doveadm", PACKAGES)).parent
    require((UNPACKED / "dovecot").exists(), "Dovecot 2.4", "sh .ci/unpack-dovecot")
    return UNPACKED


class Dovecot:
    """Use it in a `with`.

    Given `tell_socket`, it runs the Sieve scripts and config of conf/dovecot/. `prefix` is that of the
    namespace. With `master` it has TLS, for the master login of `imap_settings`.
    """

    def __init__(self, config="", tell_socket=None, version="2.3", prefix="", master=False):
        self.version, self.prefix, self.programs = version, prefix, programs_of(version)
        program = UNPACKED / "dovecot" if version == "2.4" else require_program("dovecot", PACKAGES)
        require_root("Dovecot")
        with ExitStack() as stack:
            self.directory = directory = stack.enter_context(open_directory())
            self.imap_port, self.lmtp_port = free_port(), free_port()
            self.imaps_port = free_port() if master else 0
            self.maildirs = f"{directory}/mail/%d/%n/Maildir"
            (directory / "mail").mkdir()
            shutil.chown(directory / "mail", MAIL_USER, MAIL_USER)
            (directory / "masters").write_text(f"{MASTER_USER}:{{PLAIN}}{MASTER_PASSWORD}\n")
            self.config = directory / "dovecot.conf"
            text = OF_VERSION[version] + CONFIG + (TLS[version] if master else "")
            self.config.write_text(text.format(user=MAIL_USER, **vars(self)) + config + "\n")
            if master:
                self._make_certificate()
            if tell_socket:
                self._install_snippets(tell_socket)
            self.server = stack.enter_context(Process([program, "-F", "-c", self.config], directory / "log"))
            self.server.wait_for_log("starting up")  # by then all its listeners are open
            self._stack = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _make_certificate(self):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=dovecot"
            " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
        )
        subprocess.run(command.split(), cwd=self.directory, check=True, capture_output=True)

    def _install_snippets(self, tell_socket):
        """Follows the steps at the top of 99-milterd.conf."""
        require_program("spamc", "apt-get install spamc")
        scripts = shutil.copytree(ROOT / "conf/dovecot", self.directory / "milterd")
        tell = scripts / "milterd-tell"
        tell.write_text(snippet("dovecot/milterd-tell", {"/run/milterd-tell/tell.sock": tell_socket}))
        tell.chmod(0o755)
        name = "dovecot/99-milterd-2.4.conf" if self.version == "2.4" else "dovecot/99-milterd.conf"
        with self.config.open("a") as config:
            config.write(snippet(name, {"/etc/dovecot/milterd": scripts}))
        subprocess.run([self.programs / "sievec", "-c", self.config, scripts], check=True)

    def imap_settings(self, users, scheme="imaps"):
        """The [imap] table for milterd's config."""
        (self.directory / "password").write_text(MASTER_PASSWORD + "\n")
        port = self.imaps_port if scheme == "imaps" else self.imap_port
        return (
            f'[imap]\nserver = "{scheme}://127.0.0.1:{port}"\n'
            f'master_user = "{MASTER_USER}"\npassword_file = "{self.directory}/password"\n'
            f'ca_file = "{self.directory}/cert.pem"\n' + (f"users = {json.dumps(users)}\n" if users else "")
        )

    def doveadm(self, *arguments):
        command = [self.programs / "doveadm", "-c", self.config, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def log(self):
        return self.server.log()

    def maildir(self, user):
        local, _, domain = user.partition("@")
        return self.directory / "mail" / domain / local / "Maildir"

    def deliver(self, user, *messages):
        """Over LMTP. The messages have CRLF line ends."""
        with smtplib.LMTP("127.0.0.1", self.lmtp_port, "mx.example.com", timeout=PATIENCE) as client:
            for message in messages:
                client.sendmail("sender@example.org", [user], message)

    def imap(self, user, folder="INBOX"):
        """A logged-in imaplib client, for a `with`."""
        client = imaplib.IMAP4("127.0.0.1", self.imap_port, PATIENCE)
        client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each APPEND takes 40 ms
        client.login(user, "password")
        assert client.select(self.on_the_wire(folder))[0] == "OK"
        return client

    def on_the_wire(self, folder):
        from imapclient.imap_utf7 import encode

        return b'"%b"' % encode(folder if folder == "INBOX" else self.prefix + folder)

    def move(self, user, source, target, uids="1:*"):
        """Makes the target, as a mail client would."""
        with self.imap(user, source) as client:
            client.create(self.on_the_wire(target))
            assert client.uid("MOVE", uids, self.on_the_wire(target))[0] == "OK"

    def messages(self, user, folder="INBOX"):
        directory = self.maildir(user) / ("" if folder == "INBOX" else f".{folder}")
        return [path.read_bytes() for part in ("cur", "new") for path in sorted(directory.glob(f"{part}/*"))]
