"""The protocol without sockets."""

import re
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.delivery import Client, Envelope
from milterd.core.outcome import Outcome, Verdict
from milterd.milter.assembly import MAX_RECIPIENTS
from milterd.milter.protocol import MAX_PACKET, Session
from milterd.milter.replies import verdict_reply
from milterd.milter.wire import ProtocolError
from tests.servers.milter_client import packet

CONTINUE = packet(b"c")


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


def connection(name=b"mail.example.org", family=b"4", address=b"192.0.2.9", macros=b"j\0mx.example.com\0"):
    return packet(b"D", b"C" + macros) + packet(b"C", b"%b\0%b\0\0%b\0" % (name, family, address))


def new_session():
    return Session("X-Spam", skip_data_step=False)


def play(*pieces, session=None):
    session, mails, replies = session or new_session(), [], b""
    for piece in pieces:
        mail = True
        while mail and not session.ended:
            (reply, mail), piece = session.receive(piece), b""
            replies += reply
            mails += [mail] if mail else []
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
    assert first.delivery.content == b"".join([*(b"%b: %b\n" % header for header in headers), b"\n", *body])
    assert first.forged.get(b"x-spam-flag", 0) == sum(name.lower() == b"x-spam-flag" for name, _ in headers)
    assert first.delivery.envelope == Envelope("s@example.org", ("a@example.com",), "Q1", may_reject=True)
    assert replies.count(CONTINUE) == 2  # for DATA alone
    assert play(*cut(stream, places)) == whole
    assert play(*cut(stream, range(len(stream)))) == whole


@pytest.mark.parametrize(
    ("details", "address", "name"),
    [
        ({}, "192.0.2.9", "mail.example.org"),
        ({"name": b"[192.0.2.9]"}, "192.0.2.9", ""),
        ({"family": b"6", "address": b"IPv6:2001:db8::1"}, "2001:db8::1", "mail.example.org"),
        ({"name": b"unknown", "family": b"L", "address": b"/run/socket"}, "", ""),
    ],
)
def test_the_client_holds_for_the_whole_connection(details, address, name):
    greetings = packet(b"H", b"before-tls\0") + packet(b"H", b"after-tls\0")
    stream = connection(**details) + greetings + message() + packet(b"A") + message()
    mails, _ = play(offer(), stream, packet(b"K"), message())
    client = Client(address, name, "after-tls", False, "mx.example.com")
    assert [mail.delivery.connection for mail in mails] == [client, client, Client()]


def test_a_malformed_header_hides_no_forged_one():
    malformed = [packet(b"L", payload) for payload in (b"A\0b\0c", b"", b"A\0", b"\0B\0c\0", b"Subject")]
    stream = packet(b"D", b"L").join([*malformed, packet(b"L", b"X-Spam-Flag\0NO\0"), packet(b"E")])
    assert play(offer(), stream)[0][0].forged == {b"x-spam-flag": 1}


any_packet = st.tuples(st.sampled_from([bytes([c]) for c in b"ABBCDEEHKLLMNQRRTUOZ"]), st.binary(max_size=16))


def outcome_of(*pieces):
    try:
        return play(offer(), *pieces)[0]
    except ProtocolError:
        return None


@given(st.lists(any_packet, max_size=12), st.lists(st.integers(0), max_size=4))
def test_any_packets_give_a_message_for_each_end_or_a_protocol_error(packets, places):
    stream = b"".join(packet(*each) for each in packets)
    commands = b"".join(command for command, _ in packets).partition(b"Q")[0]
    mails = outcome_of(stream)
    assert outcome_of(*cut(stream, places)) == mails
    if re.search(rb"[OZ]|B[BDU]*[LNRT]", commands):
        assert mails is None
    else:
        assert len(mails) == commands.count(b"E")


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
    session = new_session()
    with pytest.raises(ProtocolError, match=cause):
        play(stream, session=session)
    with pytest.raises(ProtocolError):
        session.receive(message())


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
    assert [mail.delivery.connection.is_ours for mail in mails] == [True, False, False]


def test_recipients_are_kept_up_to_a_limit():
    mails, _ = play(offer(), *(message(recipients=[b"a"] * (MAX_RECIPIENTS + more)) for more in (0, 1)))
    assert [len(mail.delivery.envelope.recipients) for mail in mails] == [1000, 1000]
    assert [mail.delivery.envelope.may_reject for mail in mails] == [True, False]


def test_forged_headers_are_still_counted_when_there_is_no_room():
    session = new_session()
    play(offer(), packet(b"M", b"<>\0"), packet(b"L", b"A\0b\0"), session=session)
    session.message.is_full = True
    (mail,), _ = play(packet(b"L", b"X-Spam-Flag\0NO\0"), packet(b"E", b"text"), session=session)
    assert (mail.delivery.content, mail.forged) == (b"A: b\n\n", {b"x-spam-flag": 1})


def test_only_edits_that_the_mta_allows_are_made():
    session = new_session()
    (mail,), _ = play(offer(actions=0), message([(b"X-Spam-Flag", b"NO")]), session=session)
    outcome = Outcome(Verdict(7.0, 5.0, 0.99, True, False, "site", 2.0, 1.0))
    assert verdict_reply(mail, outcome, "X-Spam", session.agreement.actions) == CONTINUE
