"""The protocol without sockets."""

import struct
from collections import namedtuple
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.headers import own_header_names
from milterd.core.text.mime import SENDER_HEADERS
from milterd.core.text.reading import read_message
from milterd.milter.protocol import MAX_PACKET, MAX_RECIPIENTS, Session
from milterd.milter.wire import ProtocolError
from tests.servers.milter_client import packet

CONTINUE = packet(b"c")
Seen = namedtuple("Seen", "queue_id authenticated recipients has_all_recipients headers body forged")


def offer(version=6, actions=0x1FF, steps=0x1FFFFF):
    return packet(b"O", struct.pack("!III", version, actions, steps))


def message(headers=((b"Subject", b"hi"),), body=(b"text\r\n",), recipients=(b"a@example.com",), macros=b""):
    return b"".join(
        [
            packet(b"D", b"M" + macros) + packet(b"M", b"<s@example.org>\0SIZE=9\0"),
            *(packet(b"R", b"<%b>\0NOTIFY=NEVER\0" % recipient) for recipient in recipients),
            packet(b"T"),
            *(packet(b"D", b"L") + packet(b"L", b"%b\0%b\0" % header) for header in headers),
            *(packet(b"B", chunk) for chunk in body),
            packet(b"D", b"Ei\0Q1\0") + packet(b"E"),
        ]
    )


def new_session():
    return Session(own_header_names("X-Spam"), skip_data_step=False)


def play(*pieces, session=None):
    session, mails, replies = session or new_session(), [], b""
    for piece in pieces:
        while mail := session.receive(piece):
            mails.append(Seen(*(getattr(mail, field) for field in Seen._fields)))
            replies, piece = replies + session.replies, b""
        replies += session.replies
    return mails, replies


def cut(data, places):
    places = sorted(place % (len(data) + 1) for place in places)
    return [data[start:end] for start, end in zip([0, *places], [*places, None], strict=True)]


fields = st.binary(max_size=30).map(lambda text: text.replace(b"\0", b""))
names = st.sampled_from([b"Subject", b"X-Spam-Flag", b"x-SPAM-flag", b"X-Spam-Flags", b"%b"])


@given(
    st.lists(st.tuples(names, fields), max_size=8),
    st.lists(st.binary(max_size=30), max_size=4),
    st.lists(st.integers(0), max_size=12),
)
def test_a_message_comes_through_however_the_stream_is_cut(headers, body, places):
    stream = offer() + message(headers, body) * 2
    (first, second), replies = whole = play(stream)
    assert first == second
    assert first.body == b"".join([b"\n\n", *body])
    assert first.headers.keys() == {"subject" for name, _ in headers if name == b"Subject"}
    assert first.forged.get(b"x-spam-flag", 0) == sum(name.lower() == b"x-spam-flag" for name, _ in headers)
    assert (first.queue_id, first.recipients) == (b"Q1", ["a@example.com"])
    assert replies.count(CONTINUE) == 2  # for DATA alone
    assert play(*cut(stream, places)) == whole
    assert play(*cut(stream, range(len(stream)))) == whole


@st.composite
def header_names(draw):
    name = draw(st.sampled_from([*SENDER_HEADERS, "received", "x-spam-level", "t", "top", "list-post"]))
    return "".join(letter.upper() if draw(st.booleans()) else letter for letter in name).encode()


header_values = st.sampled_from(
    [
        b"",
        b"  \t Caf\xe9 <a@b.example>",
        b"\n folded\r\n\ttwice",
        b"=?utf-8?q?caf=C3=A9?=",
        b"multipart/mixed; boundary=b",
        b"message/rfc822",
        b"text/html",
        b"base64",
        b"long " * 14_000,
    ]
)
bodies = st.sampled_from(
    [b"", b"\r\nSubject: in\r\n\r\n<b>x", b"--b\r\n\r\none\r\n--b--\r\nnot", b"Ym9keQ=="]
)


@given(st.lists(st.tuples(header_names(), header_values), min_size=1, max_size=12), bodies, st.booleans())
def test_a_message_reads_as_its_file_does(headers, body, with_macros):
    stream = message(headers, [body])
    (mail,), _ = play(offer(), stream if with_macros else stream.replace(packet(b"D", b"L"), b""))
    whole = read_message(b"".join([*(b"%b: %b\r\n" % header for header in headers), b"\r\n", body]))
    ours = read_message(mail.body, mail.headers)
    assert (ours, list(ours.headers)) == (whole, list(whole.headers))
    assert sum(mail.forged.values()) == sum(name.lower() == b"x-spam-level" for name, _ in headers)


def test_a_malformed_header_hides_no_forged_one():
    malformed = [packet(b"L", payload) for payload in (b"A\0b\0c", b"", b"A\0", b"\0B\0c\0", b"Subject")]
    stream = packet(b"D", b"L").join([*malformed, packet(b"L", b"X-Spam-Flag\0NO\0"), packet(b"E")])
    assert play(offer(), stream)[0][0].forged == {b"x-spam-flag": 1}


any_packet = st.builds(
    packet, st.sampled_from([bytes([c]) for c in b"ABCDEHKLMNOQRTUZ"]), st.binary(max_size=16)
)


@given(st.lists(any_packet | st.binary(max_size=8), max_size=12), st.lists(st.integers(0), max_size=4))
def test_any_input_gives_messages_or_a_protocol_error(packets, places):
    stream, session = b"".join(packets), new_session()
    with suppress(ProtocolError):
        play(offer(), *cut(stream, places), session=session)
    assert len(session.unparsed) + (session.mail.size if session.mail else 0) <= 100 * len(stream)


@given(st.integers(2, 9), st.integers(0, 2**32 - 1), st.integers(0, 2**32 - 1))
def test_negotiation_takes_only_what_is_offered(version, actions, steps):
    reply = play(offer(version, actions, steps))[1]
    ours = struct.unpack_from("!III", reply, 5)
    assert (ours[0], ours[1] & ~actions, ours[2] & ~steps) == (min(version, 6), 0, 0)
    assert (len(reply) > 17) == bool(actions & 0x100)  # the macro lists


def test_an_old_mta_gets_a_reply_to_every_step():
    steps = packet(b"C", b"host\0U") + packet(b"H", b"host\0") + message(headers=[(b"A", b"b")] * 3)
    assert play(offer(2, 0x3F, 0x7F), steps)[1].count(CONTINUE) == len("CHMRTLLLB")


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        (b"GET / HTTP/1.1\r\n", "claims"),
        (offer() + bytes(4), "claims 0 bytes"),
        (offer() + (MAX_PACKET + 1).to_bytes(4) + b"B", "claims"),
        (offer(version=1), "too old"),
        (packet(b"O", b"\0\0\0\6"), "cut short"),
        (message(), "negotiation"),
        (offer() + packet(b"Z"), "unexpected command"),
        (offer() * 2, "unexpected command"),
        (offer() + packet(b"L", b"A\0b\0") + packet(b"D", b"L") + bytes(4) + b"Lpadding", "claims 0 bytes"),
        (offer() + packet(b"B", b"x") + packet(b"L", b"a\0b\0"), "out of turn"),
    ],
)
def test_a_peers_mistake_is_named(stream, cause):
    with pytest.raises(ProtocolError, match=cause):
        play(stream)


@pytest.mark.parametrize("between", [packet(b"A"), packet(b"K"), b""])
def test_an_abandoned_message_leaves_nothing_behind(between):
    abandoned = message([(b"X-Spam-Flag", b"NO")], macros=b"{auth_authen}\0ann\0").removesuffix(packet(b"E"))
    assert play(offer(), abandoned, between, message())[0] == play(offer(), message())[0]


def test_a_login_holds_for_its_own_message_only():
    logins = [
        b"{auth_type}\0PLAIN\0{auth_authen}\0ann\0",
        b"{auth_authen}\0\0",
        b"{mail_addr}\0{auth_authen}\0",
    ]
    mails, _ = play(offer(), *(message(macros=macros) for macros in logins))
    assert [mail.authenticated for mail in mails] == [True, False, False]


def test_recipients_are_kept_up_to_a_limit():
    mails, _ = play(offer(), *(message(recipients=[b"a"] * (MAX_RECIPIENTS + more)) for more in (0, 1)))
    assert [(len(mail.recipients), mail.has_all_recipients) for mail in mails] == [
        (1000, True),
        (1000, False),
    ]


def test_forged_headers_are_still_counted_when_there_is_no_room():
    session = new_session()
    play(offer(), packet(b"M", b"<>\0"), packet(b"L", b"A\0b\0"), session=session)
    session.mail.is_full = True
    (mail,), _ = play(packet(b"L", b"X-Spam-Flag\0NO\0"), packet(b"E", b"text"), session=session)
    assert (mail.body, mail.forged) == (b"\n\n", {b"x-spam-flag": 1})


def test_only_edits_that_the_mta_allows_are_made():
    session = new_session()
    play(offer(actions=0), session=session)
    assert session.verdict({b"x-spam-flag": 1}, [("X-Spam-Level", "*")]) == CONTINUE
