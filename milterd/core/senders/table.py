"""Builds a mailbox's table of senders from its lessons: see `known.py` for the form.

It is made anew at each fit, so it follows `forget` and `rollback`. When not all fits, each kind of
entry keeps a share of the room, and within a kind the closest and latest correspondents come first.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

from xxhash import xxh3_64_intdigest

from milterd.core.evidence import Evidence
from milterd.core.models.types import Lesson
from milterd.core.senders.known import MAX_ENTRIES, Role, packed
from milterd.core.senders.record import KEY_BYTES, NO_ID, Facts, Party, facts_in

FEWEST_FOR_A_HABIT = 3  # messages
_IDS = -2 * KEY_BYTES  # where a record's two ids begin
_VOUCHING = frozenset((Evidence.ENGAGED, Evidence.RESCUED, Evidence.TAUGHT_HAM))
_JUNKING = frozenset((Evidence.JUNKED, Evidence.TAUGHT_SPAM))
_IN_JUNK = _JUNKING | {Evidence.FILTERED}
_READ = _VOUCHING | {Evidence.KEPT, Evidence.READ}

Entry: TypeAlias = tuple[Role, int]


class Source:
    """All the received mail of one identity. Times are places in the order of lessons."""

    def __init__(self) -> None:
        self.count = self.vouched = self.kept = self.read = self.filtered = 0
        self.last_wanted = self.last_junked = -1
        self.read_facts: list[Facts] = []
        self.junked_facts: list[Facts] = []

    def add(self, facts: Facts, evidence: Evidence, places: Sequence[int]) -> None:
        self.count += len(places)
        if evidence in _JUNKING:
            self.junked_facts.append(facts)
            self.last_junked = max(self.last_junked, places[-1])
        elif evidence == Evidence.FILTERED:
            self.filtered += len(places)
        elif evidence in _READ:
            self.read_facts.append(facts)
            self.read += len(places)
            if evidence != Evidence.READ and (not facts.is_auto_reply or evidence == Evidence.RESCUED):
                self.vouched += len(places) * (evidence != Evidence.KEPT)
                self.kept += len(places) * (evidence == Evidence.KEPT)
                self.last_wanted = max(self.last_wanted, places[-1])

    @property
    def is_junked(self) -> bool:
        return self.last_junked > self.last_wanted

    def is_wanted(self, most_read: int) -> bool:
        """People leave the odd spam or forgery in their inbox, so keeping must be the rule, and one
        message does not add a way to an address whose mail has come by another."""
        is_kept = self.kept > self.filtered and 3 * self.read >= self.count
        is_usual = self.kept > 1 or self.read == most_read
        return not self.is_junked and bool(self.vouched or (is_kept and is_usual))


class Sent(NamedTuple):
    facts: Facts
    message_id: bytes
    answers: bytes


def table_of(lessons: Iterable[Lesson]) -> bytes:
    """The lessons come oldest first. Those without a sender's record are left out."""
    alike: defaultdict[tuple[bytes, int], list[int]] = defaultdict(list)
    records, evidences = [], []
    for place, lesson in enumerate(each for each in lessons if each.sender):
        records.append(lesson.sender)
        evidences.append(lesson.evidence)
        alike[lesson.sender[:_IDS], lesson.evidence].append(place)
    sources: defaultdict[int, Source] = defaultdict(Source)
    sent: dict[int, Sent] = {}
    junk_ids: set[bytes] = set()
    public_ids: set[bytes] = set()
    lists = set()
    for (record, _), places in alike.items():
        facts, evidence = facts_in(record), evidences[places[0]]
        if evidence == Evidence.SENT:
            sent |= {place: Sent(facts, *_ids_in(records[place])) for place in places}
            continue
        sources[int.from_bytes(record[:KEY_BYTES])].add(facts, evidence, places)
        if evidence in _IN_JUNK:
            junk_ids.update(_ids_in(records[place])[0] for place in places)
        elif facts.is_public and not facts.recipients:
            lists.add(facts.list_address)
            public_ids.update(each for place in places for each in _ids_in(records[place]))
    letters = _own_letters([sent[place] for place in sorted(sent, reverse=True)], junk_ids, sources.values())
    private_ids = _private_ids(letters, public_ids - {NO_ID}, lists)
    return packed(_fitted(_kinds(sources, letters, private_ids)), xxh3_64_intdigest(b"".join(records)))


def _ids_in(record: bytes) -> tuple[bytes, bytes]:
    return record[_IDS:-KEY_BYTES], record[-KEY_BYTES:]


def _own_letters(sent: list[Sent], junk_ids: set[bytes], sources: Iterable[Source]) -> list[Sent]:
    """Without auto-replies and answers to spam."""
    junk_ids.discard(NO_ID)
    junked: set[int] = set()
    wanted: set[int] = set()
    for source in sources if sent else ():
        junked.update(facts.author.address for facts in source.junked_facts if not facts.recipients)
        wanted.update(facts.author.address for facts in source.read_facts)
    # A forgery in Junk must not cost the real person their place, so only answers go by the address.
    spammers = junked - wanted
    return [
        each
        for each in sent
        if not each.facts.is_auto_reply
        and each.answers not in junk_ids
        and not (each.answers != NO_ID and any(party.address in spammers for party in each.facts.recipients))
    ]


def _private_ids(letters: list[Sent], public_ids: set[bytes], lists: set[int]) -> list[Entry]:
    return [
        (Role.SENT_ID, int.from_bytes(message_id))
        for facts, message_id, answers in letters
        if message_id != NO_ID
        and not facts.is_public
        and public_ids.isdisjoint((message_id, answers))
        and lists.isdisjoint(party.address for party in facts.recipients)
    ]


def _kinds(
    sources: dict[int, Source], letters: list[Sent], private_ids: list[Entry]
) -> list[tuple[int, Iterable[Entry]]]:
    """Each kind's entries, the most needed first, and its share of the room."""
    most_read: Counter[int] = Counter()
    for source in sources.values():
        for facts in source.read_facts[:1]:
            most_read[facts.author.address] = max(most_read[facts.author.address], source.read)
    written_to = {party.address: None for letter in letters for party in letter.facts.recipients}
    ranked = sorted(
        ((identity, source) for identity, source in sources.items() if source.read_facts),
        key=lambda item: (
            bool(item[1].vouched) or item[1].read_facts[0].author.address in written_to,
            item[1].last_wanted,
        ),
        reverse=True,
    )
    wanted = {
        identity: source
        for identity, source in ranked
        if (address := source.read_facts[0].author.address) and source.is_wanted(most_read[address])
    }
    read = [facts for _, source in ranked if not source.is_junked for facts in source.read_facts]
    # Colleagues, the user among them, are worth imitating even if the user has only read their mail.
    close = [
        *(letter.facts.author for letter in letters[:1]),
        *(party for letter in letters for party in letter.facts.recipients),
        *(
            facts.author
            for source in wanted.values()
            for facts in source.read_facts
            if source.vouched or not facts.is_circulated
        ),
        *(facts.author for facts in read if facts.is_inside),
    ]
    correspondents = written_to.keys() | {source.read_facts[0].author.address for source in wanted.values()}
    return [
        (400, _junked(sources, correspondents)),
        (700, ((Role.CORRESPONDENT, address) for address in written_to)),
        (900, _wanted(wanted)),
        (400, private_ids),
        (
            100,
            ((Role.SEEN, f.brand) for source in wanted.values() if source.vouched for f in source.read_facts),
        ),
        (50, ((Role.CARRIER, facts.carrier) for facts in read if facts.carrier)),
        (600, ((Role.SEEN, party.domain) for party in (*close, *(facts.author for facts in read)))),
        (500, _names_and_shapes(close)),
        (200, ((Role.SHAPE, slip) for party in close for slip in party.shapes[1:])),
        (100, _habits(wanted.values())),
        (50, ((Role.SEEN, party.address) for party in (*close[:1], *(facts.author for facts in read)))),
        (50, ((Role.SEEN, identity) for identity, source in ranked if identity not in wanted)),
    ]


def _junked(sources: dict[int, Source], correspondents: set[int]) -> Iterator[Entry]:
    junked = [(source.last_junked, identity) for identity, source in sources.items() if source.is_junked]
    for _, identity in sorted(junked, reverse=True):
        source = sources[identity]
        for facts in source.junked_facts:
            if facts.author.address in correspondents:
                yield Role.DISOWNED, identity
            if facts.is_bulk and facts.author.address:
                yield Role.HAS_JUNKED, facts.author.domain
                yield from ((Role.JUNKED_BULK, identity), (Role.JUNKED_BULK, facts.brand))
            elif (
                facts.is_traced
                and not source.read
                and facts.author.address
                and facts.author.address not in correspondents
            ):
                yield from ((Role.HAS_JUNKED, facts.author.domain), (Role.JUNKED, identity))


def _wanted(wanted: dict[int, Source]) -> Iterator[Entry]:
    for identity, source in wanted.items():
        yield from ((Role.CORRESPONDENT, source.read_facts[0].author.address), (Role.WANTED, identity))
        yield from ((Role.WAY, facts.way) for facts in source.read_facts if facts.way != identity)


def _names_and_shapes(parties: Sequence[Party]) -> Iterator[Entry]:
    """A name with several addresses at one domain is a newsletter's or a service's, and will have more."""
    addresses = Counter((name, domain) for _, name, domain in {party[:3] for party in parties})
    for party in parties:
        yield from ((Role.SHAPE, whole) for whole in party.shapes[:1])
        if party.name and addresses[party.name, party.domain] < FEWEST_FOR_A_HABIT:
            yield Role.NAME, party.name


def _habits(wanted: Iterable[Source]) -> Iterator[Entry]:
    by_address: defaultdict[int, list[Source]] = defaultdict(list)
    for source in wanted:
        by_address[source.read_facts[0].author.address].append(source)
    for address, sources in by_address.items():
        if sum(source.read for source in sources) >= FEWEST_FOR_A_HABIT:
            everything = [facts for source in sources for facts in source.read_facts]
            if all(facts.has_passed for facts in everything):
                yield Role.ALWAYS_PASSES, address
            if all(facts.is_traced and not facts.replies_elsewhere for facts in everything):
                yield Role.REPLIES_HOME, address


def _fitted(kinds: list[tuple[int, Iterable[Entry]]]) -> set[Entry]:
    """Room that a kind does not need goes to the others, in their order."""
    chosen: set[Entry] = set()
    rests = []
    for share, entries in kinds:
        rests.append(fresh := (entry for entry in entries if entry not in chosen))
        chosen.update(islice(fresh, share))
    for rest in rests:
        chosen.update(islice(rest, MAX_ENTRIES - len(chosen)))
    return chosen
