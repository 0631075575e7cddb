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

from milterd.serving.log import log
from milterd.serving.metrics import shared_floats
from milterd.store.database import Purpose, Store, StoreError, Table
from milterd.store.files import DATA, require_data_file

RETRY_SECONDS = 1.0
QUARANTINE_SECONDS = 300.0
OPENING_SECONDS = 0.5  # opening waits for any writer, and mail waits for that no longer than this
FIRST_OPENING_SECONDS = 5.0  # it may have to upgrade the store
READING, OPENING = range(2)
EXISTED, HAD_MODELS = range(2)


class DataFile(NamedTuple):
    inode: int = 0
    size: int = 0
    modified: int = 0


class StoreKeeper:
    """Make it before the fork, and call `start` after. Read the store only within a `with` of it."""

    def __init__(self, path: str, report: Callable[[str], None]) -> None:
        self._path, self._report = path, report
        self.store: Store | None = None
        self.is_upgrading = False  # some models await their refit
        self._problem = ""
        self._inside, self._past = shared_floats(2), shared_floats(2)  # these outlast the process
        self._opener = ThreadPoolExecutor(1, "opener")
        self._opening: Future[Store] | None = None
        self._doubted = False
        self._tried = self._seen = DataFile()  # at the last opening or review, and at the last check
        self._retry_at = 0.0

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
        if self.store and found.inode == self._tried.inode and found.size < previous.size:
            self._fail(f"the store {self._path} was cut short or is being overwritten", 0)
        settled = found[:2] == previous[:2]  # or it may be in the middle of being replaced
        if settled and self._should_open(found, due=now >= self._retry_at):
            self._open()

    def close(self) -> None:
        if self.store:
            self.store.close()
        self.store, self.is_upgrading = None, False

    def _should_open(self, found: DataFile, due: bool) -> bool:
        if found.inode != self._tried.inode:
            return True
        if self.store is None:
            return due or found != self._tried
        if self.store.has_other_files():
            return True
        return due and (self._doubted or (found != self._tried and not self._review()))

    def _review(self) -> bool:
        self._tried, self._retry_at = self._seen, time.monotonic() + RETRY_SECONDS
        try:
            with self as store:
                if not store.is_as_opened():
                    return False
            self._note_models()
        except Exception:
            return False
        return True

    def _note_models(self) -> None:
        with self as store, store.read() as transaction:
            self._past[HAD_MODELS] = bool(transaction.count(Table.MODELS))
            self.is_upgrading = bool(transaction.count(Table.OUTDATED))

    def _open(self) -> None:
        self.close()
        self._tried, self._doubted, self._inside[OPENING] = self._seen, False, 1
        self._opening = self._opener.submit(self._open_store)
        wait([self._opening], OPENING_SECONDS if self._past[EXISTED] else FIRST_OPENING_SECONDS)
        self._adopt(self._opening)

    def _open_store(self) -> Store:
        if self._past[EXISTED]:  # a store that has gone is a fault, even if its directory went with it
            require_data_file(self._path)
        return Store(self._path, Purpose.DAEMON)

    def _adopt(self, opening: Future[Store]) -> None:
        if not opening.done():
            return
        self._opening, self._inside[OPENING] = None, 0
        if not self._tried.inode:  # opening made the file
            self._tried = self._seen = self._data_file()
        try:
            self.store, self._past[EXISTED] = opening.result(), 1
            had_models = self._past[HAD_MODELS]
            self._note_models()
            if had_models and not self._past[HAD_MODELS]:
                self._report(f"the store {self._path} has been replaced by an empty one")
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
