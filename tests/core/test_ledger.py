from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from milterd.core.evidence import Evidence
from milterd.core.ledger import Bound, Ledger
from milterd.core.sightings import MUTED, Flag, Place, Sighting

BOUND = Bound(12)
STATES = [
    *((Place.KEPT, evidence) for evidence in (Evidence.NONE, Evidence.KEPT, Evidence.ENGAGED, Evidence.SENT)),
    (Place.JUNK, Evidence.FILTERED),
    (Place.JUNK, Evidence.JUNKED),
    (Place.UNKNOWN, Evidence.DELETED),
]
KEYS = st.integers(0, 30)
SCANS = st.lists(st.tuples(KEYS, st.sampled_from(STATES)), max_size=20, unique_by=lambda pair: pair[0])
LABELS = st.lists(st.tuples(KEYS, st.sampled_from([Evidence.TAUGHT_HAM, Evidence.TAUGHT_SPAM])), max_size=20)
HISTORIES = st.lists(st.tuples(SCANS, LABELS), max_size=4)


def seen(key, place, evidence, at, delivery=1):
    if evidence == Evidence.FILTERED:
        return Sighting(key, delivery, place, Evidence.JUNKED, at, at, True, Flag.CERTAIN)
    return Sighting(key, delivery, place, evidence, at, at, True)


def play(ledger, scan, labels, now):
    ledger.observe([seen(key, *state, now - 0.5) for key, state in scan], now)
    ledger.teach(labels, now + 0.25, BOUND)
    ledger.trim(BOUND)


def after(history):
    ledger = Ledger({}, {}, {})
    for now, (scan, labels) in enumerate(history):
        play(ledger, scan, labels, now)
        ledger.mark_fitted()
    return ledger


def beliefs(ledger):
    return {key: entry.evidence for key, entry in ledger.lessons()}


@given(HISTORIES)
def test_the_ledger_and_the_terms_that_it_needs_are_bounded(history):
    ledger = after(history)
    assert len(ledger.lessons()) <= BOUND.messages
    assert len(ledger.needed_terms()) <= 2 * BOUND.messages


@given(HISTORIES, SCANS, LABELS)
def test_a_rollback_restores_the_lessons_and_the_same_scan_does_not_undo_it(history, scan, labels):
    ledger = after(history)
    before = beliefs(ledger)
    play(ledger, scan, labels, 10)
    ledger.mark_fitted()
    kept_terms = ledger.needed_terms()
    ledger.roll_back(11)
    assert beliefs(ledger) == before
    assert ledger.needed_terms() <= kept_terms
    remembered = [(key, state) for key, state in scan if key in ledger.entries]
    ledger.observe([seen(key, *state, 9.5)._replace(newly_placed=False) for key, state in remembered], 12)
    assert beliefs(ledger).keys() == before.keys()


@given(HISTORIES, SCANS)
def test_the_same_sightings_again_change_nothing(history, scan):
    ledger = after(history)
    sightings = [seen(key, *state, 9) for key, state in scan]
    ledger.observe(sightings, 10)
    before = dict(ledger.entries)
    assert ledger.observe(sightings, 11) == {}
    assert ledger.entries == before


@given(LABELS)
def test_teaching_more_than_fits_twice_changes_nothing(labels):
    ledger = after([([], labels)])
    assert ledger.teach(labels, 5, BOUND) == []


def test_no_flood_pushes_out_another_kind():
    ledger = after([([(1, STATES[1])], [(2, Evidence.TAUGHT_HAM)])])
    for now, state in enumerate(
        [(Place.KEPT, Evidence.NONE), (Place.JUNK, Evidence.JUNKED), (Place.JUNK, Evidence.FILTERED)], 1
    ):
        play(ledger, [(100 * now + key, state) for key in range(50)], [], now)
    assert Counter(beliefs(ledger).values()) == {
        Evidence.KEPT: 1,
        Evidence.TAUGHT_HAM: 1,
        Evidence.JUNKED: 3,
        Evidence.FILTERED: 4,
        Evidence.NONE: 3,
    }


def test_the_latest_act_wins_whenever_it_is_found():
    for moved_at, winner in ((4, Evidence.TAUGHT_HAM), (6, Evidence.JUNKED)):
        ledger = after([([(1, STATES[0])], [])])
        ledger.teach([(1, Evidence.TAUGHT_HAM)], 5, BOUND)
        ledger.observe([seen(1, Place.JUNK, Evidence.JUNKED, moved_at)], 7)
        assert beliefs(ledger) == {1: winner}


def test_the_same_text_delivered_again_is_no_rescue():
    ledger = after([([(1, (Place.JUNK, Evidence.JUNKED))], [])])
    ledger.observe([seen(1, Place.KEPT, Evidence.KEPT, 3, delivery=2)], 4)
    assert beliefs(ledger) == {1: Evidence.JUNKED}


def test_only_a_new_act_brings_back_a_forgotten_message():
    ledger = after([([(1, STATES[0])], [])])
    assert ledger.forget([1, 2], 1) == [Evidence.NONE]
    ledger.observe([seen(1, Place.KEPT, Evidence.ENGAGED, 2), seen(2, Place.JUNK, Evidence.JUNKED, 0)], 3)
    assert [entry.evidence for entry in ledger.entries.values()] == [MUTED, MUTED]
    ledger.observe([seen(1, Place.JUNK, Evidence.JUNKED, 4)], 5)
    assert beliefs(ledger) == {1: Evidence.JUNKED}
