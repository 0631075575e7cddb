"""Remembers what recurs from one page to the next: names of tags, styles, selectors.

It is used as a dictionary, so a look-up costs a fraction of one in `functools.lru_cache`.
Threads may share it, and at worst work a value out twice.
"""

from collections.abc import Callable, Sized
from typing import TypeVar

Key = TypeVar("Key", bound=Sized)
Value = TypeVar("Value")


class Memo(dict[Key, Value]):
    __slots__ = ("_longest", "_make", "_size")

    def __init__(self, make: Callable[[Key], Value], size: int, longest: int) -> None:
        """Keeps no key longer than `longest`, and starts afresh when it has `size` of them."""
        self._make, self._size, self._longest = make, size, longest

    def __missing__(self, key: Key) -> Value:
        value = self._make(key)
        if len(key) <= self._longest:
            if len(self) >= self._size:
                self.clear()
            self[key] = value
        return value
