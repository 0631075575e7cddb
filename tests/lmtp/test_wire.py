import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.lmtp import wire
from milterd.lmtp.content import Content, stuffed

LINES = st.lists(st.lists(st.sampled_from([b".", b"a", b"\r", b"\0", b"\xff"]), max_size=4).map(b"".join))


@given(LINES, st.integers(1, 40), st.sampled_from([b"", b"QUIT\r\n", b".\r\n"]))
def test_content_survives_stuffing_and_any_cutting(lines, step, behind):
    message = b"".join(line + b"\r\n" for line in lines)
    stream, content = stuffed(message) + b".\r\n" + behind, Content()
    for start in range(0, len(stream), step):
        if (rest := content.feed(stream[start : start + step])) is not None:
            break
    assert (content.take().raw, rest + stream[start + step :]) == (message, behind)


def test_a_dot_between_bare_line_feeds_ends_nothing_on_either_side():
    content = Content()
    assert content.feed(b"a\n.\nb\n.\r\nc\r\n.\nd") is None
    assert stuffed(b"a\n.\r\nMAIL") == b"a\n..\r\nMAIL"


@given(st.lists(st.sampled_from([b".", b"a", b"\r\n", b"a\n"])), st.integers(1, 9), st.integers(0, 9))
def test_content_in_a_file_goes_out_as_it_would_from_memory(pieces, step, spool_at):
    message = b"".join([b"A: b\r\n", *pieces, b"\r\n"])
    stream, content = message.replace(b"\r\n.", b"\r\n..") + b".\r\n", Content()
    for number, start in enumerate(range(0, len(stream), step)):
        if number == min(spool_at, 9 // step):
            content.spool()
        rest = content.feed(stream[start : start + step])
    _, head, body = content.take()
    assert (head + body, rest) == (stuffed(message), b"")


def test_content_with_no_room_on_disk_is_dropped_but_its_end_is_found(monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "/nonexistent")
    content = Content()
    content.feed(b"a" * 1000 + b"\r")
    content.spool()
    assert content.feed(b"\n" + b"b" * 1000 + b"\r\n.") is None
    assert (content.feed(b"\r\nQUIT"), content.take()) == (b"QUIT", None)


@pytest.mark.parametrize(
    ("argument", "address", "parameters"),
    [
        ("TO:<>", "", []),
        ("to: <A@b>  NOTIFY=NEVER ORCPT=rfc822;a+2Bb@C", "A@b", ["NOTIFY=NEVER", "ORCPT=rfc822;a+2Bb@C"]),
        (r'TO:<"a> \"b"@c> X=<y>', r'"a> \"b"@c', ["X=<y>"]),
        ("TO:<jörg@@bücher..example>", "jörg@@bücher..example", []),
    ],
)
def test_paths_keep_their_spelling(argument, address, parameters):
    assert wire.parse_path("TO", argument) == (address, parameters)


@given(st.text('<>"\\ \r\n\0aRET='), st.text("NAME= \r\n\0a"))
def test_no_argument_can_add_a_line_for_the_next_hop(path, attributes):
    parsed = wire.parse_path("TO", f"TO:<{path}")
    commands = [parsed.command("RCPT TO", {"DSN": []})] if parsed else []
    commands += wire.xforward_commands(wire.parse_xforward(f"NAME={attributes}") or {}, ["NAME"])
    assert not set("".join(commands)) & set("\r\n\0")


def test_xforward_is_split_to_fit_and_limited_to_what_is_offered():
    attributes = {"NAME": "n" * 255, "HELO": "h" * 255, "PORT": "1", "ADDR": "[UNAVAILABLE]"}
    assert list(wire.xforward_commands(attributes, ["NAME", "HELO", "ADDR"])) == [
        f"XFORWARD NAME={'n' * 255}",
        f"XFORWARD HELO={'h' * 255} ADDR=[UNAVAILABLE]",
    ]
