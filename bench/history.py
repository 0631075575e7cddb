"""The history: how a search's time grows with its size, and what it adds to a message's CPU.

Both histories span 30 days, and are written and trimmed by the daemon's own code. The user, sender and
ids that are looked for have as many entries in one as in the other. Each search opens the file anew, as a
command or a page does, and reads a page of results.
"""

import argparse
import random
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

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


def search_seconds(settings: Settings, query: Query) -> float:
    started = time.process_time()
    with opened(settings) as database:
        found = len(list(islice(search(database, query), PAGE)))
    assert found == (1 if query.id else PAGE), (query, found)
    return time.process_time() - started


def recording_seconds(settings: Settings, messages: int, rate: int) -> float:
    """CPU for each message, on its path and in the writer's thread, at `rate` messages a second."""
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
    writer, started = recorder.Recorder(settings, lost.append, print), time.process_time()
    writer.start()
    for number, (envelope, heading) in enumerate(deliveries):
        writer.add(envelope, Client("192.0.2.1", "mail.example.org"), heading, outcome)
        if not number % (rate // 20):
            time.sleep(0.05)
    writer.stop()
    assert not any(lost)
    return (time.process_time() - started) / messages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=10_000, help="rows (default: %(default)s)")
    parser.add_argument("--large", type=int, default=500_000, help="10 million take 4 GB and some minutes")
    parser.add_argument("--messages", type=int, default=10_000, help="to record in each")
    parser.add_argument("--rate", type=int, default=2000, help="messages a second (default: %(default)s)")
    arguments = parser.parse_args()
    sizes = arguments.small, arguments.large
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        both = [Settings(store=path, history=History(max_megabytes=1 << 20)) for path in (small, large)]
        queries = list(map(fill, both, sizes))
        print(f"| CPU, in microseconds | {sizes[0]:,} rows | {sizes[1]:,} rows | ratio |\n|---|---|---|---|")
        for name in queries[0]:
            turns = list(zip(*(each[name] for each in queries), strict=True)) * 5
            times = zip(*(list(map(search_seconds, both, turn)) for turn in turns), strict=True)
            print_row(f"a search by {name}", *map(median, times))
        print_row(
            "recording a message", *(recording_seconds(s, arguments.messages, arguments.rate) for s in both)
        )
        size = Path(path_of(both[1])).stat().st_size / (sizes[1] + arguments.messages)
        print(f"\nAn entry takes {size:.0f} bytes.")


def print_row(name: str, small: float, large: float) -> None:
    print(f"| {name} | {small * 1e6:,.0f} | {large * 1e6:,.0f} | {large / small:.1f} |")


if __name__ == "__main__":
    main()
