import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.rewriting import unmark

OURS = [("X-Spam-Status", "No"), ("X-Spam-Level", "")]


def rewritten(raw, headers=(), prefix="X-Spam"):
    message = unmark(raw, prefix)
    return message.marked_head(headers) + message.body


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"A: 1\r\n\r\nb", b"X-Spam-Status: No\r\nX-Spam-Level:\r\nA: 1\r\n\r\nb"),
        (b"A: 1\n\nb\r\n", b"X-Spam-Status: No\nX-Spam-Level:\nA: 1\n\nb\r\n"),
        (b"From a Mon\nA: 1\n\n", b"From a Mon\nX-Spam-Status: No\nX-Spam-Level:\nA: 1\n\n"),
        (b" *****\nA: 1\n\n", b" *****\nX-Spam-Status: No\nX-Spam-Level:\nA: 1\n\n"),
        (b"\nX-Spam-Flag: body\n", b"X-Spam-Status: No\nX-Spam-Level:\n\nX-Spam-Flag: body\n"),
        (b"From : a\nA: 1\n\n", b"X-Spam-Status: No\nX-Spam-Level:\nFrom : a\nA: 1\n\n"),
        (b" *****", b" *****\nX-Spam-Status: No\nX-Spam-Level:\n"),
        (b"", b"X-Spam-Status: No\nX-Spam-Level:\n"),
    ],
)
def test_our_headers_go_on_top_with_the_line_ends_of_the_message(raw, expected):
    assert rewritten(raw, OURS) == expected


def test_another_prefix_leaves_the_other_filter_alone():
    raw = b"X-Spam-Flag: YES\nX-Trial-Flag: YES\n\n"
    assert rewritten(raw, prefix="X-Trial") == b"X-Spam-Flag: YES\n\n"


def test_a_forged_last_header_needs_no_line_end():
    assert rewritten(b"A: 1\nX-Spam-Flag: YES") == b"A: 1\n"


FORGED = [b"X-Spam-Flag: YES", b"x-spam-STATUS \t: No,\n\tfolded\n twice", b"X-Spam-Level:"]
HONEST = [b"A: 1", b"B: 2\n X-Spam-Flag: folded", b"X-Spam-Flags: no", b"X-Spam-Report: \xff\x00"]


@given(st.lists(st.sampled_from(FORGED + HONEST)), st.sampled_from([b"\n", b"\r\n"]), st.binary())
def test_only_forged_headers_are_removed(fields, newline, tail):
    def message(fields):
        return b"".join(f + b"\n" for f in [*fields, b"", FORGED[0]]).replace(b"\n", newline) + tail

    assert rewritten(message(fields)) == message([field for field in fields if field in HONEST])


@given(st.lists(st.sampled_from([b"\n", b"\r", b" ", b"From ", b":", b"a", b"\xff"])).map(b"".join))
def test_anything_else_comes_through_byte_for_byte(raw):
    assert rewritten(raw) == raw
