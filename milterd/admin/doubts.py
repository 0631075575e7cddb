"""Messages that may lie in the wrong folder."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from milterd.admin.explanation import MAX_WORD
from milterd.admin.wording import shown_score, tame
from milterd.core.delivery import Delivery, Envelope
from milterd.core.headers import shown_scores
from milterd.core.settings import Settings
from milterd.history.database import opened
from milterd.history.entry import Case
from milterd.history.identifiers import message_id_of
from milterd.history.search import Query, search
from milterd.mailboxes.lookup import Filed
from milterd.mailboxes.roles import Role
from milterd.scoring.pipeline import explain, judge
from milterd.scoring.reading import Reading, read_deliveries
from milterd.store.database import Store

MARGIN = 3  # points: a message this close to the threshold is in doubt, even on its own side
LISTED, SHOWN_WORDS = 20, 4
REMEMBERED = 2000  # of the mailbox's latest verdicts


class Doubt(NamedTuple):
    time: float
    author: str
    subject: str | None
    message_id: str
    score: float
    words: tuple[str, ...] = ()


class Doubts(NamedTuple):
    """The most doubtful first."""

    in_junk: list[Doubt]
    kept: list[Doubt]
    read: int | None = None  # messages, if the mailbox itself was read


def doubts_in_mailbox(store: Store, settings: Settings, mailbox: str, mail: Iterable[Filed]) -> Doubts:
    """By today's score, or by the score on arrival if that is the more doubtful.

    The models learn from where mail lies, so by today's score alone most of it would seem rightly filed.
    """
    with opened(settings) as database:
        cases = islice(search(database, Query(mailbox)), REMEMBERED)
        on_arrival = {e.message_id: shown_score(e) for e, act in cases if e.score is not None and not act}
    worst: dict[bool, list[tuple[float, float, float, Reading]]] = {True: [], False: []}
    read = 0
    for filed in mail:
        read += 1
        [reading] = read_deliveries([Delivery(filed.raw, Envelope(recipients=(mailbox,)))], settings)
        if verdict := judge(store, settings, [reading])[0].verdict:
            in_junk, today = filed.role == Role.JUNK, shown_scores(verdict)[0]
            scores = today, on_arrival.get(message_id_of(reading.message.fields), today)
            score = min(scores) if in_junk else max(scores)
            misfit = (verdict.required - score) * (1 if in_junk else -1)
            if misfit > -MARGIN:
                found = (misfit, filed.arrived, score, reading)
                worst[in_junk] = sorted([*worst[in_junk], found], key=lambda each: -each[0])[:LISTED]

    def doubt(arrived: float, score: float, reading: Reading) -> Doubt:
        message, weights = reading.message, explain(store, settings, reading, mailbox)[:SHOWN_WORDS]
        words = tuple(f"{tame(each.term, MAX_WORD)} {each.weight:+.1f}" for each in weights)
        author, subject = reading.sender.address, message.written_subject
        return Doubt(arrived, author, subject, message_id_of(message.fields), score, words)

    junk, kept = ([doubt(*each[1:]) for each in worst[side]] for side in (True, False))
    return Doubts(junk, kept, read)


def doubts_in_history(cases: Iterable[Case]) -> Doubts:
    """Close calls that nobody has corrected, and other flagged mail of senders who have been rescued."""
    cases = list(cases)
    rescued = {case.entry.author for case in cases if case.mistake == "rescued"} - {""}
    found: dict[str, list[tuple[float, Doubt]]] = {"flag": [], "accept": []}
    for entry, act in cases:
        if entry.action in found and not act:
            score, required = shown_score(entry), entry.required or 0.0
            margin = 0 if entry.action == "flag" and entry.author in rescued else abs(score - required)
            if margin < MARGIN:
                doubt = Doubt(entry.time, entry.author, entry.subject, entry.message_id, score)
                found[entry.action].append((margin, doubt))
    junk, kept = (
        [d for _, d in sorted(pairs, key=lambda pair: pair[0])[:LISTED]] for pairs in found.values()
    )
    return Doubts(junk, kept)
