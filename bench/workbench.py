"""What the rows of bench.speed share. Each thing is made when a row first needs it."""

from argparse import Namespace
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from bench import mail, stores
from bench.mail import Corpus, Feed, Mail
from tests.servers.milterd import Daemon
from tests.servers.process import open_directory

MAILBOXES = 5
BYTES_A_ROUND = 10_000_000  # of made-up mail
FEWEST_MESSAGES = 4


class Workbench(ExitStack):
    def __init__(self, options: Namespace) -> None:
        super().__init__()
        self.options, self.rounds = options, options.rounds
        self.directory: Path = self.enter_context(open_directory())
        real = [name for name in options.mail if name not in mail.SIZES]
        self.corpora: dict[str, Corpus] = {
            name: mail.load(options.corpora, name, options.learn) for name in real or ["old"]
        }
        self.to_learn = [each for corpus in self.corpora.values() for each in corpus.to_learn]
        self.first_name, self.first = next(iter(self.corpora.items()))

    def real_mail(self, count: int) -> dict[str, list[Mail]]:
        return {name: mail.repeated(corpus.to_time, count) for name, corpus in self.corpora.items()}

    def feeds(self, count: int) -> dict[str, Feed]:
        return {name: mail.feed_of(corpus.to_time, count) for name, corpus in self.corpora.items()}

    def all_feeds(self) -> dict[str, Feed]:
        """With the made-up mail."""
        chosen, most = self.feeds(self.options.messages), self.options.messages
        for name, size in mail.SIZES.items():
            if name in self.options.mail:
                count = max(min(most, BYTES_A_ROUND // size), FEWEST_MESSAGES)
                chosen[name] = mail.made_up(self.first.to_time, size, count)
        return {name: chosen[name] for name in self.options.mail}

    @cached_property
    def learned_files(self) -> Path:
        mail.write_files(self.directory / "learned", self.to_learn)
        return self.directory / "learned"

    @cached_property
    def store(self) -> Path:
        return stores.personal_store(self.directory / "store", self.learned_files, MAILBOXES)

    def daemon(self, *arguments: object, listeners: tuple[str, ...] = ("milter",)) -> Daemon:
        return Daemon(self.directory, *arguments, listeners=listeners, config=stores.CONFIG, store=self.store)
