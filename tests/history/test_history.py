import sqlite3
import time
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from milterd.core.evidence import Evidence
from milterd.core.settings import History, Settings
from milterd.history.acts import erase_user, note_acts
from milterd.history.database import HistoryError, opened, path_of, problem_with, transaction
from milterd.history.expiry import DAY, expire_some, limit_log
from milterd.history.identifiers import message_id_of
from milterd.history.rates import Tally, daily, total
from milterd.history.search import Query, id_at, search, search_in_pages
from milterd.history.writing import add_entries, erase_mailbox
from tests.history.samples import ANN, BOB, entry, find, write


def tally(settings, **scope):
    with opened(settings) as database:
        return total(daily(database, 30, date.today(), **scope).values())


def on_disk(settings):
    return b"".join(path.read_bytes() for path in Path(settings.store).iterdir())


def test_each_filter_finds_its_entries_newest_first(settings):
    old, flagged, other = write(
        settings,
        entry(age=7200),
        entry(action="flag", author="offers@news.shop.example", message_id="Abc@Example.org", age=600),
        entry(BOB, "reject", sender=""),
    )
    for query, expected in [
        ({}, [other, flagged, old]),
        ({"mailbox": ANN}, [flagged, old]),
        ({"domain": "example.net"}, [other]),
        ({"verdict": "spam"}, [other, flagged]),
        ({"verdict": "spam", "mailbox": ANN}, [flagged]),
        ({"sender": "Sales@Supplier.example"}, [other, old]),
        ({"sender": "@shop.example"}, [flagged]),
        ({"sender": "relay.example.org"}, [flagged, old]),
        ({"sender": "hop.example"}, []),
        ({"sender": 'x" OR ham'}, []),
        ({"id": " <Abc@Example.org> "}, [flagged]),
        ({"id": old.queue_id}, [old]),
        ({"mailbox": ANN, "first": id_at(time.time() - 3600)}, [flagged]),
        ({"mailbox": ANN, "last": flagged.id - 1}, [old]),
    ]:
        assert [case.entry for case in find(settings, **query)] == expected, query


@examples(max_examples=40)
@given(st.text(st.characters(), max_size=30), st.text(st.characters(), max_size=30))
def test_any_text_can_be_written_and_leaves_no_word_behind(author, message_id):
    written = entry(author=author, sender=message_id, message_id=message_id)
    with opened(Settings(store="/nonexistent")) as database, transaction(database):
        add_entries(database, [written], False)
        assert [case.entry.id for case in search(database, Query(ANN))] == [written.id]
        assert erase_mailbox(database, ANN, time.time()) == 1
        database.execute("CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, keywords_1, row)")
        assert not database.execute("SELECT term FROM words").fetchall()


def test_rates_count_only_the_latest_act_that_contradicts_a_verdict(settings):
    kinds = ["accept"] * 4 + ["flag"] * 3 + ["reject", "pass"]
    entries, now = write(settings, *(entry(action=action) for action in kinds), entry(BOB)), time.time()
    ids = [each.message_id for each in entries]
    acts = [
        (ids[0], Evidence.JUNKED, now),
        (ids[1], Evidence.JUNKED, now),
        (ids[1], Evidence.RESCUED, now + 1),  # a slip, undone
        (ids[4], Evidence.RESCUED, now),
        (ids[5], Evidence.TAUGHT_SPAM, now),  # agrees
        (ids[9], Evidence.JUNKED, now),  # Bob's message
    ]
    for _ in range(2):
        note_acts(settings, ANN, acts)
    expected = Tally(ham=4, flagged=3, rejected=1, unscored=1, rescued=1, missed=1)
    assert tally(settings, mailbox=ANN) == tally(settings, domain="example.com") == expected
    assert tally(settings) == expected._replace(ham=5)
    assert (expected.rescued_rate, expected.missed_rate) == (1 / 4, 1 / 4)
    assert (Tally().rescued_rate, Tally().missed_rate) == (None, None)


def test_an_act_that_comes_before_its_verdict_is_not_lost(settings):
    write(settings, entry())
    late = entry(action="flag")
    note_acts(settings, ANN, [(late.message_id, Evidence.RESCUED, time.time())])
    write(settings, late)
    assert find(settings, id=late.queue_id)[0].mistake == "rescued"


def test_the_night_does_not_hide_who_released_a_message(settings):
    [flagged] = write(settings, entry(action="flag"))
    note_acts(settings, ANN, [(flagged.message_id, Evidence.RESCUED, time.time())], by="desk")
    note_acts(settings, ANN, [(flagged.message_id, Evidence.RESCUED, time.time() + 5)])
    assert find(settings)[0].act.by == "desk"


def test_a_locked_or_damaged_history_does_not_fail_learning(settings):
    [flagged] = write(settings, entry(action="flag"))
    acts = [(flagged.message_id, Evidence.RESCUED, time.time())]
    with closing(sqlite3.connect(path_of(settings))) as other:
        other.execute("BEGIN IMMEDIATE")
        note_acts(settings, ANN, acts)
    assert find(settings)[0].act is None
    assert problem_with(settings) is None
    Path(path_of(settings)).write_bytes(b"not a database" * 100)
    note_acts(settings, ANN, acts)
    assert "delete it to start a new one" in problem_with(settings)
    with pytest.raises(HistoryError):
        erase_user(settings, ANN)


def test_an_erased_user_leaves_no_address_in_the_files(settings):
    settings = settings._replace(hub="postgresql://hub/milterd")  # so that the outbox is filled too
    with opened(settings, create=True):  # as the daemon would, it keeps the log file from being removed
        write(settings, *(entry(who) for who in (ANN, BOB) * 300))
        note_acts(settings, ANN, [("unknown@example.org", Evidence.JUNKED, time.time())])
        assert ANN.encode() in on_disk(settings)
        assert erase_user(settings, ANN) == 300
        assert ANN.encode() not in on_disk(settings)
    assert {case.entry.mailbox for case in find(settings)} == {BOB}


def test_old_entries_expire(settings):
    *_, kept = write(settings, *(entry(BOB, age=32 * DAY) for _ in range(600)), entry(age=29 * DAY))
    with opened(settings) as database:
        while expire_some(database, History(), time.time()):
            pass
        assert total(daily(database, 60, date.today()).values()).messages == 1
    assert [case.entry for case in find(settings, mailbox=ANN)] == [kept]
    assert BOB.encode() not in on_disk(settings)


def test_the_size_stays_bounded_and_the_newest_stay(settings):
    limits = History(max_megabytes=2)
    write(settings, *(entry() for _ in range(15_000)))  # from before the limit was lowered
    with opened(settings) as database:
        limit_log(database, limits)
        for turn in range(40):
            batch = [entry(f"user{n}@example.com") for n in range(500)]
            with transaction(database):
                add_entries(database, batch, False)
            while expire_some(database, limits, time.time()):
                pass
            assert turn < 10 or len(on_disk(settings)) < 2 * 2**20
            assert turn < 10 or len(list(search(database, Query()))) >= 2000
    assert find(settings, domain="example.com") == find(settings)  # across the volumes
    with opened(settings) as database:
        assert list(search_in_pages(database, Query(verdict="ham"))) == find(settings)
    assert find(settings)[0].entry == batch[-1]


def test_reading_makes_no_file_and_writing_makes_a_private_one(settings):
    assert (find(settings), erase_user(settings, ANN), on_disk(settings)) == ([], 0, b"")
    with opened(settings, create=True):
        write(settings, entry())
        assert {path.stat().st_mode & 0o777 for path in Path(settings.store).iterdir()} == {0o600}


def test_a_message_without_an_id_gets_the_same_stand_in_after_delivery():
    fields = [("from", " a@example.org"), ("date", "Mon,\r\n 1 Feb 2021"), ("subject", "Hello")]
    stored = [("received", "by mx"), fields[0], ("date", "Mon,\n 1 Feb 2021"), ("subject", "[SPAM] Hello")]
    assert message_id_of(fields) == message_id_of(stored) != message_id_of(fields[:1])
    assert message_id_of([("message-id", "\r\n <a@b> (added by postmaster)")]) == "a@b"
