"""Decides which children serve which sockets."""

import resource
import signal
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from milterd.config.listeners import MAIL_LISTENERS
from milterd.core.settings import Settings
from milterd.daemon.listeners import Listening
from milterd.daemon.reloading import Reloader
from milterd.daemon.supervisor import Child, Heartbeat
from milterd.daemon.worker import ProtocolFactory, Worker
from milterd.learning.parallel import cores
from milterd.serving.log import log
from milterd.serving.metrics import ERRORS, ErrorKind, Meter, shared_floats
from milterd.serving.refit_queue import RefitQueue
from milterd.serving.screener import Screener

HUNG_SECONDS = 20  # below Postfix's milter_command_timeout
SPARE_FILES = 128

Wiring: TypeAlias = Callable[[Listening, Screener], ProtocolFactory]
Helper: TypeAlias = Callable[[Callable[[], bool]], None]  # runs for as long as its argument says yes


class Children:
    """The supervisor's side of the children: their list, their counters and the settings they start with."""

    def __init__(
        self, settings: Settings, load_settings: Callable[[], Settings], listeners: list[Listening]
    ) -> None:
        self._listeners, self._load_settings = listeners, load_settings
        self._connections = _connections_allowed(listeners)
        self.reloader = Reloader(self._fitted(settings), self._load, self.report)
        self.refits = RefitQueue()
        self.meters = [Meter()]
        self.all: list[Child] = []
        self.hub_current_at = shared_floats(1)  # when the store last had all that the hub had; 0 without one

    @property
    def settings(self) -> Settings:
        return self.reloader.settings

    def add_servers(self, wiring: Wiring) -> None:
        workers = self.settings.listen.workers or cores()
        self._add([f"worker {n + 1}" for n in range(workers)], MAIL_LISTENERS, wiring, HUNG_SECONDS)
        self._add(["spamd-tell"], ["spamd-tell"], wiring, None)  # may wait long for its turn to write
        self._add(["metrics"], ["metrics"], wiring, HUNG_SECONDS)

    def add_helper(self, name: str, make: Callable[[Screener], Helper]) -> None:
        """A child that listens on nothing, and may wait long for the network or its turn to write."""
        screener = Screener(self.settings)
        self.meters.append(screener.meter)
        self.all.append(Child(name, partial(self._help, make(screener), screener)))

    def report(self, kind: ErrorKind, cause: str) -> None:
        self.meters[0].count(ERRORS, kind)
        log.say(f"error={kind} {cause}")

    def _add(self, names: list[str], serving: Sequence[str], wiring: Wiring, patience: float | None) -> None:
        listeners = [listening for listening in self._listeners if listening.name in serving]
        if not listeners:
            return
        for name in names:
            screener = Screener(self.settings, self.refits)
            services = {listening.socket: wiring(listening, screener) for listening in listeners}
            worker = Worker(screener, services, self.reloader.fetch)
            self.meters.append(screener.meter)
            self.all.append(Child(name, partial(self._work, worker, screener, serving), patience))

    def _work(self, worker: Worker, screener: Screener, serving: Sequence[str], heartbeat: Heartbeat) -> None:
        self._settle_in(screener, serving)
        worker.run(heartbeat)

    def _help(self, helper: Helper, screener: Screener, heartbeat: Heartbeat) -> None:
        self._settle_in(screener, ())
        screener.start(heartbeat.predecessor_faulted)
        signal.signal(signal.SIGHUP, lambda *_: screener.reconfigure(self.reloader.fetch()))
        heartbeat.ready()
        helper(lambda: not heartbeat.orphaned)

    def _settle_in(self, screener: Screener, serving: Sequence[str]) -> None:
        for listening in self._listeners:
            if listening.name not in serving:
                listening.socket.close()
        screener.reconfigure(self.settings)

    def _load(self) -> Settings:
        return self._fitted(self._load_settings()._replace(store=self.settings.store))

    def _fitted(self, settings: Settings) -> Settings:
        limit = min(settings.listen.max_connections, self._connections)
        return settings._replace(listen=settings.listen._replace(max_connections=limit))


def _connections_allowed(listeners: list[Listening]) -> int:
    """For each listener of a worker, once the limit on open files is raised as far as it goes."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    names = {listening.name for listening in listeners}
    shares = len(names.intersection(MAIL_LISTENERS)) + ("lmtp" in names)  # one is for the next hop
    return max((files - SPARE_FILES) // max(shares, 1), 1)
