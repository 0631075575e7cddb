"""One verdict for one recipient, and what a person later did with that message."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

import msgpack

from milterd.core.evidence import CORRECTIONS, Evidence

TICKS = 1_000_000 << 11  # ids to a second: the low 11 bits tell processes apart
LAST_ID = 2**63 - 1
VERDICTS = ("ham", "spam", "unscored")

Action: TypeAlias = Literal["accept", "flag", "hold", "reject", "pass"]


class Entry(NamedTuple):
    """Stored by position, so a new field goes at the end and has a default."""

    id: int  # grows with time, and is the same on every host
    mailbox: str = ""  # empty if the client named no recipient
    recipient: str = ""  # as in the envelope
    queue_id: str = ""
    message_id: str = ""
    sender: str | None = None  # of the envelope; empty for a bounce
    author: str = ""  # the address in From
    subject: str | None = None  # only if the site has opted in
    client_address: str = ""
    client_name: str = ""
    host: str = ""
    action: Action = "pass"
    reasons: Sequence[str] = ()
    score: float | None = None  # as in the message's headers
    required: float | None = None
    model: str | None = None
    model_version: str = ""
    parts: Sequence[tuple[str, float]] = ()  # they add up to `own_score`
    own_score: float | None = None  # differs from `score` only if several recipients shared one verdict
    shared_by: int = 1

    @property
    def time(self) -> float:
        return self.id / TICKS

    @property
    def verdict(self) -> str:
        return "ham" if self.action == "accept" else "unscored" if self.action == "pass" else "spam"

    @property
    def is_outgoing(self) -> bool:
        return "authenticated" in self.reasons

    @property
    def owner(self) -> str:
        """Whose it is to have erased."""
        return storable((self.sender or "").lower() if self.is_outgoing else self.mailbox)

    @property
    def domain(self) -> str:
        return domain_of(self.mailbox)


class Act(NamedTuple):
    mailbox: str
    message_id: str
    evidence: int  # of the CORRECTIONS
    time: float
    by: str = ""  # who did it for the user

    @property
    def is_spam(self) -> bool:
        return Evidence(self.evidence).is_spam


class Case(NamedTuple):
    entry: Entry
    act: Act | None = None  # the latest

    @property
    def mistake(self) -> Literal["rescued", "missed"] | None:
        if self.act is None or self.entry.action in ("reject", "pass"):
            return None
        if self.act.is_spam == (self.entry.action != "accept"):
            return None
        return "missed" if self.act.is_spam else "rescued"


def is_sound(record: Entry | Act) -> bool:
    """Whether a record from another host can be indexed and shown."""
    if isinstance(record, Act):
        has_types = all(map(isinstance, record, (str, str, int, float, str)))
        return has_types and record.evidence in CORRECTIONS and 0 < record.time < LAST_ID / TICKS
    texts = (
        *(record.mailbox, record.recipient, record.queue_id, record.message_id, record.author, record.host),
        *(record.client_address, record.client_name, record.model_version, *record.reasons),
        *(text for text in (record.sender, record.subject, record.model) if text is not None),
        *(name for name, _ in record.parts),
    )
    scores = [score for score in (record.score, record.required, record.own_score) if score is not None]
    scores += [share for _, share in record.parts]
    return (
        all(isinstance(text, str) for text in texts)
        and all(isinstance(number, int) and 0 < number <= LAST_ID for number in (record.id, record.shared_by))
        and all(isinstance(score, int | float) and abs(score) < 1e12 for score in scores)
        and record.action in get_args(Action)
    )


def domain_of(address: str) -> str:
    return address.rpartition("@")[2] if "@" in address else ""


def storable(text: str) -> str:
    """Bytes that were no UTF-8 on the wire become question marks."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def packer() -> msgpack.Packer:
    return msgpack.Packer(default=float, unicode_errors="replace")  # the default is for numpy's numbers


def unpack_entry(record: bytes) -> Entry:
    return Entry(*msgpack.unpackb(record, use_list=False)[: len(Entry._fields)])


def unpack_act(record: bytes) -> Act:
    return Act(*msgpack.unpackb(record, use_list=False)[: len(Act._fields)])


def unpack_case(entry: bytes, act: bytes | None) -> Case:
    return Case(unpack_entry(entry), unpack_act(act) if act else None)
