import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.spamd.requests import MAX_HEAD, RefusalError, RequestParser, inflated
from tests.spamd.clients import request


def parse(data, step=1 << 20):
    parser = RequestParser(max_message=1000)
    for start in range(0, len(data), step):
        if parsed := parser.feed(data[start : start + step]):
            return parsed
    return parser.end()


@given(st.binary(), st.integers(1, 50), st.booleans())
def test_a_request_reads_the_same_however_it_is_cut(message, step, with_length):
    head = b"HEADERS SPAMC/1.4\nUSER:  a@b \n\n"
    parsed = parse(request("HEADERS", message, "User: a@b") if with_length else head + message, step)
    assert (parsed.verb, parsed.headers["user"], parsed.message) == ("HEADERS", "a@b", message)


PIECES = [b"CHECK", b"PING", b" SPAMC/1.5", b"\r\n", b"\n", b"Content-length", b":", b"7", b"-", b"\xc2\xb2"]


@given(
    st.lists(st.sampled_from(PIECES) | st.binary(max_size=3)), st.sampled_from([b"", b"CHECK SPAMC/1.5\n"])
)
def test_any_bytes_give_a_request_or_a_refusal(pieces, opening):
    with suppress(RefusalError):
        assert parse(opening + b"".join(pieces), 7).verb in ("CHECK", "PING")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"GET / HTTP/1.1\r\n", "unknown command"),
        (b"a" * MAX_HEAD, "headers are over"),
        (b"CHECK SPAMC/1.5\r\n" + b"A: b\r\n" * MAX_HEAD + b"\r\n", "headers are over"),
        (b"CHECK SPAMC/1.5\r\nUser\r\n\r\n", "no colon"),
        (b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", "not a number"),
        (b"CHECK SPAMC/1.5\r\nContent-length: " + b"9" * 5000 + b"\r\n\r\n", "not a number"),
        (b"CHECK SPAMC/1.5\r\nContent-length: 1001\r\n\r\n", "over 1000 bytes"),
        (b"CHECK SPAMC/1.5\r\n\r\n" + b"a" * 1001, "over 1000 bytes"),
        (request("PROCESS", b"abc")[:-1], "ends early"),
        (request("PROCESS", b"abc") + b"d", "longer than Content-length"),
        (request("CHECK", b"abc", "Compress: xz"), "only compression"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(data, cause):
    with pytest.raises(RefusalError, match=cause):
        parse(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (zlib.compress(bytes(1001)), "over 1000"),
        (zlib.compress(b"abc")[:-2], "ends early"),
        (b"abc", "damaged"),
    ],
)
def test_bad_compressed_data_is_refused(data, cause):
    with pytest.raises(RefusalError, match=cause):
        list(inflated(data, 1000))
