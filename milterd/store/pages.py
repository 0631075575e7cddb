"""Keeps a walk through the whole store from making all of it resident in this process.

With each page that is read, Linux maps its cached neighbours too: from 64 KB to 2 MB, whatever the order
of the reads and LMDB's `readahead` option. They count as this process's memory until it gives them back.
They stay in the page cache then, and views of them stay valid.
"""

import ctypes
import mmap
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from milterd.store.files import DATA, inode_of
from milterd.store.tables import Transaction

T = TypeVar("T")

READS_AT_ONCE = 200  # at 2 MB each, they map 400 MB


def with_few_pages(transaction: Transaction, reads: Iterable[T]) -> Iterator[T]:
    """For a loop that reads a record in each turn."""
    for count, read in enumerate(reads, 1):
        yield read
        if count % READS_AT_ONCE == 0:
            _give_pages_back(transaction.path)


def _give_pages_back(store_path: str) -> None:
    """LMDB does not tell where its map is. Without /proc, the pages stay mapped.

    MADV_DONTNEED would zero private memory. So the addresses are those of a shared, read-only map, and they
    are never kept: the map moves when it grows.
    """
    pattern = rb"\n(\w+)-(\w+) r--s \S+ \S+ %d " % inode_of(store_path, DATA)
    with suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for addresses in re.findall(pattern, b"\n" + maps.read()):
            start, end = (int(each, 16) for each in addresses)
            madvise = ctypes.CDLL(None).madvise
            madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
