"""Plays a million messages through one milter worker, and prints its memory and errors over time.

Fails on any error, or if private memory grows by a tenth once the caches have filled.

example:
  python -m bench.soak CORPUS_DIR
"""

import sys
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from random import Random

from bench import mail, stores
from bench.measuring import (
    BenchError,
    exit_after,
    figure,
    parser_of,
    print_head,
    print_row,
    private_memory,
    require_classifying,
    server_cpu,
)
from tests.servers.milter_client import Content, MilterClient, split_message
from tests.servers.milterd import Daemon, open_files
from tests.servers.process import open_directory

MAILBOXES, LEARNED = 1000, 600
READINGS = 10
MESSAGES_A_CONNECTION = 10
MAX_GROWTH = 1.1
WARM_UP = 20_000  # messages; the caches fill in about half as many


def _play(milter: str, mails: Iterator[tuple[Content, bool]], count: int, chance: Random) -> None:
    """Every queue id is new, and so is a recipient of every other message, which would fill any cache."""
    flagged, truth = [], []
    for start in range(0, count, MESSAGES_A_CONNECTION):
        with MilterClient(milter) as client:
            for content, is_spam in islice(mails, min(MESSAGES_A_CONNECTION, count - start)):
                recipients = [stores.address(chance.randrange(MAILBOXES))]
                recipients += [stores.address(chance.getrandbits(48))] * chance.randrange(2)
                answer = client.send(content, recipients, queue_id=f"{chance.getrandbits(40):X}")
                if answer.header("X-Spam-Status") is None:
                    raise BenchError(f"a message was not scored: {answer}")
                flagged.append(answer.header("X-Spam-Flag") is not None)
                truth.append(is_spam)
    require_classifying("milterd", flagged, truth)


def main() -> None:
    parser = parser_of(__doc__, messages=(1_000_000, "messages"))
    parser.add_argument("corpora", type=Path, metavar="CORPUS_DIR")
    parser.add_argument("--mail", nargs="+", default=list(mail.CORPORA), help="old, modern, or a directory")
    options, chance = parser.parse_args(), Random(0)
    corpora = [mail.load(options.corpora, name, LEARNED) for name in options.mail]
    played = [(split_message(each.raw), each.is_spam) for corpus in corpora for each in corpus.to_time]
    chance.shuffle(played)
    mails, step, memories = cycle(played), -(-options.messages // READINGS), []
    with open_directory() as directory:
        mail.write_files(directory / "learned", (each for corpus in corpora for each in corpus.to_learn))
        stores.personal_store(directory / "store", directory / "learned", MAILBOXES)
        with Daemon(directory) as daemon:
            (worker,), started = daemon.children(), time.monotonic()
            print_head("messages", "seconds", "CPU µs a message", "private MB", "open files", "errors")
            for reading in range(1, READINGS + 1):
                before = server_cpu(worker)
                _play(daemon.address["milter"], mails, step, chance)
                memories.append(private_memory(worker))
                errors, cost = daemon.metric("milterd_errors_total"), (server_cpu(worker) - before) / step
                amounts = map(figure, (time.monotonic() - started, cost * 1e6, memories[-1] / 1e6))
                print_row(f"{reading * step:,}", *amounts, open_files(worker), int(errors))
            if errors or daemon.children() != [worker]:
                raise BenchError(f"the daemon had errors\n{daemon.scrape()}")
    warm = [memory for reading, memory in enumerate(memories, 1) if reading * step >= WARM_UP]
    if len(warm) < 2:
        print(
            f"Growth was not judged: that takes two readings from {WARM_UP:,} messages on.", file=sys.stderr
        )
    elif warm[-1] > MAX_GROWTH * warm[0]:
        raise BenchError("the worker's memory grew")


if __name__ == "__main__":
    exit_after(main)
