"""Keeps a walk through the whole store from making all of it resident in this process.

With each page that is read, Linux maps its neighbours too: from 64 KB to 2 MB. They count as this
process's memory until it gives them back. They stay in the page cache then, and views of them stay valid.
"""

import ctypes
import mmap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from milterd.store.files import DATA, inode_of

T = TypeVar("T")

READS_AT_ONCE = 200  # they map 400 MB at the very most


def with_few_pages(store_path: str, reads: Iterable[T]) -> Iterator[T]:
    """For a loop that reads a record in each turn. The map must not move meanwhile: hold a transaction."""
    maps = None
    for count, read in enumerate(reads, 1):
        yield read
        if count % READS_AT_ONCE == 0:
            maps = _maps_of(store_path) if maps is None else maps
            for start, end in maps:
                _give_back(start, end)


def _give_back(start: int, end: int) -> None:
    ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)


def _maps_of(store_path: str) -> list[tuple[int, int]]:
    """Where the data file is mapped, which LMDB does not tell. Without /proc, the pages stay mapped."""
    inode, maps = inode_of(store_path, DATA), []
    with suppress(OSError), open("/proc/self/maps", "rb") as lines:
        for addresses, mode, _offset, _device, number, *_ in map(bytes.split, lines):
            if mode == b"r--s" and int(number) == inode:
                start, end = addresses.split(b"-")
                maps.append((int(start, 16), int(end, 16)))
    return maps
