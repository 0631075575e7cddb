"""Made-up entries, and short ways to write and find them."""

import time
from itertools import count

from milterd.history.database import opened, transaction
from milterd.history.entry import Entry
from milterd.history.search import Query, id_at, search
from milterd.history.writing import add_entries

ANN, BOB = "ann@example.com", "bob@example.net"
_numbers = count(1)


def entry(mailbox=ANN, action="accept", age=60, **fields):
    number, score = next(_numbers), {"pass": None, "accept": -2.0}.get(action, 8.0)
    usual = {
        "recipient": mailbox,
        "queue_id": f"Q{number}",
        "message_id": f"{number}@mail.example.org",
        "sender": "bounces@relay.example.org",
        "author": "sales@supplier.example",
        "score": score,
        "own_score": score,
        "required": score and 5.0,
        "model": score and "site",
    }
    return Entry(id_at(time.time() - age) + number, mailbox, action=action, **usual | fields)


def write(settings, *entries):
    with opened(settings, create=True) as database, transaction(database):
        add_entries(database, sorted(entries), bool(settings.hub))
    return entries


def find(settings, **query):
    with opened(settings) as database:
        return list(search(database, Query(**query)))
