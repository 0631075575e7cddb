"""Parses an alias table in the text format of Postfix's virtual(5)."""

from collections.abc import Iterator

from milterd.core.errors import MilterdError


def parse_aliases(text: str, path: str) -> dict[str, str]:
    """From lower-case key to its one target. Of two equal keys the first counts, as in postmap(1).

    An alias with several targets is nobody's mailbox, so it maps to itself: that also keeps its
    domain's catch-all from claiming it.
    """
    aliases: dict[str, str] = {}
    for number, line in _logical_lines(text.lower(), path):
        key, *targets = line.replace(",", " ").split() or [""]
        if not targets:
            raise MilterdError(f"{path}, line {number}: expected an address, a space and its target")
        if key.endswith(":") or key.startswith("/"):
            raise MilterdError(f"{path}, line {number}: not the format of virtual(5), 'ADDRESS TARGET'")
        aliases.setdefault(key, targets[0] if len(set(targets)) == 1 else key)
    return aliases


def _logical_lines(text: str, path: str) -> Iterator[tuple[int, str]]:
    """A line that starts with white space continues the one before, even across comments."""
    start, parts = 0, list[str]()
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not line[0].isspace():
            if parts:
                yield start, " ".join(parts)
            start, parts = number, []
        elif not parts:
            raise MilterdError(f"{path}, line {number}: starts with white space, but continues no line")
        parts.append(line)
    if parts:
        yield start, " ".join(parts)
