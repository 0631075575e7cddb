"""Keeps a serving process's store open, and opens it again once it is mended or replaced.

LMDB trusts its file, so damage can end a process with a memory fault instead of an exception.
The keeper therefore marks, in shared memory, when its process is inside the store. The successor of
a process that died there leaves the store alone until the file changes.
"""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

import msgpack

from milterd.serving.log import log
from milterd.serving.metrics import shared_floats
from milterd.store.database import FORMAT, FORMAT_VERSION, Store, StoreError, Table
from milterd.store.files import DATA

RETRY_SECONDS = 1.0
QUARANTINE_SECONDS = 300.0
OPENING_SECONDS = 0.5  # opening waits for any writer, and mail waits for that no longer than this
MISSING_SECONDS = 5.0  # before a new store is made: someone may be about to move a copy into its place
READING, OPENING = range(2)


class DataFile(NamedTuple):
    inode: int = 0
    size: int = 0
    modified: int = 0


class StoreKeeper:
    """Make it before the fork, and call `start` after. Read the store only within a `with` of it."""

    def __init__(self, path: str, report: Callable[[str], None]) -> None:
        self._path, self._report = path, report
        self.store: Store | None = None
        self._problem = ""
        self._inside = shared_floats(2)
        self._opener = ThreadPoolExecutor(1, "opener")
        self._opening: Future[Store] | None = None
        self._doubted = False
        self._tried = self._seen = DataFile()  # at the last opening or review, and at the last check
        self._retry_at = self._last_existed = 0.0

    def __enter__(self) -> Store:
        if self.store is None:
            raise StoreError(self._problem or f"the store {self._path} is not open yet")
        self._inside[READING] = 1
        return self.store

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._inside[READING] = 0
        if failure:
            self._doubted = True

    def start(self, predecessor_faulted: bool = False) -> None:
        died_inside = predecessor_faulted and any(self._inside)
        self._inside[READING] = self._inside[OPENING] = 0
        self._tried = self._seen = self._data_file()
        self._last_existed = time.monotonic()
        if died_inside:
            self._fail(f"the store {self._path} is damaged: reading it crashed a process", QUARANTINE_SECONDS)
        else:
            self._open()

    def check(self) -> None:
        """Call it a few times a second."""
        if self._opening:
            self._adopt(self._opening)
            return
        now, previous, found = time.monotonic(), self._seen, self._data_file()
        self._seen = found
        if found.inode:
            self._last_existed = now
        if self.store and found.inode == self._tried.inode and found.size < previous.size:
            self._fail(f"the store {self._path} was cut short or is being overwritten", 0)
        # A file that is changing size, or has only just gone, may be in the middle of being replaced.
        settled = found[:2] == previous[:2] and (found.inode or now - self._last_existed > MISSING_SECONDS)
        if settled and self._should_open(found, due=now >= self._retry_at):
            self._open()

    def close(self) -> None:
        if self.store:
            self.store.close()
        self.store = None

    def _should_open(self, found: DataFile, due: bool) -> bool:
        if found.inode != self._tried.inode:
            return True
        if self.store is None:
            return due or found != self._tried
        return due and (self._doubted or (found != self._tried and not self._review()))

    def _review(self) -> bool:
        """After someone has written to the file: the checks that scoring a message leaves out."""
        self._tried, self._retry_at = self._seen, time.monotonic() + RETRY_SECONDS
        try:
            with self as store, store.read() as transaction:
                transaction.check_site()
                return bool(transaction.get(Table.META, FORMAT) == msgpack.packb(FORMAT_VERSION))
        except Exception:
            return False

    def _open(self) -> None:
        self.close()
        self._tried, self._doubted, self._inside[OPENING] = self._seen, False, 1
        self._opening = self._opener.submit(Store, self._path)
        wait([self._opening], OPENING_SECONDS)
        self._adopt(self._opening)

    def _adopt(self, opening: Future[Store]) -> None:
        if not opening.done():
            return
        self._opening, self._inside[OPENING] = None, 0
        if not self._tried.inode:  # opening made the file
            self._tried = self._seen = self._data_file()
        try:
            self.store = opening.result()
        except StoreError as error:
            self._fail(str(error), RETRY_SECONDS)
        except Exception as error:
            self._fail(f"cannot open the store {self._path}: {error!r}", RETRY_SECONDS)
        else:
            if self._problem:
                log.say(f"the store {self._path} is in use again")
            self._problem, self._retry_at = "", time.monotonic() + RETRY_SECONDS

    def _fail(self, problem: str, seconds: float) -> None:
        self.close()
        if problem != self._problem:
            self._report(problem)
        self._problem, self._retry_at = problem, time.monotonic() + seconds

    def _data_file(self) -> DataFile:
        try:
            status = os.stat(os.path.join(self._path, DATA))
        except OSError:
            return DataFile()
        return DataFile(status.st_ino, status.st_size, status.st_mtime_ns)
