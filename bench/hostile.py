"""Plays hostile mail through the milter, each message to a new daemon, and prints what it cost in Markdown.

Fails if one goes unscored, takes over a second after its last byte, or needs over 400 MiB.

examples:
  python -m bench.hostile
  python -m bench.hostile --only HTML deep
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.measuring import BenchError, exit_after, figure, parser_of, print_head, print_row, server_cpu
from bench.stores import address
from tests import hostile_mail
from tests.hostile_mail import HOSTILE, MB, PAYLOAD, encoded, mixed, page, plain
from tests.servers.milter_client import Content, MilterClient, split_message
from tests.servers.milterd import Daemon, peak_memory
from tests.servers.process import open_directory

MAX_SECONDS, MAX_MEMORY = 1, 400 * MB
HEADER_SIZE_LIMIT = 102_400  # Postfix drops the rest of a header


class Case(NamedTuple):
    message: Callable[[int], bytes]
    size: int = 1
    recipients: int = 1


# Each is also played at a tenth of its size, to show how the cost grows.
GROWING = {
    "bytes of text": Case(lambda n: plain(hostile_mail.salad(n)), 10**8),
    "bytes of attachment": Case(hostile_mail.after_attachment, 10**8),
    "bytes in one word": Case(lambda n: plain(b"a" * n), 10**8),
    "levels of MIME": Case(hostile_mail.nested, 100_000),
    "levels of HTML": Case(lambda n: page(b"<div>" * n + PAYLOAD), 10**6),
    "encoded parts": Case(lambda n: mixed(*[encoded(PAYLOAD)] * n), 10**6),
    "equal headers": Case(lambda n: b"To: ann@example.com\n" * n + plain(PAYLOAD), 10**6),
}


def cases() -> dict[str, Case]:
    found = {name: Case(partial(lambda make, _: make(), make)) for name, make in HOSTILE.items()}
    for recipients in (10_000, 100_000):
        found[f"{recipients:,} recipients"] = Case(lambda _: plain(PAYLOAD), recipients=recipients)
    for unit, case in GROWING.items():
        found |= {f"{size:,} {unit}": case._replace(size=size) for size in (case.size // 10, case.size)}
    return found


def play(directory: Path, name: str, raw: bytes, recipients: Sequence[str]) -> bool:
    """Prints its row, and returns whether it kept within the limits."""
    headers, body = split_message(raw)
    content = Content([(field, value[:HEADER_SIZE_LIMIT]) for field, value in headers], body)
    with Daemon(directory) as daemon, MilterClient(daemon.address["milter"]) as client:
        (worker,) = daemon.children()
        before = server_cpu(worker)
        client.begin(content, recipients)
        client.flush()
        started = time.perf_counter()
        scored = client.finish().header("X-Spam-Status") is not None
        seconds, cpu, memory = time.perf_counter() - started, server_cpu(worker) - before, peak_memory(worker)
    is_fine = scored and seconds <= MAX_SECONDS and memory <= MAX_MEMORY
    amounts = map(figure, (len(raw) / MB, 1000 * seconds, 1000 * cpu, memory / MB))
    print_row(name, *amounts, "yes" if is_fine else "**no**" if scored else "**not scored**")
    return is_fine


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="of the messages' names")
    words = parser.parse_args().only
    chosen = {name: case for name, case in cases().items() if any(word in name for word in words)}
    if not chosen:
        raise BenchError(f"no message's name has any of {words}")
    print_head("message", "MiB", "ms after the last byte", "CPU ms in all", "peak MiB", "within the limits")
    with open_directory() as directory:
        failed = [
            name
            for name, case in chosen.items()
            if not play(directory, name, case.message(case.size), list(map(address, range(case.recipients))))
        ]
    if failed:
        raise BenchError(f"outside the limits: {'; '.join(failed)}")


if __name__ == "__main__":
    exit_after(main)
