"""What a method learns from, and what it gives back."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from milterd.core.arrays import Terms
from milterd.core.evidence import Evidence


class Lesson(NamedTuple):
    """One message, as a method learns from it."""

    terms: Terms
    evidence: Evidence = Evidence.NONE
    weight: float = 1.0  # below 1 for a user's label in the site model, to cap their influence
    when: float = 0.0  # its arrival, or the act that labelled it
    sender: bytes = b""  # hashes of who sent it and to whom, for the table of correspondents


class Model(NamedTuple):
    """What a method learned: a few scalars, and flat arrays that are served from the memory map."""

    method: str
    values: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]]
    rests_on_starter: bool = False  # too few labels stand behind it to reject mail
    senders: bytes | memoryview = b""  # the table of a mailbox's correspondents, which no method reads
    version: str = ""  # a hash of its record, once it has been stored


class Opinion(NamedTuple):
    log_odds: float  # of spam, calibrated
    spam_pool: float
    ham_pool: float
    parts: Sequence[tuple[str, float]] = ()  # named shares of `log_odds`, which add up to it
    # For each corrected message that it nearly copies, nearest first: whether that is spam, and its sender.
    corrections: Sequence[tuple[bool, bytes]] = ()


class TermWeight(NamedTuple):
    """One term's part in an opinion."""

    term: str
    weight: float  # above 0 speaks for spam
    personal: bool
