"""One SMTP connection to the next hop. Any fault is an OSError, after which it is of no more use."""

import asyncio
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple, cast

MAX_UNREAD = 64 * 1024  # a reply line may have 512 bytes


class Reply(NamedTuple):
    code: int
    lines: list[str]
    command: str = ""  # that it answers, if it comes before the content

    def __str__(self) -> str:
        return f"{self.code} {self.lines[-1]}"


class SmtpClient(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.extensions: dict[str, list[str]] = {}
        self.banner: str | None = None
        self._helo_name = ""
        self.loop = asyncio.get_running_loop()
        self._replies: deque[Reply] = deque()
        self._lines: list[str] = []
        self._partial = b""
        self._received = 0
        self._fault: OSError | None = None
        self._arrival: asyncio.Future[None] | None = None

    async def await_banner(self, seconds: float) -> str:
        if self.banner is None:
            if (reply := await self.reply(seconds)).code != 220:
                raise ConnectionError(f"it greets with {reply}")
            self.banner = reply.lines[-1]
        return self.banner

    async def say_hello(self, name: str, seconds: float) -> None:
        """Unless it has already, by that name."""
        if name == self._helo_name:
            return
        self.send([f"EHLO {name}"])
        if (reply := await self.reply(seconds)).code != 250:
            raise ConnectionError(f"it greets with {reply}")
        offers = (line.upper().split() for line in reply.lines[1:])
        self.extensions = {words[0]: words[1:] for words in offers if words}
        self._helo_name = name

    @property
    def is_ready(self) -> bool:
        """False also after a reply that nobody asked for, such as 421 before a shutdown."""
        return not (self._fault or self._replies or self._lines or self._partial)

    def send(self, commands: Iterable[str]) -> None:
        self.write(["\r\n".join([*commands, ""]).encode(errors="surrogateescape")])

    def write(self, pieces: Iterable[bytes | memoryview]) -> None:
        if self._fault or self.transport.is_closing():
            raise self._fault or ConnectionResetError("it closed the connection")
        self._received = 0
        self.transport.writelines(pieces)

    async def reply(self, seconds: float) -> Reply:
        if not (self._replies or self._fault):
            self._arrival = self.loop.create_future()
            timer = self.loop.call_later(seconds, self._time_out, seconds)
            try:
                await self._arrival
            finally:
                timer.cancel()
        if self._fault and not self._replies:
            raise self._fault
        return self._replies.popleft()

    def quit(self) -> None:
        if not self.transport.is_closing():
            self.transport.write(b"QUIT\r\n")
            self.transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._fail(ConnectionResetError("it closed the connection"))

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > MAX_UNREAD:
            return self._fail(ConnectionError("its reply has no end"))
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            if not line[:3].isdigit():
                return self._fail(ConnectionError("it does not speak SMTP"))
            self._lines.append(line[4:].decode(errors="replace").rstrip())
            if line[3:4] != b"-":
                self._replies.append(Reply(int(line[:3]), self._lines))
                self._lines = []
        return self._wake() if self._replies else None

    def _time_out(self, seconds: float) -> None:
        self._fail(TimeoutError(f"no reply in {seconds:g} s"))

    def _fail(self, fault: OSError) -> None:
        self._fault = self._fault or fault
        self.transport.abort()
        self._wake()

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)
