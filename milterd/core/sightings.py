"""What it means to find a message in a mailbox, given its folder, its flags and where it was before."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from milterd.core.evidence import CORRECTIONS, SPAM, TAUGHT, WANTED, Evidence
from milterd.core.filter_tags import own_verdict, tagged_as_spam
from milterd.core.settings import Settings
from milterd.core.text.message import Field

MUTED = -1  # in place of an Evidence: forgotten or rolled back, until a person acts on it again
RECENT_SECONDS = 30 * 86400
# What is known without a deliberate act only ever grows, in this order.
_STRENGTH = {
    int(evidence): rank
    for rank, evidence in enumerate(
        (
            *(Evidence.NONE, Evidence.DELETED, Evidence.READ, Evidence.FILTERED),
            *(Evidence.KEPT, Evidence.ENGAGED, Evidence.SENT),
        )
    )
}


class Place(IntEnum):
    """The numbers are stored."""

    UNKNOWN = 0  # also Trash
    KEPT = 1
    JUNK = 2
    RENAMED = 3  # no place: the entry's `delivery` is the identity that the message has now


class Flag(IntEnum):
    """Whether a filter has called a message spam."""

    NONE = 0
    BELIEVED = 1  # by a header that the sender may have written, or by milterd on trial
    CERTAIN = 2  # by our X-Spam headers, which mail is filed by


class Entry(NamedTuple):
    """What a ledger believes about one message."""

    evidence: int  # an Evidence, or MUTED
    when: float  # orders the lessons: the arrival, or the act that labelled the message
    changed: float  # when the evidence was recorded
    place: int = Place.UNKNOWN  # where it was last seen
    delivery: int = 0  # which copy was seen there
    was_unfiled: bool = False  # it has been seen outside Junk with a spam flag


Entries: TypeAlias = dict[int, Entry]  # by identity


class Sighting(NamedTuple):
    """A message found in a mailbox."""

    content: int  # its identity
    delivery: int  # the same after a move, but not for the same text sent again
    place: Place
    evidence: Evidence  # what its folder and its IMAP flags say; in Junk, always JUNKED
    arrived: float
    placed: float  # no earlier than the time at which it came into its folder
    newly_placed: bool  # False if only its flags or its age have changed
    flag: Flag = Flag.NONE
    known_as: int = 0  # its identity at an earlier scan, if the same file was read then
    may_be_trash: bool = False  # its folder has no known role


def flag_in(fields: Sequence[Field], prefix: str) -> Flag:
    """Once milterd has judged a message, any other filter's header in it may be the sender's."""
    own = own_verdict(fields, prefix)
    if own is not None and prefix.lower() == Settings().header_prefix.lower():
        return Flag.CERTAIN if own else Flag.NONE
    return Flag.BELIEVED if own or tagged_as_spam(fields) else Flag.NONE


def strength_of(evidence: int) -> int:
    return _STRENGTH.get(evidence, len(_STRENGTH))


def one_for_each_message(sightings: Iterable[Sighting]) -> list[Sighting]:
    """Of copies that turn up together, none has moved to the other's place. The one in Junk speaks."""
    ranked = sorted(sightings, key=lambda x: (x.place, x.newly_placed, strength_of(x.evidence), x.arrived))
    return list({seen.content: seen for seen in ranked}.values())


def files_flagged_mail(entries: Entries, sightings: Sequence[Sighting], now: float) -> bool:
    """Whether flagged mail goes to Junk here, so that a person has moved any that is found elsewhere.

    It does if Junk has lately had at least as much of it as the other folders.
    """
    if not (unfiled := {seen.content for seen in sightings if _is_unfiled(seen)}):
        return True
    filed = {seen.content for seen in sightings if seen.flag and seen.place == Place.JUNK}
    for content, entry in entries.items():
        if entry.changed > now - RECENT_SECONDS:
            if entry.was_unfiled:
                unfiled.add(content)
            elif entry.evidence == Evidence.FILTERED:
                filed.add(content)
    return len(filed - unfiled) >= len(unfiled)


def _is_unfiled(seen: Sighting) -> bool:
    return seen.flag == Flag.CERTAIN and seen.place == Place.KEPT


def after_sighting(entry: Entry | None, seen: Sighting, is_filed: bool, now: float) -> Entry:
    """`is_filed` is from `files_flagged_mail`."""
    was_spam = seen.flag or (entry and (entry.place == Place.JUNK or entry.evidence in SPAM))
    if seen.may_be_trash and was_spam and seen.evidence != Evidence.ENGAGED:
        seen = seen._replace(place=Place.UNKNOWN, evidence=Evidence.DELETED)
    evidence = Evidence.FILTERED if seen.place == Place.JUNK and seen.flag else seen.evidence
    if entry is None:
        entry = Entry(int(evidence), seen.arrived, now, int(seen.place), seen.delivery)
    if _is_unfiled(seen):
        entry = entry._replace(was_unfiled=True)
    if seen.place == Place.UNKNOWN:
        is_given_up = entry.evidence in (Evidence.NONE, Evidence.READ)
        return entry._replace(evidence=int(Evidence.DELETED), changed=now) if is_given_up else entry
    move = _move_behind(entry, seen)
    act = move or (_unseen_rescue(entry, seen) if is_filed else None)
    # A move that was reported as it happened is dated, like teaching. A scan finds it only afterwards.
    told_at = entry.when if entry.evidence in CORRECTIONS - TAUGHT else entry.changed
    told_later = entry.evidence not in _STRENGTH and told_at >= seen.placed
    agrees = entry.evidence in CORRECTIONS and (entry.evidence in SPAM) == (act in SPAM)
    if act and not told_later and not agrees:
        when = max(min(seen.placed, now), seen.arrived) if move else seen.arrived
        entry = entry._replace(evidence=int(act), when=when, changed=now)
    elif evidence in _STRENGTH and strength_of(entry.evidence) < strength_of(evidence):
        entry = entry._replace(evidence=int(evidence), changed=now)
    if act or seen.place == Place.JUNK or entry.place != Place.JUNK:
        return entry._replace(place=int(seen.place), delivery=seen.delivery)
    return entry


def _move_behind(entry: Entry, seen: Sighting) -> Evidence | None:
    """The move that a person must have made for the message to be where it is."""
    if not seen.newly_placed:
        return None
    if entry.place != Place.UNKNOWN and entry.delivery == seen.delivery:
        if entry.place == seen.place:
            return None
        return Evidence.JUNKED if seen.place == Place.JUNK else Evidence.RESCUED
    return Evidence.JUNKED if seen.place == Place.JUNK and not seen.flag else None


def _unseen_rescue(entry: Entry, seen: Sighting) -> Evidence | None:
    """Most rescues happen on the day of delivery, before any scan has found the message in Junk."""
    is_kept = seen.flag == Flag.CERTAIN and seen.evidence in WANTED and seen.evidence != Evidence.SENT
    return Evidence.RESCUED if is_kept and entry.place != Place.JUNK and entry.evidence in _STRENGTH else None
