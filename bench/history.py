"""The history: how a search's time grows with its size, and what it adds to a message's CPU.

Both histories span 30 days, and are written and trimmed by the daemon's own code. The user, sender and
ids that are looked for have as many entries in one as in the other. Each search opens the file anew, as a
command or a page does, and reads a page of results.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from statistics import median

from bench.measuring import server_cpu
from milterd.core.delivery import Client, Delivery, Envelope
from milterd.core.settings import History, Settings
from milterd.history import recorder
from milterd.history.database import opened, path_of, transaction
from milterd.history.entry import Entry
from milterd.history.expiry import DAY, expire_some
from milterd.history.search import Query, id_at, search
from milterd.history.writing import ROWS_A_STATEMENT, add_entries
from milterd.scoring.pipeline import judge
from milterd.scoring.reading import read_deliveries
from milterd.store.database import Store
from tests.servers.milter_client import MilterClient
from tests.servers.milterd import Daemon
from tests.servers.process import open_directory

SOUGHT, PAGE = 20, 50  # so many users and senders, each with a page of entries
SPAN = 29 * DAY


def fill(settings: Settings, rows: int) -> dict[str, list[Query]]:
    chance, start, every = random.Random(rows), time.time() - SPAN, max(rows // (SOUGHT * PAGE), 1)
    sought: list[Entry] = []
    with opened(settings, create=True) as database:
        for first in range(0, rows, size := min(ROWS_A_STATEMENT, rows // 100)):
            batch = []
            for number in range(first, min(first + size, rows)):
                user, domain = (
                    f"user{chance.randrange(20_000)}",
                    f"d{chance.getrandbits(chance.randint(1, 18))}",
                )
                if not number % every:
                    user = domain = f"sought{number // every % SOUGHT}"
                mailbox, author = f"{user}@example.com", f"sender{chance.randrange(9)}@mail.{domain}.example"
                ids = f"{chance.getrandbits(44):011X}", f"{chance.getrandbits(96):x}@mail.{domain}.example"
                entry = Entry(
                    id_at(start + SPAN * number / rows), mailbox, mailbox, *ids, f"b-{author}", author
                )
                batch.append(
                    entry._replace(action="accept", score=1.0, required=5.0, parts=(("words", 1.0),))
                )
                if not number % every:
                    sought.append(entry)
            with transaction(database):
                add_entries(database, batch, for_hub=False)
            expire_some(database, settings.history, batch[-1].time)
    some = chance.sample(sought, SOUGHT)
    return {
        "user": [Query(entry.mailbox) for entry in some],
        "sender": [Query(sender=entry.author.partition("@mail.")[2]) for entry in some],
        "queue id": [Query(id=entry.queue_id) for entry in some],
        "Message-ID": [Query(id=entry.message_id) for entry in some],
    }


def search_seconds(settings: Settings, query: Query) -> tuple[float, float]:
    """With opening the file, and without."""
    started = time.process_time()
    with opened(settings) as database:
        is_open = time.process_time()
        found = len(list(islice(search(database, query), PAGE)))
        ended = time.process_time()
    assert found == (1 if query.id else PAGE), (query, found)
    return ended - started, ended - is_open


def daemon_seconds(mail: Path, rounds: int) -> list[float]:
    """The daemon's CPU for each message, without and with a history. They take the same mail in turns."""
    raws = [path.read_bytes() for path in sorted(mail.rglob("*")) if path.is_file()][:1000]
    with ExitStack() as stack:
        directory, spent = stack.enter_context(open_directory()), [0.0, 0.0]
        daemons = [
            stack.enter_context(
                Daemon(directory, store=directory / f"{days}", config=f"history.days = {days}")
            )
            for days in (0, 30)
        ]
        for turn in range(rounds + 1):
            for index, daemon in enumerate(daemons):
                before = server_cpu(worker := daemon.children()[0])
                with MilterClient(daemon.address["milter"]) as client:
                    for number, raw in enumerate(raws):
                        client.send(raw, [f"user{number}@example.com"], queue_id=f"{number}Q{turn}")
                time.sleep(1.5 * recorder.BATCH_SECONDS)
                spent[index] += (server_cpu(worker) - before) * bool(turn)  # the first warms up
    return [seconds / rounds / len(raws) for seconds in spent]


def recording_seconds(settings: Settings, messages: int, rate: int) -> float:
    """CPU for each message, on its path and in the writer's thread, at `rate` messages a second.

    What the loop that keeps the pace takes by itself is left out.
    """
    chance, lost = random.Random(1), []
    [reading] = read_deliveries([Delivery(b"Subject: Lunch\n\nAt noon?", Envelope("", ("a@b",)))], settings)
    with Store(settings.store) as store:
        [outcome] = judge(store, settings, [reading])
    deliveries = []
    for _ in range(messages):
        author = f"s{chance.randrange(9)}@mail.d{chance.getrandbits(chance.randint(1, 18))}.example"
        envelope = Envelope(
            f"b-{author}", (f"user{chance.randrange(20_000)}@example.com",), chance.randbytes(5).hex()
        )
        deliveries.append((envelope, recorder.Heading(f"{chance.getrandbits(96):x}@example.org", author)))
    writer = recorder.Recorder(settings, lost.append, print)

    def paced(record: Callable[..., object]) -> float:
        started = time.process_time()
        for number, (envelope, heading) in enumerate(deliveries):
            record(envelope, Client("192.0.2.1", "mail.example.org"), heading, outcome)
            if not number % (rate // 20):
                time.sleep(0.05)
        writer.stop()
        return time.process_time() - started

    pacing = paced(lambda *_: None)
    writer = recorder.Recorder(settings, lost.append, print)
    writer.start()
    seconds = paced(writer.add) - pacing
    assert not any(lost)
    return seconds / messages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=10_000, help="rows (default: %(default)s)")
    parser.add_argument("--large", type=int, default=300_000, help="10 million take 4 GB and some minutes")
    parser.add_argument("--messages", type=int, default=10_000, help="to record in each")
    parser.add_argument("--rate", type=int, default=2000, help="messages a second (default: %(default)s)")
    parser.add_argument("--mail", type=Path, metavar="DIR", help="also play these messages to two daemons")
    parser.add_argument("--rounds", type=int, default=5, help="of that mail (default: %(default)s)")
    arguments = parser.parse_args()
    sizes = arguments.small, arguments.large
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        both = [Settings(store=path, history=History(max_megabytes=1 << 20)) for path in (small, large)]
        queries = list(map(fill, both, sizes))
        print(f"| CPU, in microseconds | {sizes[0]:,} rows | {sizes[1]:,} rows | ratio |\n|---|---|---|---|")
        for name in queries[0]:
            turns = list(zip(*(each[name] for each in queries), strict=True)) * 5
            with opened(both[0]), opened(both[1]):  # as the daemon keeps it open
                times = [list(map(search_seconds, both, turn)) for turn in turns]
            for part, label in enumerate((f"a search by {name}", "of that, the query")):
                print_row(label, *(median(turn[size][part] for turn in times) for size in (0, 1)))
        print_row(
            "recording a message", *(recording_seconds(s, arguments.messages, arguments.rate) for s in both)
        )
        size = Path(path_of(both[1])).stat().st_size / (sizes[1] + arguments.messages)
        print(f"\nAn entry takes {size:.0f} bytes.")
    if arguments.mail:
        print("\n| CPU, in microseconds | no history | history | ratio |\n|---|---|---|---|")
        print_row("a message through the milter", *daemon_seconds(arguments.mail, arguments.rounds))


def print_row(name: str, small: float, large: float) -> None:
    print(f"| {name} | {small * 1e6:,.0f} | {large * 1e6:,.0f} | {large / small:.2f} |")


if __name__ == "__main__":
    main()
