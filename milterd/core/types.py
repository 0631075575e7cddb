"""The values that pass between the layers. Imports nothing of ours."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Terms: TypeAlias = NDArray[np.uint32]
Floats: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
ModelName: TypeAlias = Literal["starter", "site", "personal"]


class Message(NamedTuple):
    """What a mail client would show, decoded and bounded in size."""

    subject: str = ""
    body: str = ""
    headers: Mapping[str, str] = {}  # by lower-case name; only those that can become terms
    links: Sequence[str] = ()  # host names
    traits: Sequence[str] = ()  # attachment types, and tricks such as hidden text


class Evidence(IntEnum):
    """Why a message is believed to be ham or spam. The numbers are stored, so they never change."""

    NONE = 0
    FILTERED = 1  # in Junk with a spam flag: a filter's guess, not a label
    KEPT = 2  # read and long kept
    ENGAGED = 3  # answered or starred
    SENT = 4
    RESCUED = 5  # moved out of Junk
    JUNKED = 6  # moved into Junk by a person
    TAUGHT_HAM = 7  # given to `train`
    TAUGHT_SPAM = 8

    @property
    def is_label(self) -> bool:
        """Whether a person's act stands behind it."""
        return self >= Evidence.KEPT

    @property
    def is_spam(self) -> bool:
        return self in (Evidence.JUNKED, Evidence.TAUGHT_SPAM)


class Lesson(NamedTuple):
    """One message, as a method learns from it."""

    terms: Terms
    evidence: Evidence = Evidence.NONE
    weight: float = 1.0  # below 1 for a user's label in the site model, to cap their influence


class Model(NamedTuple):
    """What a method learned: a few scalars, and flat arrays that are served from the memory map."""

    method: str
    values: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]]
    rests_on_starter: bool = False  # too few labels stand behind it to reject mail


class Opinion(NamedTuple):
    log_odds: float  # of spam, calibrated
    spam_pool: float
    ham_pool: float


class Reason(NamedTuple):
    """One term's part in an opinion."""

    term: str
    weight: float  # above 0 speaks for spam
    personal: bool


class Verdict(NamedTuple):
    score: float  # on SpamAssassin's scale
    required: float
    probability: float
    is_spam: bool
    reject: bool
    model: ModelName
    spam_pool: float
    ham_pool: float
