"""Plays mail to any milter as Postfix does, for tests and benchmarks.

    with MilterClient("127.0.0.1:8895") as client:
        answer = client.send(raw, ["ann@example.com"])
    print(answer.action, answer.header("X-Spam-Status"))

One client is one SMTP session. It leaves out the steps that the milter declines, waits only for the
replies that it promised, and sends the macros that it asked for. Like Postfix, it leaves Nagle's
algorithm on, and writes only when it needs a reply or hands the socket from smtpd to cleanup.
"""

import re
import socket
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from milterd.config.endpoint import parse_endpoint

POSTFIX_OFFER = (6, 0x1FF, 0x1FFFFF)  # version, actions, steps
LEADING_SPACE = 0x100000
CHUNK = 65535
ACTIONS = {b"c": "continue", b"a": "accept", b"r": "reject", b"t": "tempfail", b"d": "discard", b"s": "skip"}


class Step(NamedTuple):
    declined: int  # the flag that leaves it out
    unanswered: int  # the flag that waives its reply
    stage: int  # whose macros precede it


STEPS = {
    b"C": Step(0x01, 0x1000, 0),
    b"H": Step(0x02, 0x2000, 1),
    b"M": Step(0x04, 0x4000, 2),
    b"R": Step(0x08, 0x8000, 3),
    b"T": Step(0x200, 0x10000, 4),
    b"L": Step(0x20, 0x80, 6),
    b"N": Step(0x40, 0x40000, 6),
    b"B": Step(0x10, 0x80000, 5),
    b"E": Step(0, 0, 5),
}
DEFAULT_MACROS = {
    0: b"j {daemon_name} {daemon_addr} v _",
    1: b"{tls_version} {cipher} {cipher_bits} {cert_subject} {cert_issuer}",
    2: b"i {auth_type} {auth_authen} {auth_author} {mail_addr} {mail_host} {mail_mailer}",
    3: b"i {rcpt_addr} {rcpt_host} {rcpt_mailer}",
    4: b"i",
    5: b"i",
    6: b"i",
}
CLIENT_NAME, CLIENT_ADDRESS = b"client.example.org", b"192.0.2.25"
SESSION_MACROS = {
    b"j": b"mx.example.com",
    b"{daemon_name}": b"mx.example.com",
    b"{daemon_addr}": b"192.0.2.1",
    b"v": b"Postfix 3.7.11",
    b"{client_port}": b"32768",
    b"{client_resolve}": b"OK",
    b"_": b"%b [%b]" % (CLIENT_NAME, CLIENT_ADDRESS),
}
HEADER_FIELD = re.compile(rb"([!-9;-~]+)[ \t]*:(.*(?:\n[ \t].*)*)(?:\n|\Z)")


class Content(NamedTuple):
    """A message as an MTA splits it. Make it ahead with `split_message`, to keep that out of a timing."""

    headers: list[tuple[bytes, bytes]]
    body: bytes


class Answer(NamedTuple):
    action: str  # one of ACTIONS
    reply: str  # the SMTP reply, if the milter gave one
    added: list[tuple[str, str]]
    changed: list[tuple[str, int, str]]  # name, index and value, which is empty to delete the header

    def header(self, name: str) -> str | None:
        return next((value for added, value in self.added if added.lower() == name.lower()), None)


def packet(command: bytes, payload: bytes = b"") -> bytes:
    return (len(payload) + 1).to_bytes(4) + command + payload


def split_message(raw: bytes) -> Content:
    """The first line that is no header begins the body. An mbox From line is dropped."""
    text = raw.replace(b"\r\n", b"\n")
    position, headers = text.find(b"\n") + 1 if text.startswith(b"From ") else 0, []
    while field := HEADER_FIELD.match(text, position):
        headers.append((field[1], field[2].partition(b"\0")[0]))
        position = field.end()
    return Content(headers, text[position:].removeprefix(b"\n").replace(b"\n", b"\r\n"))


class MilterClient:
    def __init__(
        self,
        address: str,
        offer: tuple[int, int, int] = POSTFIX_OFFER,
        timeout: float = 60,
        client_address: str = CLIENT_ADDRESS.decode(),
        client_name: str = CLIENT_NAME.decode(),
        helo: str = CLIENT_NAME.decode(),
    ) -> None:
        endpoint = parse_endpoint(address)
        if endpoint.path is None:
            self.socket = socket.create_connection((endpoint.host, endpoint.port), timeout)
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(endpoint.path)
            self.socket.settimeout(timeout)
        self._replies = self.socket.makefile("rb")
        self._unsent = [packet(b"O", struct.pack("!III", *offer))]
        self._skipped: bytes | None = None  # the step of which the milter wants no more
        self._agree(self._read()[1])
        self._set_macros(SESSION_MACROS)
        family = b"6" if ":" in client_address else b"4"
        self._early = self._step(
            b"C", b"%b\0%b\x80\x00%b\0" % (client_name.encode(), family, client_address.encode())
        )
        self._early = self._early or self._step(b"H", helo.encode() + b"\0")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._unsent.append(packet(b"Q"))
        try:
            self.flush()
        except OSError:
            pass  # the milter has hung up first
        finally:
            self._replies.close()
            self.socket.close()

    def send(self, message: bytes | Content, *envelope: Any, **details: Any) -> Answer:
        """Takes the arguments of `begin`."""
        self.begin(message, *envelope, **details)
        return self.finish()

    def begin(
        self,
        message: bytes | Content,
        recipients: Sequence[str] = ("user@example.com",),
        sender: str = "sender@example.org",
        login: str | None = None,
        queue_id: str = "4F2A81C0D3",
    ) -> None:
        """All of a message but its end. What needs no reply waits for `flush` or `finish`."""
        content = split_message(message) if isinstance(message, bytes) else message
        self._set_macros({**SESSION_MACROS, b"{mail_addr}": sender.encode()})
        if login:
            self._set_macros({**self._macros, b"{auth_type}": b"PLAIN", b"{auth_authen}": login.encode()})
        self._verdict = self._early or self._step(b"M", b"<%b>\0" % sender.encode())
        for recipient in recipients:
            self._set_macros({**self._macros, b"{rcpt_addr}": recipient.encode()})
            self._verdict = self._verdict or self._step(b"R", b"<%b>\0" % recipient.encode())
        self._set_macros({**self._macros, b"i": queue_id.encode()})
        self._verdict = self._verdict or self._step(b"T")
        self.flush()
        for command, payload in self._content_steps(content):
            self._verdict = self._verdict or self._step(command, payload)

    def finish(self) -> Answer:
        if not self._verdict:
            self._unsent += [self._macro_packet(b"E"), packet(b"E")]
        answer = self._verdict or self._answer()
        self._unsent.append(packet(b"A"))
        self._skipped = None
        return answer

    def flush(self) -> None:
        unsent, self._unsent = b"".join(self._unsent), []
        if unsent:
            self.socket.sendall(unsent)

    def _agree(self, options: bytes) -> None:
        self.version, self.actions, self.steps = struct.unpack_from("!III", options)
        self._macro_names, lists = dict(DEFAULT_MACROS), options[12:]
        while lists:
            stage, (names, _, lists) = int.from_bytes(lists[:4]), lists[4:].partition(b"\0")
            self._macro_names[stage] = names or DEFAULT_MACROS[stage]

    def _content_steps(self, content: Content) -> Iterator[tuple[bytes, bytes]]:
        if not self.steps & STEPS[b"L"].declined:
            for name, value in content.headers:
                yield (
                    b"L",
                    b"%b\0%b\0" % (name, value if self.steps & LEADING_SPACE else value.removeprefix(b" ")),
                )
        yield b"N", b""
        if not self.steps & STEPS[b"B"].declined:
            for start in range(0, len(content.body), CHUNK):
                yield b"B", content.body[start : start + CHUNK]

    def _set_macros(self, macros: Mapping[bytes, bytes]) -> None:
        self._macros = dict(macros)
        self._macro_packets: dict[bytes, bytes] = {}

    def _macro_packet(self, command: bytes) -> bytes:
        if command not in self._macro_packets:
            names = self._macro_names[STEPS[command].stage].split()
            pairs = [b"%b\0%b\0" % (name, self._macros[name]) for name in names if name in self._macros]
            self._macro_packets[command] = packet(b"D", command + b"".join(pairs))
        return self._macro_packets[command]

    def _step(self, command: bytes, payload: bytes = b"") -> Answer | None:
        """An answer, if the milter says anything but "continue"."""
        step = STEPS[command]
        if command == self._skipped:
            return None
        if not (command == b"N" and self.steps & step.declined):
            self._unsent.append(self._macro_packet(command))
        if self.steps & step.declined:
            return None
        self._unsent.append(packet(command, payload))
        answer = None if self.steps & step.unanswered else self._answer()
        self._skipped = command if answer and answer.action == "skip" else None
        return answer if answer and answer.action not in ("continue", "skip") else None

    def _answer(self) -> Answer:
        added, changed = [], []
        while True:
            command, payload = self._read()
            if command in ACTIONS:
                return Answer(ACTIONS[command], "", added, changed)
            if command == b"y":
                reply = payload.rstrip(b"\0").decode()
                return Answer("reject" if reply.startswith("5") else "tempfail", reply, added, changed)
            if command in b"him":
                name, value, _ = payload[0 if command == b"h" else 4 :].decode(errors="replace").split("\0")
                if command == b"m":
                    changed.append((name, int.from_bytes(payload[:4]), value.strip()))
                else:
                    added.append((name, value.strip()))

    def _read(self) -> tuple[bytes, bytes]:
        self.flush()
        data = self._replies.read(int.from_bytes(self._replies.read(4)))
        if not data:
            raise ConnectionError("the milter closed the connection")
        return data[:1], data[1:]
