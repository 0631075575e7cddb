"""The two sides of the filter, at the level of bytes: an LMTP client, and a next hop that can misbehave."""

import asyncio
import socketserver
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from milterd.config.endpoint import parse_endpoint
from tests.servers.process import connect, free_address

EVERYTHING = ("PIPELINING", "8BITMIME", "SMTPUTF8", "DSN", "XFORWARD NAME ADDR PROTO HELO IDENT")


class Client:
    def __init__(self, address):
        self.socket = connect(address)
        self.reader = self.socket.makefile("rb")
        assert self.reply().startswith("220 ")
        self.offers = self.say("LHLO mx.example.com")[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reader.close()
        self.socket.close()

    def reply(self):
        """Empty once the filter has hung up."""
        lines = [self.reader.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self.reader.readline())
        return b"".join(lines).decode()

    def say(self, *commands):
        self.socket.sendall("".join(f"{command}\r\n" for command in commands).encode())
        return [self.reply() for _ in commands]

    def begin(self, *recipients):
        replies = self.say("MAIL FROM:<s@example.org>", *(f"RCPT TO:<{r}>" for r in recipients), "DATA")
        assert replies[-1].startswith("354 "), replies

    def finish(self, message, count=1):
        """The codes of the replies."""
        self.socket.sendall(message.replace(b"\n.", b"\n..") + b".\r\n")
        return [self.reply()[:3] for _ in range(count)]

    def send(self, message, *recipients):
        self.begin(*recipients)
        return self.finish(message, len(recipients))


class Copy(NamedTuple):
    commands: list[str]
    content: bytes


class NextHop(socketserver.ThreadingTCPServer):
    """`answer` sees each command, and each content as bytes. It returns a reply, "" to hang up, or None."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Session)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.offers, self.answer = EVERYTHING, lambda heard: None
        self.copies, self.connections = [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.append(self.connection)
        with suppress(ConnectionError):
            self.wfile.write(b"220 hop\r\n")
            commands = []
            for line in self.rfile:
                command = line.decode().removesuffix("\r\n")
                if command.startswith("EHLO"):
                    self._answer(
                        command, "".join(f"250-{x}\r\n" for x in ("hop", *self.server.offers)) + "250 "
                    )
                elif command != "DATA":
                    commands.append(command)
                    self._answer(command, "250 ok")
                elif self._answer(command, "354 go on"):
                    self._receive(commands)
                    commands = []

    def _receive(self, commands):
        lines = []
        while (line := self.rfile.readline()) != b".\r\n":
            if not line:
                raise ConnectionResetError
            lines.append(line.removeprefix(b"."))
        copy = Copy(commands, b"".join(lines))
        self._answer(copy.content, "250 queued as 4CD", lambda: self.server.copies.append(copy))

    def _answer(self, heard, usual, accept=str):
        reply = self.server.answer(heard)
        if reply == "":
            raise ConnectionResetError
        if reply is None:
            accept()
        self.wfile.write(f"{reply or usual}\r\n".encode())
        return reply is None


class Gate:
    """Forwards connections to `target`. While it is shut, they are cut and new ones are refused."""

    def __init__(self, target):
        self.address, self._target = free_address(), parse_endpoint(target)
        self._loop, self._writers = asyncio.new_event_loop(), set()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def __enter__(self):
        self._run(self._open())
        return self

    def __exit__(self, *_):
        self._run(self._shut())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def shut_for(self, seconds):
        self._run(self._shut())
        time.sleep(seconds)
        self._run(self._open())

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _open(self):
        self._server = await asyncio.start_server(self._forward, *parse_endpoint(self.address)[:2])

    async def _shut(self):
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()
        await asyncio.sleep(0.01)

    async def _forward(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*self._target[:2])
        await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader, writer):
        self._writers.add(writer)
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        self._writers.remove(writer)
        writer.close()
