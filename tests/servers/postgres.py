"""Debian's PostgreSQL as a private instance on loopback, with passwords."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg

from tests.servers.process import Process, free_port, open_directory, require

PASSWORD = "hunter2-of-the-hub"
READ_ONLY_TABLES = "milterd_hub, milterd_log, milterd_models, milterd_rules"


class Postgres:
    """Has the roles `milterd`, which owns the database, and `mx`, which has no rights."""

    def __init__(self, *settings):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
        require(found, "PostgreSQL", "apt-get install postgresql")
        self.programs, self.port = found[-1].parent, free_port()
        self._settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", *settings]
        self._account = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}

    def __enter__(self):
        with ExitStack() as stack:
            self.path = stack.enter_context(open_directory())
            if self._account:
                shutil.chown(self.path, **self._account)
            (self.path / "password").write_text(PASSWORD)
            options = "-D data -U milterd -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
            command = [self.programs / "initdb", *options.split()]
            subprocess.run(command, cwd=self.path, check=True, capture_output=True, **self._account)
            self.start()
            stack.callback(self.kill)
            sql(self.url(), f"CREATE ROLE mx LOGIN PASSWORD '{PASSWORD}'")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def url(self, role="milterd"):
        return f"postgresql://{role}:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def empty(self):
        sql(
            self.url(), "DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO mx"
        )

    def start(self):
        settings = [word for setting in (f"port={self.port}", *self._settings) for word in ("-c", setting)]
        command = [self.programs / "postgres", "-D", "data", *settings]
        self.server = Process(command, self.path / "log", cwd=self.path, **self._account)
        self.server.wait_until(self._answers, "PostgreSQL")

    def _answers(self):
        with suppress(psycopg.OperationalError):
            return sql(self.url(), "SELECT 1")

    @property
    def is_running(self):
        return self.server.process.poll() is None

    def kill(self):
        """As a crash would: no checkpoint, and nothing that is under way gets to commit."""
        if self.is_running:
            os.kill(self.server.pid, signal.SIGQUIT)
            self.server.process.wait()

    def dump(self):
        command = [self.programs / "pg_dump", "--clean", self.url()]
        return subprocess.run(command, check=True, capture_output=True).stdout

    def restore(self, dump):
        command = [self.programs / "psql", "-1", "-v", "ON_ERROR_STOP=1", self.url()]
        subprocess.run(command, input=dump, check=True, capture_output=True)


def sql(url, statement, *values):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []
