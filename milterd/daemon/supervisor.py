"""Runs a list of named children, each in a forked process, and replaces any that ends or hangs.

The supervisor opens no store and reads no mail, so neither can bring it down.
"""

import os
import signal
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from milterd.daemon import systemd
from milterd.daemon.reloading import Reloader
from milterd.serving.log import log
from milterd.serving.metrics import ErrorKind, shared_floats

DRAIN_SECONDS = 30  # for the messages in flight after SIGTERM
RESTART_SECONDS = 0.25  # between two starts of one child, so that a crash loop does not take a core
CHILD_SIGNALS = {signal.SIGTERM, signal.SIGHUP}
SIGNALS = {*CHILD_SIGNALS, signal.SIGINT, signal.SIGCHLD}
FAULTS = (signal.SIGBUS, signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)


class Heartbeat:
    """How a child shows the supervisor that it is alive. It outlasts the child's processes."""

    def __init__(self) -> None:
        self.predecessor_faulted = False  # it crashed or hung, rather than being killed from outside
        self._supervisor = os.getpid()
        self.last_beat = shared_floats(1)

    def ready(self) -> None:
        """Call it once the handlers are set: SIGTERM and SIGHUP are held back until then."""
        self.beat()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, CHILD_SIGNALS)

    def beat(self) -> None:
        self.last_beat[0] = time.monotonic()

    @property
    def orphaned(self) -> bool:
        return os.getppid() != self._supervisor


class Child(NamedTuple):
    name: str
    run: Callable[[Heartbeat], None]  # returns after SIGTERM, or when orphaned
    patience: float | None = None  # seconds without a beat after which it is killed


class _Process:
    """A child, and the process that runs it at present."""

    def __init__(self, child: Child) -> None:
        self.child, self.heartbeat = child, Heartbeat()
        self.pid, self.started, self.hung = 0, -RESTART_SECONDS, False

    @property
    def is_ready(self) -> bool:
        return bool(self.pid) and self.heartbeat.last_beat[0] >= self.started

    def start(self) -> None:
        self.started, self.hung = time.monotonic(), False
        self.pid = os.fork()
        if not self.pid:
            self._be_child()
        log.say(f"started {self.child.name} as process {self.pid}")

    def _be_child(self) -> NoReturn:
        status = 1
        try:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_SETMASK, CHILD_SIGNALS)
            self.child.run(self.heartbeat)
            status = 0
        except Exception as error:
            log.say(f"error=internal {self.child.name} failed: {error!r}")
        finally:
            log.flush()
            os._exit(status)

    def signal(self, number: int) -> None:
        if self.pid:
            os.kill(self.pid, number)

    def reap(self) -> str | None:
        """How its process ended, if it just has."""
        pid, status = os.waitpid(self.pid, os.WNOHANG) if self.pid else (0, 0)
        if not pid:
            return None
        code, self.pid = os.waitstatus_to_exitcode(status), 0
        self.heartbeat.predecessor_faulted = self.hung or -code in FAULTS
        return "it hung" if self.hung else signal.strsignal(-code) if code < 0 else f"status {code}"

    def kill_if_hung(self) -> None:
        silence = time.monotonic() - max(self.started, self.heartbeat.last_beat[0])
        if self.child.patience and silence > self.child.patience:
            self.hung = True
            self.signal(signal.SIGKILL)


def hold_signals() -> None:
    """Call it before any thread starts: the supervisor waits for signals, and no thread may take them."""
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)


class Supervisor:
    def __init__(self, children: Sequence[Child], report: Callable[[ErrorKind, str], None]) -> None:
        self._processes, self._report = [_Process(child) for child in children], report
        self._watchdog = systemd.watchdog_seconds()

    def run(self, announce: Callable[[], None], reloader: Reloader) -> None:
        """Until SIGTERM or SIGINT; then call `stop`. The children get SIGHUP when settings change."""
        announced = False
        while True:
            self._tend()
            all_ready = all(process.is_ready for process in self._processes)
            if all_ready and not announced:
                announce()
                systemd.notify("READY=1")
                announced = True
            number = self._next_signal(1.0 if all_ready and not reloader.is_busy else 0.01)
            if number in (signal.SIGTERM, signal.SIGINT):
                return
            if number == signal.SIGHUP:
                reloader.request()
            if reloader.poll():
                self._signal_all(signal.SIGHUP)

    def stop(self) -> None:
        """Waits for the children to drain, unless Ctrl-C is pressed again."""
        systemd.notify("STOPPING=1")
        self._signal_all(signal.SIGTERM)
        deadline = time.monotonic() + DRAIN_SECONDS + 2
        while any(process.pid and not process.reap() for process in self._processes):
            if self._next_signal(0.1) == signal.SIGINT or time.monotonic() > deadline:
                self._signal_all(signal.SIGKILL)

    def _tend(self) -> None:
        for process in self._processes:
            if ending := process.reap():
                self._report("worker_died", f"{process.child.name} ended: {ending}")
            if process.pid:
                process.kill_if_hung()
            elif time.monotonic() - process.started >= RESTART_SECONDS:
                try:
                    process.start()
                except OSError as error:
                    self._report("internal", f"cannot start {process.child.name}: {error.strerror}")

    def _next_signal(self, seconds: float) -> int | None:
        if self._watchdog:
            systemd.notify("WATCHDOG=1")
            seconds = min(seconds, self._watchdog / 3)
        received = signal.sigtimedwait(SIGNALS, seconds)
        return received.si_signo if received else None

    def _signal_all(self, number: int) -> None:
        for process in self._processes:
            process.signal(number)
