"""Keeps the settings current: the supervisor reads them once, and its children copy the result.

Reading can take long, with many policies or a slow alias command. So it runs on a thread, while the
supervisor goes on replacing children and answering systemd's watchdog.
"""

import fcntl
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable

from milterd.config.aliases import read_aliases
from milterd.core.settings import Settings
from milterd.serving.log import log
from milterd.serving.metrics import ErrorKind

ALIAS_SECONDS = 300  # between two runs of the alias command


class Reloader:
    """Make it before the fork."""

    def __init__(
        self, settings: Settings, load: Callable[[], Settings], report: Callable[[ErrorKind, str], None]
    ) -> None:
        self.settings, self._load, self._report = settings, load, report
        self._file = os.memfd_create("settings")
        self._thread: threading.Thread | None = None
        self._is_requested = self._has_news = False
        self._aliases_due = time.monotonic() + ALIAS_SECONDS

    @property
    def is_busy(self) -> bool:
        return self._is_requested or self._thread is not None

    def request(self) -> None:
        self._is_requested = True

    def poll(self) -> bool:
        """Starts what is due. True once for each change that the children should now `fetch`."""
        if self._thread and self._thread.is_alive():
            return False
        has_news, self._has_news, self._thread = self._has_news, False, None
        if self._is_requested:
            self._start(self._read_all)
        elif self.settings.addresses.alias_command and time.monotonic() >= self._aliases_due:
            self._start(self._read_aliases)
        return has_news

    def fetch(self) -> Settings:
        """In a child."""
        fcntl.lockf(self._file, fcntl.LOCK_SH)
        try:
            published = os.pread(self._file, os.fstat(self._file).st_size, 0)
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)
        settings: Settings = pickle.loads(published) if published else self.settings
        return settings

    def _start(self, read: Callable[[], None]) -> None:
        self._is_requested, self._aliases_due = False, time.monotonic() + ALIAS_SECONDS
        self._thread = threading.Thread(target=self._run, args=[read], name="reload", daemon=True)
        self._thread.start()

    def _run(self, read: Callable[[], None]) -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])  # the alias command inherits the mask
        try:
            read()
        except Exception as error:
            self._report("config", f"keeping the old settings: {error}")

    def _read_all(self) -> None:
        self._publish(self._load())
        log.say("reloaded the settings; a change of listeners, workers, store or hub takes a restart")

    def _read_aliases(self) -> None:
        aliases = read_aliases(self.settings.addresses, warn=lambda _: None)  # a reload has said it before
        if aliases != self.settings.aliases:
            self._publish(self.settings._replace(aliases=aliases))
            log.say(f"the aliases have changed: there are {len(aliases)}")

    def _publish(self, settings: Settings) -> None:
        published = pickle.dumps(settings)
        fcntl.lockf(self._file, fcntl.LOCK_EX)
        try:
            os.pwrite(self._file, published, 0)  # pickle ignores what an earlier, longer one leaves behind
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)
        self.settings, self._has_news = settings, True
