"""The system's Dovecot as a private instance: IMAP and LMTP on loopback, and Maildirs for any login."""

import imaplib
import shutil
import smtplib
import subprocess
from contextlib import ExitStack

from tests.servers.postfix import snippet
from tests.servers.process import (
    PATIENCE,
    ROOT,
    Process,
    free_port,
    open_directory,
    require_program,
    require_root,
)

MAIL_USER = "mail"
CONFIG = """\
base_dir = {directory}/run
state_dir = {directory}/state
log_path = {directory}/log
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
disable_plaintext_auth = no
postmaster_address = postmaster@example.com
mail_location = maildir:~/Maildir
mail_fsync = never
first_valid_uid = 1
passdb {{
  driver = static
  args = password=password
}}
userdb {{
  driver = static
  args = uid={user} gid={user} home={directory}/mail/%d/%n allow_all_users=yes
}}
namespace inbox {{
  inbox = yes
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
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp_port}
  }}
}}
"""


class Dovecot:
    """Use it in a `with`. Given `tell_socket`, it runs the Sieve scripts and config of conf/dovecot/."""

    def __init__(self, config="", tell_socket=None):
        program = require_program("dovecot", "apt-get install dovecot-imapd dovecot-lmtpd dovecot-sieve")
        require_root("Dovecot")
        with ExitStack() as stack:
            self.directory = directory = stack.enter_context(open_directory())
            self.imap_port, self.lmtp_port = free_port(), free_port()
            self.maildirs = f"{directory}/mail/%d/%n/Maildir"
            (directory / "mail").mkdir()
            shutil.chown(directory / "mail", MAIL_USER, MAIL_USER)
            self.config = directory / "dovecot.conf"
            self.config.write_text(CONFIG.format(user=MAIL_USER, **vars(self)) + config + "\n")
            if tell_socket:
                self._install_snippets(tell_socket)
            self.server = stack.enter_context(Process([program, "-F", "-c", self.config], directory / "log"))
            self.server.wait_for_listener(f"127.0.0.1:{self.lmtp_port}")
            self._stack = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _install_snippets(self, tell_socket):
        """Follows the steps at the top of 99-milterd.conf."""
        require_program("spamc", "apt-get install spamc")
        scripts = shutil.copytree(ROOT / "conf/dovecot", self.directory / "milterd")
        tell = scripts / "milterd-tell"
        tell.write_text(snippet("dovecot/milterd-tell", {"/run/milterd-tell/tell.sock": tell_socket}))
        tell.chmod(0o755)
        with self.config.open("a") as config:
            config.write(snippet("dovecot/99-milterd.conf", {"/etc/dovecot/milterd": scripts}))
        subprocess.run(["sievec", "-c", self.config, scripts], check=True)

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
        client.login(user, "password")
        assert client.select(folder)[0] == "OK"
        return client

    def move(self, user, source, target, uids="1:*"):
        with self.imap(user, source) as client:
            assert client.uid("MOVE", uids, target)[0] == "OK"

    def messages(self, user, folder="INBOX"):
        directory = self.maildir(user) / ("" if folder == "INBOX" else f".{folder}")
        return [path.read_bytes() for part in ("cur", "new") for path in sorted(directory.glob(f"{part}/*"))]
