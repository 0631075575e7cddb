"""From a message's bytes to what a ledger keeps of it."""

from collections.abc import Iterable
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from milterd.core.arrays import Terms
from milterd.core.models import method_named
from milterd.core.text.message import Message
from milterd.core.text.reading import read_message
from milterd.store.state import STORED_TERM


class Example(NamedTuple):
    content: int
    terms: Terms


def examples_of(raws: Iterable[bytes], method: str) -> list[Example]:
    messages = list(map(read_message, raws))
    return list(map(_example, messages, method_named(method).terms_of_each(messages)))


def _example(message: Message, terms: Terms) -> Example:
    """The id hashes the terms and the Message-ID, which delivery, filters and storage formats leave alone."""
    message_id = message.headers.get("message-id", "").strip().encode(errors="replace")
    return Example(xxh3_64_intdigest(terms.astype(STORED_TERM, copy=False).tobytes() + message_id), terms)


def example_of(raw: bytes, method: str) -> Example:
    message = read_message(raw)
    return _example(message, method_named(method).terms(message))
