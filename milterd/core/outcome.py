"""What comes of a delivery."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple, TypeAlias

ModelName: TypeAlias = Literal["starter", "site", "personal"]
# Why a message passed unscored. The first two are policy, and the others are faults.
PassReason: TypeAlias = Literal["authenticated", "opted_out", "error", "store", "too_large"]
SenderReason: TypeAlias = Literal[
    "allowed",
    "blocked",
    "correction",
    "correspondent",
    "reply",
    "forged-sender",
    "look-alike",
    "borrowed-name",
    "upstream",
]
Reason: TypeAlias = PassReason | SenderReason


class Verdict(NamedTuple):
    score: float  # on SpamAssassin's scale
    required: float
    probability: float
    is_spam: bool
    reject: bool
    model: ModelName
    spam_pool: float
    ham_pool: float
    parts: Sequence[tuple[str, float]] = ()  # named shares of `score`, which add up to it
    subject_tag: str = ""  # to put before the Subject
    hold: bool = False  # in the MTA's queue, unless it is rejected


class Outcome(NamedTuple):
    verdict: Verdict | None  # None lets the message pass unscored, and the one reason says why
    reasons: tuple[Reason, ...] = ()
    model_version: str = ""
    # Of several recipients, each one's own, in the envelope's order. The fields above reveal none of them.
    each: "Mapping[str, Outcome]" = MappingProxyType({})

    def of(self, recipient: str) -> "Outcome":
        """Also for an only recipient, and for a message that passed before any was looked at."""
        return self.each.get(recipient, self)
