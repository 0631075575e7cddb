"""The words under which an entry can be found, and the volumes of the index that holds them.

The index is FTS5, which writes sorted runs and merges them later. With an ordinary index on ids or
senders, each new entry would rewrite a random page, at several times the cost.

Taking an entry out makes an FTS5 index larger for a long time. So new entries go into the newest of
a few volumes, and a volume is dropped whole once its last entry has expired. Only erasure takes single
entries out. It must name their words again, so changing the words takes a new format.
"""

from functools import lru_cache

from xxhash import xxh3_64_hexdigest

from milterd.history.database import Database
from milterd.history.entry import Entry, domain_of

MAILBOX, DOMAIN, SENDER, ID = "m", "d", "s", "i"
PARENT_LABELS = (2, 3, 4)  # so that example.com also finds mail.example.com


def volumes(database: Database) -> list[int]:
    """Oldest first. Volume N is the table keywords_N."""
    return [number for (number,) in database.execute("SELECT number FROM volumes ORDER BY number")]


def start_volume(database: Database, first_id: int) -> int:
    insert = "INSERT INTO volumes (first_id, last_id, bytes) VALUES (?, 0, 0)"
    number = database.execute(insert, (first_id,)).lastrowid or 0
    options = "content='', detail=none, columnsize=0, tokenize=ascii"
    database.execute(f"CREATE VIRTUAL TABLE keywords_{number} USING fts5(words, {options})")
    return number


def drop_volume(database: Database, number: int) -> None:
    database.execute("PRAGMA secure_delete = FAST")  # it is large, and holds only hashes
    database.execute(f"DROP TABLE keywords_{number}")
    database.execute("PRAGMA secure_delete = ON")
    database.execute("DELETE FROM volumes WHERE number = ?", (number,))


def word(kind: str, text: str) -> str:
    return kind + xxh3_64_hexdigest(text.lower().encode(errors="replace"))[:14]


def words_of(entry: Entry) -> str:
    sender = _of_sender(entry.sender) if entry.sender and entry.sender != entry.author else ""
    return (
        f"{entry.verdict} {_of_mailbox(entry.mailbox)} {_of_sender(entry.author)} {sender}"
        f" {word(ID, entry.queue_id)} {word(ID, entry.message_id)}"
    )


@lru_cache(4096)
def _of_mailbox(mailbox: str) -> str:
    return f"{word(MAILBOX, mailbox)} {word(DOMAIN, domain_of(mailbox))}"


def _of_sender(address: str) -> str:
    return f"{word(SENDER, address)} {_of_domain(domain_of(address))}"


@lru_cache(4096)
def _of_domain(domain: str) -> str:
    labels = domain.split(".")
    return " ".join(word(SENDER, name) for name in {domain, *(".".join(labels[-n:]) for n in PARENT_LABELS)})
