"""From a message's bytes to what a ledger keeps of it."""

from collections.abc import Iterable
from typing import NamedTuple

from milterd.core.arrays import Terms
from milterd.core.delivery import Delivery
from milterd.core.identity import identity_of
from milterd.core.settings import Settings
from milterd.history.identifiers import message_id_of
from milterd.scoring.reading import Reading, read_deliveries


class Example(NamedTuple):
    content: int  # its identity
    terms: Terms
    sender: bytes = b""  # see Lesson
    # These two are never stored with the lesson.
    message_id: str = ""  # as it is written
    history_id: str = ""


def read_stored(raws: Iterable[bytes], settings: Settings) -> list[Reading]:
    """Reads mail that has been delivered, and so tells its origin only by its headers."""
    return read_deliveries([Delivery(raw) for raw in raws], settings)


def example_from(reading: Reading, for_site: bool = False) -> Example:
    """Only a mailbox learns who sent a message, and only its corrections go to the history."""
    message = reading.message
    return Example(
        identity_of(reading.delivery.content),
        reading.terms,
        b"" if for_site else reading.sender_record,
        message.headers.get("message-id", "").strip(),
        "" if for_site else message_id_of(message.fields),
    )


def examples_of(raws: Iterable[bytes], settings: Settings, for_site: bool = False) -> list[Example]:
    return [example_from(reading, for_site) for reading in read_stored(raws, settings)]
