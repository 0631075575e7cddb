"""A site of several hosts: a hub, the mailbox hosts `a` and `b`, and any number of MXs."""

from contextlib import contextmanager
from itertools import count

from milterd.store.database import Table
from tests.servers.postgres import PASSWORD, READ_ONLY_TABLES, sql
from tests.servers.process import free_address, wait_until
from tests.sites import Site, messages


class Host(Site):
    def __init__(self, path, url=None):
        path.mkdir()
        super().__init__(path)
        self.use(url)

    def use(self, url):
        self.url = url
        self.config.write_text(f'hub = "{url}"' if url else "")

    @contextmanager
    def cut_off(self):
        """Its commands must say that the hub is down, and nothing else may go wrong."""

        def run(*words, **options):
            done = self.attempt(*words, **options)
            assert (done.status, "cannot reach the hub" in done.err) == (1, True), done
            assert PASSWORD not in done.err
            assert "internal error" not in done.err
            return done.out

        url, self.run = self.url, run
        self.use(f"postgresql://milterd:{PASSWORD}@{free_address()}/hub")
        yield
        del self.run
        self.use(url)

    def catch_up(self):
        """A command that learns nothing."""
        self.run("forget", self.files(messages("nothing", 1)))

    def holds(self, user):
        return {table for table, key in self.records() if key == user.encode()} - {Table.VERSIONS}


class Cluster:
    """`a` has taught the site 'work' as ham and 'pills' as spam."""

    def __init__(self, postgres, path, start_daemon):
        self.postgres, self.path, self._start_daemon, self._names = postgres, path, start_daemon, count()
        self.url = postgres.url()
        self.a, self.b = self.host(self.url), self.host(self.url)
        self.a.train(messages("work", 60), messages("pills", 60))
        self.let_mx_read()

    def let_mx_read(self):
        self.sql(f"GRANT SELECT ON {READ_ONLY_TABLES} TO mx; GRANT SELECT, INSERT ON milterd_history TO mx")

    def sql(self, statement, *values):
        return sql(self.url, statement, *values)

    def host(self, url=None):
        return Host(self.path / f"host{next(self._names)}", url)

    def serve(self, host, *arguments):
        config = host.config.read_text()
        host.daemon = self._start_daemon(*arguments, listeners=["spamd"], config=config, store=host.store)
        return host

    def mx(self):
        return self.serve(self.host(self.postgres.url("mx")))

    def models(self):
        return dict(self.sql("SELECT owner, model FROM milterd_models WHERE model IS NOT NULL"))

    def wait_for(self, *hosts):
        for host in hosts:
            wait_until(
                lambda host=host: host.models() == self.models(), "the models", explain=host.daemon.log
            )

    def evidence(self, user, *raws):
        """As a new host finds it on the hub."""
        witness = self.host(self.url)
        witness.run("forget", *(["--user", user] if user else []), witness.files(messages("nothing", 1)))
        return witness.evidence(user, *raws)
