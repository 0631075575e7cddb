"""A daemon and a real Dovecot, between which a test carries each message as an MTA would."""

import json
from contextlib import contextmanager
from functools import partial
from itertools import count

from milterd.core.settings import Settings
from tests.history.samples import find
from tests.servers.dovecot import Dovecot
from tests.servers.milter_client import MilterClient
from tests.servers.milterd import Daemon
from tests.two_users import copy_of_store, mail

ANN, SUPPLIER = "ann@example.com", "billing@supplier.example"


def from_supplier(number):
    """It reads like spam."""
    return mail("pills", 500 + number).replace(b"pills@pills.example", SUPPLIER.encode())


def doveadm_setting(dovecot):
    return f'[mailboxes]\ndoveadm = ["{dovecot.programs}/doveadm", "-c", "{dovecot.config}"]\n'


class Office:
    subject_tag = ""  # if the daemon's config has one

    def __init__(self, daemon, dovecot):
        self.daemon, self.dovecot, self._numbers = daemon, dovecot, count(1)
        self._unseen = []

    def wait_for_history(self):
        settings = Settings(store=str(self.daemon.store))
        while self._unseen:
            self.daemon.wait_until(partial(find, settings, id=self._unseen.pop()), "the verdict")

    def run(self, *words, **options):
        self.wait_for_history()
        return self.daemon.run(*words, **{"input": ""} | options)

    def history(self, *filters):
        return [json.loads(line) for line in self.run("history", "--json", *filters).stdout.splitlines()]

    def receive(self, raw, *users, queue_id=None):
        """Returns the queue id."""
        queue_id = queue_id or f"QUEUE{next(self._numbers)}"
        with MilterClient(self.daemon.address["milter"]) as client:
            answer = client.send(raw, users, sender="bounces@relay.example", queue_id=queue_id)
        added = f"Received: by mx.example.com (Postfix) id {queue_id};\r\n"
        added += "X-Spam-Flag: YES\r\n" if answer.header("X-Spam-Flag") else ""
        if self.subject_tag and answer.header("X-Spam-Flag"):
            raw = raw.replace(b"Subject:", f"Subject: {self.subject_tag}".encode(), 1)
        for user in users:
            self.dovecot.deliver(user, added.encode() + raw)
        self._unseen.append(queue_id)
        return queue_id

    def counts(self, user):
        """In the inbox, and in Junk."""
        return tuple(len(self.dovecot.messages(user, folder)) for folder in ("INBOX", "Junk"))


@contextmanager
def office_in(directory, settings=doveadm_setting, **options):
    """`settings` makes milterd's config from the Dovecot. Dovecot files spam, and tells of users' moves."""
    tell = directory / "tell.sock"
    with Dovecot(tell_socket=tell, **options) as dovecot:
        config = settings(dovecot) + '[listen]\ntell_group = "mail"\n'
        store = copy_of_store(directory)
        with Daemon(directory, "--spamd-tell", f"unix:{tell}", config=config, store=store) as daemon:
            yield Office(daemon, dovecot)
