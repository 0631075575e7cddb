import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.config.endpoint import Endpoint, parse_endpoint
from milterd.core.errors import MilterdError


@pytest.mark.parametrize(
    ("text", "endpoint"),
    [
        ("127.0.0.1:8895", Endpoint("127.0.0.1", 8895)),
        (" INET:localhost:25 ", Endpoint("localhost", 25)),
        ("inet:[::1]:783", Endpoint("::1", 783)),
        ("unix:/run/a:1", Endpoint(path="/run/a:1")),
    ],
)
def test_the_forms_of_an_address(text, endpoint):
    assert parse_endpoint(text) == endpoint


@pytest.mark.parametrize(
    "text",
    [
        "",
        "8895",
        ":8895",
        "::1:25",
        "host:0",
        "host:65536",
        "host:²",
        "inet:8895@host",
        "unix:",
        "unix:" + "x" * 108,
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(MilterdError):
        parse_endpoint(text)


@given(st.sampled_from(["", "inet:", "unix:"]), st.text("a1.:[]/", max_size=8), st.sampled_from(["", ":25"]))
def test_what_is_printed_parses_to_the_same(scheme, middle, port):
    try:
        endpoint = parse_endpoint(scheme + middle + port)
    except MilterdError:
        return
    assert parse_endpoint(str(endpoint)) == endpoint
