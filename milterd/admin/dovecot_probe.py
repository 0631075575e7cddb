"""Where the lessons of `doctor`'s probe end: in a note in the store, so that no model or count changes."""

from milterd.store.database import Store
from milterd.store.state import read_meta, write_meta

PROBE_USER = "doctor@milterd.invalid"
NOTE = "hook-probe"


def note_probe(store: Store, message_id: str, is_spam: bool) -> None:
    store.write(lambda transaction: write_meta(transaction, NOTE, (message_id[:100], is_spam)))


def lesson_of_probe(store: Store, message_id: str) -> bool | None:
    """Whether the daemon was last told that it is spam. None if it was told nothing."""
    with store.read() as transaction:
        noted_id, is_spam = read_meta(transaction, NOTE) or ("", False)
    return bool(is_spam) if noted_id == message_id else None
