"""What must hold of each parser for any bytes, and valid inputs to start from. Opens no connection."""

import asyncio
import logging
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from random import Random
from typing import Any, NamedTuple

from milterd.core.delivery import Delivery
from milterd.core.outcome import Outcome, Verdict
from milterd.core.rewriting import unmark
from milterd.core.settings import Settings
from milterd.core.text.reading import read_message
from milterd.core.text.terms import named_terms, terms_of
from milterd.lmtp.content import Content, stuffed
from milterd.lmtp.next_hop import Envelope
from milterd.lmtp.relay import Relay
from milterd.lmtp.server import Filter
from milterd.lmtp.smtp_client import Reply
from milterd.lmtp.wire import XFORWARD_NAMES, parse_path, xforward_commands
from milterd.milter.protocol import Session
from milterd.milter.replies import verdict_reply as milter_reply
from milterd.milter.wire import ProtocolError
from milterd.serving.connections import Connections
from milterd.spamd.replies import verdict_reply
from milterd.spamd.requests import MAX_HEAD, RefusalError, Request, RequestParser, inflated
from tests.hostile_mail import FORMATS, plain
from tests.servers.milter_client import POSTFIX_OFFER, packet

PREFIX = "X-Spam"
OUTCOME = Outcome(Verdict(7.0, 5.0, 0.99, True, False, "site", 2.0, 1.0))
OWN_FIELD = re.compile(rb"x-spam-(flag|status|level)[ \t]*:", re.IGNORECASE)
SPAMD_LIMIT = 4096

logging.getLogger("mail.log").disabled = True  # as the daemon does


def pieces_of(data: bytes) -> Iterator[bytes]:
    """The same cuts for the same bytes, so that a finding can be repeated."""
    chance, start = Random(zlib.crc32(data)), 0
    while start < len(data):
        end = start + 1 + int(chance.expovariate(1 / (2 + len(data) // 20)))
        yield data[start:end]
        start = end


def check_rewriting(raw: bytes) -> None:
    """Against a reading line by line: only fields of our names go, and ours come as whole lines."""
    kept, in_head, in_own = [], True, False
    for line in re.findall(rb"[^\n]*\n|[^\n]+", raw):
        in_head = in_head and line not in (b"\n", b"\r\n")
        in_own = in_head and (in_own if line[:1] in b" \t" else bool(OWN_FIELD.match(line)))
        kept += [] if in_own else [line]
    message = unmark(raw, PREFIX)
    assert message.marked_head(()) + message.body == b"".join(kept), "more changed than our headers"
    again = unmark(message.marked_head([(f"{PREFIX}-Flag", "YES")]) + message.body, PREFIX)
    ending = message.newline if message.lead[-1:] not in b"\n" else b""
    assert again.marked_head(()) + again.body == b"".join(kept) + ending, "our header took in other text"


def check_text(raw: bytes) -> None:
    message = read_message(raw)
    terms = terms_of(message).tolist()
    assert terms == sorted(set(terms)), "the terms are not sorted and distinct"
    assert named_terms(message).keys() == set(terms), "the terms and their names differ"
    check_rewriting(raw)


def _milter_events(pieces: Sequence[bytes]) -> tuple[list[Any], bytes | None]:
    """The messages, and all replies unless the peer was refused."""
    session, mails, replies = Session(PREFIX, skip_data_step=False), [], b""
    try:
        for piece in pieces:
            while not session.ended:
                (reply, mail), piece = session.receive(piece), b""
                replies += reply
                if mail is None:
                    break
                mails.append(mail)
                replies += milter_reply(mail, OUTCOME, PREFIX, session.agreement.actions)
    except ProtocolError:
        return mails, None
    return mails, replies


def check_milter(data: bytes) -> None:
    mails, replies = whole = _milter_events([data])
    assert whole == _milter_events(list(pieces_of(data))), "whole and split differ"
    assert sum(len(mail.delivery.content) for mail in mails) <= 2 * len(data), "more came out than went in"
    while replies:
        length = int.from_bytes(replies[:4])
        assert 0 < length <= min(len(replies) - 4, 65535), "a reply is no packet"
        replies = replies[4 + length :]


def _spamd_request(pieces: Sequence[bytes]) -> tuple[Request | None, bytes]:
    """None for a refusal; and the bytes that had come by then."""
    parser, heard = RequestParser(SPAMD_LIMIT), b""
    with suppress(RefusalError):
        for piece in pieces:
            heard += piece
            if request := parser.feed(piece):
                return request, heard
        return parser.end(), heard
    return None, heard


def check_spamd(data: bytes) -> None:
    request, heard = _spamd_request(list(pieces_of(data)))
    assert request == _spamd_request([heard])[0], "whole and split differ"
    if request is None:
        return
    assert len(request.message) <= SPAMD_LIMIT
    if "compress" in request.headers:
        with suppress(RefusalError):
            request = request._replace(message=b"".join(inflated(request.message, SPAMD_LIMIT)))
            assert len(request.message) <= SPAMD_LIMIT
    head, _, body = b"".join(verdict_reply(request, OUTCOME, PREFIX)).partition(b"\r\n\r\n")
    length = re.search(rb"Content-length: (\d+)", head)
    assert length is None or int(length[1]) == len(body), "the reply has a false length"
    check_rewriting(request.message)


class LmtpSurroundings(asyncio.Transport):
    """Stands in for the client's socket, the screener and the next hop, and notes what each is given."""

    settings, endpoint = Settings(), None

    def __init__(self) -> None:
        super().__init__({"peername": "fuzz"})
        self.replies, self.closed = b"", False
        self.copies: list[tuple[Envelope, bytes]] = []
        self.faults: list[object] = []
        self.admit = Connections(self.settings.listen, self.error).admit

    def write(self, data: Any) -> None:
        self.replies += data

    def close(self) -> None:
        self.closed = True

    def is_closing(self) -> bool:
        return self.closed

    def error(self, kind: str, cause: object) -> None:
        self.faults += [] if kind == "protocol" else [cause]

    async def outcome_of_copies(self, delivery: Delivery) -> tuple[Outcome, Callable[[str], object]]:
        check_rewriting(delivery.content)
        return OUTCOME, str

    async def send(self, envelope: Envelope, content: Sequence[bytes]) -> Reply:
        self.copies.append((envelope, b"".join(content)))
        return Reply(250, ["queued"])


async def _lmtp_events(pieces: Sequence[bytes]) -> tuple[bytes, list[tuple[Envelope, bytes]]]:
    around: Any = LmtpSurroundings()
    server = Filter(Relay(around, around), "mx.example.com")
    server.connection_made(around)
    task = server._handler_coroutine
    for piece in (b"", *pieces):
        server.data_received(piece)
        while not (task.done() or server._reader._waiter):  # until it wants more
            await asyncio.sleep(0)
    server.connection_lost(None)
    await asyncio.wait([task])
    assert not around.faults, around.faults
    assert task.cancelled() or not task.exception(), task.exception()
    return around.replies, around.copies


def check_lmtp(data: bytes) -> None:
    run = _event_loop().run_until_complete
    replies, copies = whole = run(_lmtp_events([data]))
    assert whole == run(_lmtp_events(list(pieces_of(data)))), "whole and split differ"
    assert re.fullmatch(rb"([234]\d\d[ -][^\r\n]*\r\n)*", replies), "a reply is malformed or would bounce"
    assert replies.count(b"250 2.0.0 The next hop") == len(copies), "a copy and its 250 do not go together"
    for envelope, content in copies:
        _check_copy(envelope, content)
    content = Content()
    assert content.feed(stuffed(data + b"\r\n") + b".\r\nQUIT") == b"QUIT"
    assert re.sub(rb"(?<!\r)\n\.\.", b"\n.", content.take().raw) == data + b"\r\n", "dots came or went"


def _check_copy(envelope: Envelope, content: bytes) -> None:
    offers: dict[str, list[str]] = {"DSN": [], "8BITMIME": [], "SMTPUTF8": []}
    commands = list(xforward_commands(envelope.xforward, list(XFORWARD_NAMES)))
    for verb, path in (("MAIL FROM", envelope.sender), ("RCPT TO", envelope.recipient)):
        commands.append(path.command(verb, offers))
        relayed = parse_path(verb[5:], commands[-1][5:])
        assert relayed is not None, "a relayed command does not parse"
        assert relayed.address == path.address, "an address changed"
    assert not re.search(r"[\r\n\0]", "".join(commands)), "a command could pass for two"
    assert content.endswith(b"\r\n"), "the next hop would never see the final dot"
    assert not re.search(rb"(\A|\n)\.\r?\n", content), "the next hop would end the message early"


_event_loop = cache(asyncio.new_event_loop)

PLAIN = b"From: a@example.org\r\nX-Spam-Flag: YES\r\n folded\r\nSubject: =?utf-8?q?h=C3=A9?=\r\n\r\n..Hi\r\n"
MULTIPART = (
    b'From a Mon\nContent-Type: multipart/alternative; boundary="b"\n\n--b\n'
    b"Content-Type: text/plain; charset=gb2312\nContent-Transfer-Encoding: base64\n\nxOO6w8rAvec=\n--b\n"
    b"Content-Type: text/html; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n\n"
    b'<p style=3D"display:none">x</p><a href=3D"http://a.example/">V&#105;=D0=B0gra</a>=\n\n--b\n'
    b"Content-Type: message/rfc822\nContent-Disposition: attachment; filename=a.eml\n\n%b--b--\n" % PLAIN
)
MILTER_MESSAGE = b"".join(
    packet(step[:1], step[1:])
    for step in (
        *(b"DM{auth_authen}\0ann\0", b"M<a@example.org>\0", b"R<b@example.com>\0NOTIFY=NEVER\0", b"T", b"DL"),
        *(
            b"LSubject\0hi\0",
            b"LX-Spam-Flag\0YES\0",
            b"LTo\0b\n\tc\0",
            b"N",
            b"BHi\r\n",
            b"DEi\0004F\0",
            b"E",
        ),
    )
)
MILTER_SEEDS = [
    packet(b"O", struct.pack("!III", *offer)) + packet(b"H", b"a\0") + MILTER_MESSAGE + packet(end) + more
    for offer, end, more in ((POSTFIX_OFFER, b"Q", b""), ((2, 0x3F, 0x7F), b"A", MILTER_MESSAGE))
]
LMTP_SEEDS = [
    b"LHLO mx\r\nXFORWARD NAME=a IDENT=4F\r\nMAIL FROM:<> BODY=8BITMIME ENVID=x\r\n"
    b'RCPT TO:<"a b"@example.com> ORCPT=rfc822;a+2B\r\nRCPT TO:<c@example.com>\r\nDATA\r\n%b.\r\n%b' % pair
    for pair in (
        (PLAIN, b"RSET\r\nNOOP\r\nQUIT\r\n"),
        (
            b"Received: from a\r\n\tby b with ESMTPSA id 4F\r\n",
            b"MAIL FROM:<a>\r\nRCPT TO:<b>\r\nDATA\r\n.\r\n",
        ),
    )
]
SPAMD_SEEDS = [
    b"PING SPAMC/1.5\r\n\r\n",
    b"HEADERS SPAMC/1.4\r\nUser: ann\r\n\r\n" + PLAIN,
    *(
        b"%b\r\nContent-length: %d\r\n\r\n%b" % (head, len(message), message)
        for head, message in (
            (b"PROCESS SPAMC/1.5\r\nUser: ann", PLAIN),
            (b"REPORT SPAMC/1.2", MULTIPART),
            (b"CHECK SPAMC/1.5\r\nUser: " + b"a" * (MAX_HEAD - 50), b"b" * SPAMD_LIMIT),
            (b"CHECK SPAMC/1.5\r\nCompress: zlib", zlib.compress(bytes(SPAMD_LIMIT))),
            (b"SYMBOLS SPAMC/1.5\r\nCompress: zlib", zlib.compress(PLAIN)),
            (b"TELL SPAMC/1.5\r\nMessage-class: spam\r\nSet: local", PLAIN),
        )
    ),
]
# The fuzzer cannot see into regular expressions, so it is told the words that they look for.
WORDS = sorted(
    {*re.findall(rb"[\w-]{3,}[:= ]?", b" ".join([MULTIPART, *LMTP_SEEDS, *SPAMD_SEEDS[:4]]))}
    | {b"\r\n", b"\r\n.\r\n", b"\n\n", b"X-Spam-Level :", b"\nFrom ", b"utf-16", b"utf-7", b"\xff\xfe"}
)


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: list[bytes]


TARGETS = {
    "milter": Target(check_milter, MILTER_SEEDS),
    "lmtp": Target(check_lmtp, LMTP_SEEDS),
    "spamd": Target(check_spamd, SPAMD_SEEDS),
    "text": Target(check_text, [PLAIN, MULTIPART, *(plain(*each) for each in FORMATS)]),
}
