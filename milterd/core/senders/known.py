"""Looks things up in a mailbox's table of senders.

    salt (8 bytes) | sorted entries (4 bytes each), little-endian

An entry says that a key has a role. The salt comes from the mailbox's own mail, so an outsider cannot
search for an address that gives a correspondent's entry. By chance, one lookup in a million matches.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from enum import IntEnum

MAX_BYTES = 16 * 1024
SALT_BYTES = 8
MAX_ENTRIES = (MAX_BYTES - SALT_BYTES) // 4

_SPREAD = 0x9E3779B97F4A7C15
_IS_BIG_ENDIAN = array("H", [1]).tobytes() == b"\0\1"


class Role(IntEnum):
    """The numbers are stored, so they never change."""

    CORRESPONDENT = 1  # an address
    WANTED = 2  # an identity whose mail the user wants
    WAY = 3  # by which such mail has come
    DISOWNED = 4  # a correspondent's identity, whose latest mail the user junked
    JUNKED = 5  # any other identity, of which the user has only junked mail
    JUNKED_BULK = 6  # an identity or a brand
    SENT_ID = 7  # a Message-ID that only the message's recipients know
    CARRIER = 8
    SEEN = 9  # an address, a domain, an identity or a brand in mail that the user has read
    NAME = 10
    SHAPE = 11
    HAS_JUNKED = 12  # the domain of any of the junked identities
    ALWAYS_PASSES = 13  # an address
    REPLIES_HOME = 14  # an address whose mail never asks for answers at another domain


class Known:
    """Made from a view of the store, it dies with the transaction."""

    def __init__(self, table: bytes | memoryview) -> None:
        self._salt = int.from_bytes(table[:SALT_BYTES], "little")
        self._entries: Sequence[int] = memoryview(table)[SALT_BYTES:].cast("I")
        if _IS_BIG_ENDIAN:
            self._entries = _swapped_if_needed(self._entries)

    def has(self, role: Role, key: int) -> bool:
        if not (entries := self._entries):
            return False
        entry = (key + role * _SPREAD) * self._salt >> 32 & 0xFFFFFFFF
        return entries[bisect_left(entries, entry, 0, len(entries) - 1)] == entry

    def has_any(self, role: Role, keys: Iterable[int]) -> bool:
        entries, offset, salt, last = self._entries, role * _SPREAD, self._salt, len(self._entries) - 1
        for key in keys if entries else ():
            entry = (key + offset) * salt >> 32 & 0xFFFFFFFF
            if entries[bisect_left(entries, entry, 0, last)] == entry:
                return True
        return False


NOBODY = Known(b"")


def packed(facts: Iterable[tuple[Role, int]], salt: int) -> bytes:
    salt |= 1
    entries = sorted({(key + role * _SPREAD) * salt >> 32 & 0xFFFFFFFF for role, key in facts})
    return salt.to_bytes(SALT_BYTES, "little") + _swapped_if_needed(entries).tobytes() if entries else b""


def _swapped_if_needed(entries: Sequence[int]) -> "array[int]":
    numbers = array("I", entries)
    if _IS_BIG_ENDIAN:
        numbers.byteswap()
    return numbers
