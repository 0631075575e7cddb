"""What callers give the Learner, and what they get back."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from milterd.core.evidence import Evidence
from milterd.core.ledger import Ledger
from milterd.core.sightings import Sighting
from milterd.learning.examples import Example
from milterd.store.state import ModelStatus
from milterd.store.versions import Versions


class Observation(NamedTuple):
    """What one scan found in one mailbox."""

    owner: bytes
    sightings: Sequence[Sighting]
    examples: Sequence[Example]  # of the messages that were sighted
    earlier_scan: bytes | None  # the record that the scan started from
    scan: bytes  # the record that the next one starts from


class HubCopy(NamedTuple):
    """All that the hub has of one owner."""

    versions: Versions
    status: ModelStatus
    ledger: Ledger
    terms: Mapping[int, bytes]  # packed, of the messages that this host lacks
    model: bytes | None
    previous: bytes | None
    is_sound: bool  # both models are


class Learned(NamedTuple):
    news: Mapping[int, Evidence] = {}  # by identity: the messages whose evidence is new
    published: bool = False  # a new model
    held: str | None = None  # why a new model was not published
    can_be_forced: bool = False  # it was held back only for being unlike the current one
    relabelled: int = 0  # of the news
    problem: str | None = None  # why nothing was learned
