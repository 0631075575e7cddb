"""Reads an alias table in the text format of Postfix's virtual(5), from a file or from a command.

Whatever postmap(1) only warns of, this only warns of too.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from milterd.core.errors import MilterdError
from milterd.core.settings import Addresses

COMMAND_SECONDS = 30
WORD = re.compile(r'(?:"[^"]*"|[^\s,])+')

Warn = Callable[[str], object]


def read_aliases(addresses: Addresses, warn: Warn, on_failure: Warn | None = None) -> dict[str, str]:
    """The file's entries come before the command's.

    A command that fails goes to `on_failure`, or else raises MilterdError. A file that does not open
    raises OSError.
    """
    aliases: dict[str, str] = {}
    if addresses.alias_command:
        try:
            aliases = parse_aliases(_output_of(addresses.alias_command), "alias_command's output", warn)
        except MilterdError as error:
            if on_failure is None:
                raise
            on_failure(f"{error}; going on without its aliases")
    if path := addresses.alias_file:
        with open(path, "rb") as file:
            aliases |= parse_aliases(file.read(), path, warn)
    return aliases


def parse_aliases(table: bytes, source: str, warn: Warn) -> dict[str, str]:
    """From lower-case key to its targets, with commas between them. Of two equal keys the first counts."""
    aliases: dict[str, str] = {}
    skipped = []
    for number, line in _logical_lines(table.decode("utf-8-sig", "replace").lower()):
        key, *targets = [word.replace('"', "") for word in WORD.findall(line)] or [""]
        is_odd = line[0].isspace() or key.endswith(":") or key.startswith("/") or "\0" in line  # as in UTF-16
        if targets and not is_odd:
            aliases.setdefault(key, ",".join(dict.fromkeys(targets)))
        else:
            skipped.append(number)
    if skipped:
        more = f", and {len(skipped) - 1} more" if skipped[1:] else ""
        warn(f"{source}: skipped line {skipped[0]}{more}: not 'ADDRESS TARGET', as in virtual(5)")
    return aliases


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """A line that starts with white space continues the one before, even across comments."""
    start, parts = 0, list[str]()
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if parts and not line[0].isspace():
            yield start, " ".join(parts)
            parts = []
        start = start if parts else number
        parts.append(line)
    if parts:
        yield start, " ".join(parts)


def _output_of(command: Sequence[str]) -> bytes:
    """No message repeats the arguments, which may hold a password."""
    import subprocess

    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=COMMAND_SECONDS)
    except OSError as error:
        cause = error.strerror
    except subprocess.TimeoutExpired:
        cause = f"no end after {COMMAND_SECONDS} s"
    else:
        if done.returncode == 0:
            return done.stdout
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        cause = f"status {done.returncode} {last_words}".strip()
    raise MilterdError(f"addresses.alias_command: {command[0]} failed: {cause}")
