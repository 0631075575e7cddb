"""Made-up mail, Maildirs to put it in, and a quick way to run commands on a store."""

import json
import os
import random
import sys
import tempfile
import time
from itertools import count
from typing import NamedTuple

import pytest

from milterd.__main__ import main
from milterd.core.evidence import Evidence
from milterd.core.identity import identity_of
from milterd.store.database import SITE, Store, Table, key_of
from milterd.store.state import read_ledger

ANN, BOB = "ann@example.com", "bob@example.com"
DAY = 86400
FLAGGED = b"X-Spam-Flag: YES\n"
_serial = count()


def _words(seed, number):
    chance = random.Random(seed)
    return ["".join(chance.choices("abcdefghiklmnoprstuvwz", k=chance.randint(4, 9))) for _ in range(number)]


COMMON = _words("common", 300)


def message(topic, number):
    """Messages on one topic share much of their vocabulary."""
    chance = random.Random(f"{topic} {number}")
    words = chance.sample(_words(topic, 60), 25) + chance.sample(COMMON, 25) + _words(chance.random(), 5)
    head = f"From: {words[0]}@{topic}.example\nMessage-ID: <{number}@{topic}.example>\n"
    return f"{head}Subject: {' '.join(words[:3])}\n\n{' '.join(words)}\n".encode()


def messages(topic, number, start=0):
    return [message(topic, each) for each in range(start, start + number)]


def directory_of(path, raws):
    path.mkdir(parents=True)
    for number, raw in enumerate(raws):
        (path / f"{number:05}.eml").write_bytes(raw)
    return path


def mbox_of(raws):
    return b"".join(b"From sender@example.org Mon Jan  4 10:00:00 2021\n" + raw + b"\n" for raw in raws)


class Maildir:
    def __init__(self, path):
        self.path = path
        self.folder("")

    def folder(self, name):
        for part in ("cur", "new", "tmp"):
            (self.path / name / part).mkdir(parents=True, exist_ok=True)
        return self.path / name

    def add(self, raw, folder="", flags=None, days_old=0):
        name = f"{next(_serial)}.mx"
        file = self.folder(folder) / (f"new/{name}" if flags is None else f"cur/{name}:2,{flags}")
        file.write_bytes(raw)
        os.utime(file, (time.time() - days_old * DAY,) * 2)
        return file

    def fill(self, raws, *where, **how):
        return [self.add(raw, *where, **how) for raw in raws]

    def move(self, file, folder, flags="S"):
        time.sleep(0.02)  # file times are coarser than the clock
        return file.rename(self.folder(folder) / "cur" / f"{file.name.partition(':')[0]}:2,{flags}")


class Done(NamedTuple):
    status: int
    out: str
    err: str


def start(arguments, out, err, prepare=None):
    """Runs the command in a fork, which spares it the start-up time. Returns the pid."""
    if pid := os.fork():
        return pid
    status = 70
    try:
        sys.argv, sys.stdout, sys.stderr = ["milterd", *map(str, arguments)], out, err
        os.dup2(err.fileno(), 2)
        if prepare:
            prepare()
        main()
    except SystemExit as ending:
        status = ending.code
        if isinstance(status, str):
            print(status, file=err)
            status = 1
    finally:
        out.flush()
        err.flush()
        os._exit(status)


class Site:
    """A store, with a config file and a tree of mailboxes."""

    def __init__(self, path):
        self.path, self.store, self.config = path, path / "store", path / "milterd.toml"
        self.config.write_text("")
        self.template = f"{path}/mail/%d/%n/Maildir"

    def arguments(self, *words):
        return ["--config", self.config, "--store", self.store, *words]

    def attempt(self, *words, prepare=None):
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            status = os.waitstatus_to_exitcode(
                os.waitpid(start(self.arguments(*words), out, err, prepare), 0)[1]
            )
            out.seek(0)
            err.seek(0)
            return Done(status, out.read(), err.read())

    def run(self, *words, **options):
        done = self.attempt(*words, **options)
        assert done.status == 0, done
        return done.out

    def refusal(self, *words, **options):
        done = self.attempt(*words, **options)
        assert (done.status, done.err.count("\n")) == (1, 1), done
        assert "internal error" not in done.err
        return done.err

    def files(self, raws):
        return directory_of(self.path / f"files{next(_serial)}", raws)

    def training(self, ham=(), spam=(), user=None):
        given = [(f"--{name}", self.files(raws)) for name, raws in (("ham", ham), ("spam", spam)) if raws]
        return ["train", *(["--user", user] if user else []), *(word for pair in given for word in pair)]

    def train(self, ham=(), spam=(), user=None):
        return self.run(*self.training(ham, spam, user))

    def maildir(self, user):
        local, domain = user.split("@")
        return Maildir(self.path / "mail" / domain / local / "Maildir")

    def night(self, days_later=0):
        def travel(real=time.time):
            time.time = lambda: real() + days_later * DAY

        return self.run("personalize", "--all", "--maildirs", self.template, prepare=travel)

    def check(self, raws, user=None):
        out = self.run("check", "--json", *(["--user", user] if user else []), self.files(raws))
        return [json.loads(line) for line in out.splitlines()]

    def verdicts(self, raws, user=None):
        return [row["verdict"] for row in self.check(raws, user)]

    def status(self, user=None):
        return json.loads(self.run("status", "--json", *(["--user", user] if user else [])))

    def evidence(self, user, *raws):
        """What the ledger says of each message: None if it is no lesson."""
        with Store(str(self.store)) as store, store.read() as transaction:
            lessons = dict(read_ledger(transaction, key_of(user) if user else SITE).lessons())
        entries = [lessons.get(identity_of(raw)) for raw in raws]
        return [entry and Evidence(entry.evidence) for entry in entries]

    def records(self, *tables):
        with Store(str(self.store)) as store, store.read() as transaction:
            return {(t, key): bytes(value) for t in tables or Table for key, value in transaction.items(t)}

    def models(self):
        return {key: record for (_, key), record in self.records(Table.MODELS).items()}


@pytest.fixture
def site(open_path):
    """It has learned 'work' as ham and 'pills' as spam."""
    site = Site(open_path)
    site.train(messages("work", 60), messages("pills", 60))
    return site
