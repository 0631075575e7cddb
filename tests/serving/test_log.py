import os
import re
from itertools import count, takewhile

from hypothesis import given
from hypothesis import strategies as st

from milterd.serving.log import MAX_FIELD, MAX_QUEUED_LINES, Log, escaped


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_becomes_one_short_word(text):
    assert re.fullmatch(rf"[!-<>-~]{{1,{MAX_FIELD}}}", escaped(text))


def test_lines_are_dropped_while_the_reader_stalls_and_the_rest_arrive_whole():
    reading, writing = os.pipe()
    log = Log(writing)
    queued = list(takewhile(log.line, (f"line {number}" for number in count())))
    assert len(queued) >= MAX_QUEUED_LINES
    with open(reading) as reader:
        assert [reader.readline().rstrip("\n") for _ in queued] == queued
        assert log.say("two\nlines \x1b")
        assert reader.readline() == "two lines \\x1b\n"
    os.close(writing)
