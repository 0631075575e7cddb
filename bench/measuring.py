"""Measures processes on Linux, and prints what was measured as a Markdown table."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple, TypeVar

import pytest

MIN_CAUGHT, MIN_LIFT = 0.15, 2  # a working filter flags this share of spam, and so many times that of ham

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


class BenchError(Exception):
    """The figures would mean nothing."""


class Run(NamedTuple):
    cpu: float
    wall: float
    output: str


def server_cpu(pid: int) -> float:
    """Seconds, user and system, of a process and all its descendants, ended ones included."""
    reaped = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]))
    own = time.clock_gettime(~pid << 3 | 2)  # the id that clock_getcpuclockid(3) gives
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return own + reaped / os.sysconf("SC_CLK_TCK") + sum(map(server_cpu, map(int, children)))


def private_memory(pid: int) -> int:
    """Resident bytes that no file backs, and the page tables."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"(?:RssAnon|VmPTE):\s*(\d+)", status)))


def descendants_memory(pid: int) -> Counter[str]:
    """Bytes of all its descendants: Pss, in which shared pages count once, its kinds, and VmPTE."""
    total: Counter[str] = Counter()
    with suppress(OSError):  # a process may end meanwhile
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in map(int, (task / "children").read_text().split()):
                text = "".join(Path(f"/proc/{child}/{x}").read_text() for x in ("smaps_rollup", "status"))
                sizes = re.findall(r"^(Pss\w*|VmPTE):\s*(\d+)", text, re.M)
                total.update({kind: 1024 * int(kib) for kind, kib in sizes})
                total += descendants_memory(child)
    return total


def run(*command: object, fine: Sequence[int] = (0,), **options: Any) -> Run:
    """Times a whole process with its children. Its output goes to a file, so no reader slows it."""
    with tempfile.TemporaryFile("w+", errors="replace") as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, **options)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode not in fine:
            raise BenchError(f"{command[:4]} ended with {process.returncode}: {errors.read()[-1000:]!r}")
        return Run(usage.ru_utime + usage.ru_stime, wall, output.read())


def require_classifying(who: str, flagged: Sequence[bool], is_spam: Sequence[bool]) -> None:
    """A filter that fails, or has learned nothing, is fast for no good reason."""
    if len(flagged) != len(is_spam):
        raise BenchError(f"{who} gave {len(flagged)} verdicts for {len(is_spam)} messages")
    ham, spam = ([f for f, truth in zip(flagged, is_spam, strict=True) if truth == kind] for kind in (0, 1))
    if not (ham and spam) or fmean(spam) < max(MIN_CAUGHT, MIN_LIFT * fmean(ham)):
        raise BenchError(
            f"{who} is not classifying: it flagged {sum(spam)} of {len(spam)} spam"
            f" and {sum(ham)} of {len(ham)} ham"
        )


def interleaved(rounds: int, trials: Mapping[K, Callable[[], T]]) -> dict[K, list[T]]:
    """Each trial once a round, every other round in reverse, so that drift favours none."""
    results: dict[K, list[T]] = {name: [] for name in trials}
    for number in range(rounds):
        for name in list(trials)[:: -1 if number % 2 else 1]:
            results[name].append(trials[name]())
    return results


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def spread(values: Sequence[float]) -> str:
    """The median, then the least and the most."""
    middle = figure(median(values))
    return f"{middle} ({figure(min(values))} to {figure(max(values))})" if len(values) > 1 else middle


class Target(NamedTuple):
    least: float | None = None
    most: float | None = None

    def cells(self, value: float) -> tuple[str, str]:
        if self.least is not None:
            return f"at least {self.least:g}", "yes" if value >= self.least else "**no**"
        if self.most is not None:
            return f"at most {self.most:g}", "yes" if value <= self.most else "**no**"
        return "", ""


NO_TARGET = Target()


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_ratio_head() -> None:
    print_head("A / B", "mail", "unit", "A", "B", "A / B: median (range)", "target", "met")


def print_ratio(
    what: str, mail: str, unit: str, a: Sequence[float], b: Sequence[float], target: Target = NO_TARGET
) -> None:
    """The ratio is taken within each round."""
    ratios = [x / y for x, y in zip(a, b, strict=True)]
    print_row(
        what, mail, unit, figure(median(a)), figure(median(b)), spread(ratios), *target.cells(median(ratios))
    )


def print_amount(
    what: str, mail: str, unit: str, values: Sequence[float], target: Target = NO_TARGET
) -> None:
    print_row(what, mail, unit, spread(values), "", "", *target.cells(median(values)))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parser_of(help_text: str | None, **sizes: tuple[int, str]) -> argparse.ArgumentParser:
    """With an option for each of `sizes`, given as its default and its meaning."""
    parser = argparse.ArgumentParser(
        description=help_text, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, (default, meaning) in sizes.items():
        option, explained = "--" + name.replace("_", "-"), f"{meaning} (default: {default:,})"
        parser.add_argument(option, type=positive, default=default, metavar="N", help=explained)
    return parser


def exit_after(benchmark: Callable[[], None]) -> None:
    """tests/servers/ reports a missing or failed server as a test would."""
    try:
        benchmark()
    except (BenchError, AssertionError, OSError, pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(f"bench: {error or repr(error)}")
