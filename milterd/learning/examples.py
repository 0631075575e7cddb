"""From a message's bytes to what a ledger keeps of it."""

from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from milterd.core.models import method_named
from milterd.core.text.reading import read_message
from milterd.core.types import Terms
from milterd.store.state import STORED_TERM


class Example(NamedTuple):
    content: int
    terms: Terms


def example_of(raw: bytes, method: str) -> Example:
    """The id is a hash of the terms, which delivery, filters' headers and storage formats leave alone."""
    terms = method_named(method).terms(read_message(raw))
    return Example(xxh3_64_intdigest(terms.astype(STORED_TERM, copy=False).tobytes()), terms)
