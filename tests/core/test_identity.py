import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.identity import identity_of, is_from_format_1

HEAD = b"From: Ann <ann@example.com>\nSubject: Lunch at\n noon\nMessage-ID: <1@example.com>\n"
BODY = b"\nShall we?\nFrom then on I am free.\n"


def test_an_identity_never_changes_since_it_is_stored():
    assert identity_of(HEAD + BODY) == 0x20199B668A09


@pytest.mark.parametrize(
    "copy",
    [
        (HEAD + BODY).replace(b"\n", b"\r\n"),
        b"Received: from a by b;\n\tMon, 4 Jan 2027 10:00:00 +0000\nX-Spam-Flag: YES\n" + HEAD + BODY,
        HEAD + b"Status: RO\nX-UID: 7\n" + BODY + b"\n\n",
        b"From ann@example.com Mon Jan  4 10:00:00 2027\n" + HEAD + BODY.replace(b"\nFrom", b"\n>From"),
        b"\xef\xbb\xbf\n" + HEAD + BODY,
        HEAD.replace(b"\n noon", b" noon").replace(b"Message-ID", b"Message-Id") + BODY,
    ],
)
def test_delivery_and_storage_leave_an_identity_alone(copy):
    assert identity_of(copy) == identity_of(HEAD + BODY)


@pytest.mark.parametrize(
    ("old", "new"), [(b"<1@", b"<2@"), (b"Lunch", b"Tea"), (b"free", b"busy"), (b"Ann", b"Bo")]
)
def test_another_message_has_another_identity(old, new):
    assert identity_of((HEAD + BODY).replace(old, new)) != identity_of(HEAD + BODY)


@given(st.binary(max_size=200))
def test_any_bytes_have_an_identity_of_todays_form(raw):
    assert not is_from_format_1(identity_of(raw))
