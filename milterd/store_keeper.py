"""Keeps a serving process's store open, and opens it again once it is mended or replaced.

LMDB trusts its file, so damage can end a process with a memory fault instead of an exception.
The keeper therefore marks, in shared memory, when its process is inside the store. The successor of
a process that died there leaves the store alone until the file changes.
"""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

from milterd.metrics import shared_floats
from milterd.store.database import Store, StoreError

RETRY_SECONDS = 1.0
QUARANTINE_SECONDS = 300.0


class DataFile(NamedTuple):
    inode: int = 0
    size: int = 0
    modified: int = 0


class StoreKeeper:
    """Make it before the fork, and call `start` after. Use the store only within a `with` of it."""

    def __init__(self, path: str, report: Callable[[str], None]) -> None:
        self._path, self._report = path, report
        self._inside = shared_floats(1)
        self.store: Store | None = None
        self.problem = f"the store {path} is not open yet"
        self._doubted = False
        self._tried = self._seen = DataFile()
        self._retry_at = 0.0

    def __enter__(self) -> Store:
        if self.store is None:
            raise StoreError(self.problem)
        self._inside[0] = 1
        return self.store

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._inside[0] = 0
        if failure:
            self._doubted = True

    def start(self, predecessor_faulted: bool = False) -> None:
        if predecessor_faulted and self._inside[0]:
            self._fail(f"the store {self._path} is damaged: reading it crashed a process", QUARANTINE_SECONDS)
            self._tried = self._data_file()
        else:
            self._open()
        self._inside[0] = 0

    def check(self) -> None:
        """Call it a few times a second."""
        previous, found = self._seen, self._data_file()
        self._seen = found
        same_file = found.inode == self._tried.inode
        if self.store and same_file and found.size < max(previous.size, self._tried.size):
            self._fail(f"the store {self._path} was cut short or is being overwritten", 0)
        # Opening a file that someone is still copying into place would create a store in their way.
        settled = found[:2] == previous[:2] and (found.size or not self._tried.inode)
        if not settled:
            return
        due = time.monotonic() >= self._retry_at
        if not same_file or (self._doubted and due if self.store else due or found != self._tried):
            self._open()

    def close(self) -> None:
        if self.store:
            self.store.close()
        self.store = None

    def _open(self) -> None:
        self.close()
        self._inside[0] = 1
        try:
            self.store, self.problem = Store(self._path), ""
            self._retry_at = time.monotonic() + RETRY_SECONDS
        except Exception as error:
            known = isinstance(error, StoreError)
            self._fail(
                str(error) if known else f"the store {self._path} is damaged: {error!r}", RETRY_SECONDS
            )
        self._inside[0] = 0
        self._doubted = False
        self._tried = self._seen = self._data_file()

    def _fail(self, problem: str, wait: float) -> None:
        self.close()
        if problem != self.problem:
            self._report(problem)
        self.problem, self._retry_at = problem, time.monotonic() + wait

    def _data_file(self) -> DataFile:
        try:
            status = os.stat(os.path.join(self._path, "data.mdb"))
        except OSError:
            return DataFile()
        return DataFile(status.st_ino, status.st_size, status.st_mtime_ns)
