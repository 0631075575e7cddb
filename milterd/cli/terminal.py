"""What the commands that read mail show while they work."""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def printable(text: str) -> str:
    """File names and words from mail must not steer the terminal or start a line."""
    return text if text.isprintable() else repr(text)[1:-1]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_text(size: int) -> str:
    return f"{size / 1024:,.1f} KiB" if size < 1 << 20 else f"{size / (1 << 20):,.1f} MiB"


def warn(problem: object) -> None:
    print(f"milterd: {printable(str(problem))}", file=sys.stderr)


class Problems:
    """Faults that do not stop the command, but make it exit with 1."""

    count = 0

    def report(self, problem: object) -> None:
        self.count += 1
        warn(problem)

    @property
    def exit_status(self) -> int:
        return min(self.count, 1)


def with_progress(items: Iterable[T], unit: str, total: int | None = None) -> Iterator[T]:
    """Draws a bar on a terminal. Not for a single item, which takes less time than importing tqdm."""
    rest = iter(items)
    yield from islice(rest, 1)
    for second in rest:
        yield second
        if sys.stderr.isatty():
            from tqdm import tqdm

            yield from tqdm(rest, total=total, initial=2, unit=f" {unit}", delay=0.5, leave=False)
        else:
            yield from rest
