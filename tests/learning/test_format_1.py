"""Lessons whose identities hash their terms. tests/store has the same with the released program."""

import numpy as np
from xxhash import xxh3_64_intdigest

from milterd.core.evidence import Evidence
from milterd.core.ledger import Bound, Ledger
from milterd.learning.examples import Example
from milterd.learning.format_1 import earlier_identities

HEADERS = [7 << 28 | number for number in range(9000, 9008)]


def terms(*parts):
    return np.array(sorted(term for part in parts for term in part), np.uint32)


def stored(*lessons):
    return {xxh3_64_intdigest(each.tobytes() + name.encode()): each for each, name in lessons}


def test_each_copy_of_a_campaign_is_told_by_its_message_id():
    lessons = stored(*((terms(range(100), HEADERS), f"<{number}@x>") for number in range(50)))
    today = Example(1, terms(range(100), HEADERS, [12 << 28]), message_id="<7@x>")
    assert earlier_identities([today], lessons) == {list(lessons)[7]: 1}
    assert earlier_identities([today._replace(message_id="<50@x>")], lessons) == {}


def test_a_body_that_is_now_read_otherwise_is_found_by_its_headers():
    lessons = stored((terms(range(100), HEADERS), "<1@x>"))
    assert earlier_identities([Example(1, terms(range(200, 300), HEADERS), message_id="<1@x>")], lessons)


def test_a_borrowed_message_id_is_not_enough():
    lessons = stored((terms(range(100), HEADERS), "<1@x>"))
    stranger = Example(1, terms(range(90, 300), HEADERS[:2]), message_id="<1@x>")
    assert earlier_identities([stranger], lessons) == {}


def test_without_a_message_id_the_nearest_lesson_is_taken_and_only_a_near_one():
    lessons = stored((terms(range(100)), ""), (terms(range(3, 103)), ""))
    examples = [
        Example(1, terms(range(3, 103))),
        Example(2, terms(range(100))),
        Example(3, terms(range(400))),
    ]
    assert earlier_identities(examples, lessons) == dict(zip(lessons, (2, 1), strict=True))
    assert earlier_identities(examples[2:], lessons) == {}


def test_a_merge_does_not_bring_back_a_lesson_under_its_old_identity():
    ledger = Ledger({}, {}, {})
    ledger.teach([(1, Evidence.TAUGHT_SPAM)], 10, Bound(9))
    on_another_host = dict(ledger.entries)
    for _ in range(2):
        ledger.rename({1: 2}, is_shared=True)
    ledger.absorb(on_another_host, ())
    assert [(key, entry.evidence) for key, entry in ledger.lessons()] == [(2, Evidence.TAUGHT_SPAM)]
