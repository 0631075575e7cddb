"""What is believed about each remembered message, and the rules that change it.

A model is fitted from a ledger's lessons alone. The ledger is bounded, takes each message once,
and keeps enough of its past to undo the changes behind the current model.
"""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from milterd.core.evidence import CORRECTIONS, WANTED, Evidence
from milterd.core.sightings import (
    MUTED,
    Entries,
    Entry,
    Place,
    Sighting,
    after_sighting,
    files_flagged_mail,
    one_for_each_message,
    strength_of,
)

Undo: TypeAlias = dict[int, Entry | None]  # what the entries were before some changes


class Group(IntEnum):
    """The kinds of entry that share a ledger's room."""

    UNLABELLED = 0
    WANTED = 1  # ham by what people do anyway
    FILTERED = 2
    CALLED_HAM = 3  # by a deliberate act
    CALLED_SPAM = 4
    MUTED = 5


GROUP_OF: Mapping[int, Group] = {
    MUTED: Group.MUTED,
    Evidence.FILTERED: Group.FILTERED,
    **dict.fromkeys((Evidence.NONE, Evidence.DELETED), Group.UNLABELLED),
    **dict.fromkeys(WANTED, Group.WANTED),
    **dict.fromkeys((Evidence.RESCUED, Evidence.TAUGHT_HAM), Group.CALLED_HAM),
    **dict.fromkeys((Evidence.JUNKED, Evidence.TAUGHT_SPAM), Group.CALLED_SPAM),
}
LABELLED = (Group.WANTED, Group.FILTERED, Group.CALLED_HAM, Group.CALLED_SPAM)


def shared_room(sizes: Mapping[Group, int], limit: int) -> dict[Group, int]:
    """How many entries each group of a mailbox keeps.

    Labels come first, but leave a quarter for unlabelled mail, without which nothing new is learned.
    Among labels the largest group gives way, so no flood of one kind pushes out another.
    """
    left = limit - min(sizes.get(Group.UNLABELLED, 0), limit // 4)
    labelled = sorted(LABELLED, key=lambda g: sizes.get(g, 0))
    room: dict[Group, int] = {}
    for done, group in enumerate(labelled):
        room[group] = min(sizes.get(group, 0), left // (len(labelled) - done))
        left -= room[group]
    return {**room, Group.UNLABELLED: limit - sum(room.values()), Group.MUTED: limit}


class Bound(NamedTuple):
    messages: int
    of_each_class: bool = False  # the site's; a mailbox's groups share their room

    def room(self, sizes: Mapping[Group, int]) -> dict[Group, int]:
        if self.of_each_class:
            return dict.fromkeys(Group, self.messages)
        return shared_room(sizes, self.messages)


class Ledger:
    def __init__(self, entries: Entries, unfitted: Undo, fitted: Undo) -> None:
        self.entries = entries
        self.unfitted = unfitted  # undoes what the current model has not seen
        self.fitted = fitted  # undoes what it has seen and the previous model has not

    def lessons(self) -> list[tuple[int, Entry]]:
        """Oldest first."""
        learned = [item for item in self.entries.items() if item[1].evidence != MUTED]
        return sorted(learned, key=lambda item: item[1].when)

    def needed_terms(self) -> set[int]:
        """The messages that are lessons now, or would be after a rollback."""
        states: Iterable[Mapping[int, Entry | None]] = (self.entries, self.unfitted, self.fitted)
        return {key for state in states for key, entry in state.items() if entry and entry.evidence != MUTED}

    def teach(
        self, labels: Sequence[tuple[int, Evidence]], now: float, bound: Bound
    ) -> list[tuple[int, Evidence, Evidence]]:
        """Takes them oldest first. Returns the identity, old evidence and label of each that is news."""
        evidence = {key: entry.evidence for key, entry in self.entries.items()} | dict(labels)
        room = bound.room(Counter(GROUP_OF[each] for each in evidence.values()))
        fitting = []
        for key, label in reversed(dict(labels).items()):  # or a rerun would swap the surplus in
            room[GROUP_OF[label]] -= 1
            if room[GROUP_OF[label]] >= 0:
                fitting.append((key, label))
        before = []
        for key, label in reversed(fitting):
            entry = self.entries.get(key)
            if entry is None or entry.evidence != label:
                before.append((key, Evidence(max(entry.evidence, 0) if entry else 0), label))
                self.entries.pop(key, None)  # entries of one time keep the order in which they were added
                self._record(key, entry, Entry(int(label), now, now, *(entry[3:] if entry else ())))
        return before

    def observe(self, sightings: Iterable[Sighting], now: float) -> dict[int, Evidence]:
        """Returns the new evidence of each message whose evidence has changed."""
        news, sightings = {}, one_for_each_message(sightings)
        is_filed = files_flagged_mail(self.entries, sightings, now)
        for seen in sightings:
            entry = self.entries.get(seen.content)
            after = after_sighting(entry, seen, is_filed, now)
            self._record(seen.content, entry, after)
            if entry is None or entry.evidence != after.evidence:
                news[seen.content] = Evidence(after.evidence)
        return news

    def rename(self, identities: Mapping[int, int], is_shared: bool) -> None:
        """From old ones to new ones. Where the ledger has both, the entry with more authority stays.

        If other hosts have copies, the old one stays muted, so that a merge does not bring it back.
        """
        for old, new in identities.items():
            entry = self.entries.get(old)
            if entry and not (entry.evidence == MUTED and new in self.entries):
                self.entries[new] = max(self.entries.get(new, entry), entry, key=lambda x: _authority(x, ()))
                del self.entries[old]
                if is_shared:
                    self.entries[old] = _forwarding(entry, new)
            for undo in (self.unfitted, self.fitted):
                if old in undo:
                    undo.setdefault(new, undo.pop(old))

    def forget(self, keys: Iterable[int], now: float) -> list[int]:
        """Mutes them, beyond the reach of a rollback. Returns the evidence of those that were lessons."""
        keys = set(keys)
        known = self.fitted | self.unfitted | self.entries
        lessons = [entry.evidence for key in keys & self.needed_terms() if (entry := known[key])]
        for key in keys:
            self._mute(key, now)
        if lessons:
            self.unfitted, self.fitted = {}, {}
        return lessons

    def roll_back(self, now: float) -> int:
        """Returns to the lessons of the previous model, and says how many entries that changed.

        Each message keeps its place, so the move that is undone is not found a second time.
        """
        undo = self.unfitted | self.fitted
        for key, before in undo.items():
            if before is None:
                self._mute(key, now)
            else:
                place = self.entries.get(key, before)[3:]
                self.entries[key] = Entry(before.evidence, before.when, now, *place)
        self.unfitted, self.fitted = {}, {}
        return len(undo)

    def absorb(self, others: Entries, rollbacks: Container[float]) -> bool:
        """Takes from another host's ledger each entry that overrules ours. `rollbacks` are their times.

        Returns whether one of them undid a lesson, which is then beyond the reach of a rollback.
        """
        lessons, retracted = self.needed_terms(), False
        sides = (*self.entries.items(), *others.items())
        renamed = {old: entry.delivery for old, entry in sides if entry.place == Place.RENAMED}

        def take(key: int, other: Entry) -> bool:
            entry = self.entries.get(key)
            if entry and _authority(other, rollbacks) <= _authority(entry, rollbacks):
                return False
            self._record(key, entry, other)
            return key in lessons and (other.evidence == MUTED or other.changed in rollbacks)

        for key, other in others.items():
            retracted |= take(key, other)
        for old, new in renamed.items():  # a host that has not been upgraded may have acted on the old one
            entry, present = self.entries[old], self.entries.get(new)
            if entry.delivery != new and present and present.evidence != MUTED:
                retracted |= take(new, entry)
                self.entries[old] = _forwarding(entry, new)
                self.unfitted.pop(old, None)
        if retracted:
            self.unfitted, self.fitted = {}, {}
        return retracted

    def mark_fitted(self) -> None:
        self.fitted, self.unfitted = self.unfitted, {}

    def trim(self, bound: Bound) -> None:
        """Drops the oldest entries of each group that has outgrown its room."""
        if len(self.entries) <= bound.messages:
            return
        groups: dict[Group, list[tuple[int, Entry]]] = {group: [] for group in Group}
        for item in self.entries.items():
            groups[GROUP_OF[item[1].evidence]].append(item)
        room = bound.room({group: len(items) for group, items in groups.items()})
        for group, items in groups.items():
            if (surplus := len(items) - room[group]) > 0:
                for key, entry in sorted(items, key=lambda item: item[1].when)[:surplus]:
                    self._drop(key, entry)

    def _record(self, key: int, before: Entry | None, after: Entry) -> None:
        self.entries[key] = after
        if before is None or before.evidence != after.evidence:
            self.unfitted.setdefault(key, before)

    def _mute(self, key: int, now: float) -> None:
        entry = self.entries.get(key)
        self.entries[key] = Entry(MUTED, now, now, *(entry[3:] if entry else ()))

    def _drop(self, key: int, entry: Entry) -> None:
        del self.entries[key]
        if entry.evidence != MUTED:
            self.unfitted.setdefault(key, entry)
        if key in self.unfitted and self.unfitted[key] is None:  # it came and went unseen
            del self.unfitted[key]


def _forwarding(entry: Entry, new: int) -> Entry:
    """What a renamed entry leaves behind. It overrules that entry, but no later act."""
    return Entry(MUTED, math.nextafter(entry.when, math.inf), entry.changed, int(Place.RENAMED), new)


def _authority(entry: Entry, rollbacks: Container[float]) -> tuple[float, int]:
    """A person's latest act decides. Without one, the stronger evidence does."""
    if entry.changed in rollbacks:
        return entry.changed, entry.evidence
    if entry.evidence == MUTED or entry.evidence in CORRECTIONS:
        return entry.when, entry.evidence
    return 0, strength_of(entry.evidence)
