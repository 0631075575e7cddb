"""Hands copies to the next hop over SMTP, pipelined (RFC 2920), on connections that are reused."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from milterd.config.endpoint import Endpoint
from milterd.lmtp.smtp_client import Reply, SmtpClient
from milterd.lmtp.wire import Path, xforward_commands

CONNECT_SECONDS = 10
COMMAND_SECONDS = 30
# Giving up on a message that the next hop then accepts makes a duplicate, so this one is long.
MESSAGE_SECONDS = 240
KEEP_SECONDS = 5  # each idle connection ties up a process of the next hop
MAX_IDLE = 10  # as many as Postfix opens to us


class Envelope(NamedTuple):
    xforward: Mapping[str, str]
    sender: Path
    recipient: Path


class NextHop:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._idle: dict[SmtpClient, asyncio.TimerHandle] = {}

    async def send(self, envelope: Envelope, content: Sequence[bytes | memoryview]) -> Reply:
        """The reply to the dot-stuffed `content`, or the refusal before it. OSError if there is neither."""
        client, reply = await self._begin(envelope)
        try:
            if reply.code == 354:
                client.write([*content, b".\r\n"])
                reply = await client.reply(MESSAGE_SECONDS)
            elif reply.code < 400:
                raise ConnectionError(f"it answers DATA with {reply}")
        except BaseException:
            client.transport.abort()
            raise
        if reply.code == 250:
            self._keep(client)
        else:
            client.transport.abort()  # in whatever state it is, this ends the transaction
        return reply

    async def _begin(self, envelope: Envelope) -> tuple[SmtpClient, Reply]:
        """A kept connection may have gone stale. No content has been sent, so a new try is safe."""
        if self._idle:
            client, timer = self._idle.popitem()
            timer.cancel()
            try:
                if client.is_ready and (reply := await _open_transaction(client, envelope)).code == 354:
                    return client, reply
            except ConnectionError:
                pass
            client.transport.abort()
        client = await self._connect()
        return client, await _open_transaction(client, envelope)

    async def _connect(self) -> SmtpClient:
        loop, (host, port, path) = asyncio.get_running_loop(), self.endpoint
        async with asyncio.timeout(CONNECT_SECONDS):
            if path is None:
                _, client = await loop.create_connection(SmtpClient, host, port)
            else:
                _, client = await loop.create_unix_connection(SmtpClient, path)
        return client

    def _keep(self, client: SmtpClient) -> None:
        if len(self._idle) < MAX_IDLE:
            self._idle[client] = client.loop.call_later(KEEP_SECONDS, self._retire, client)
        else:
            client.quit()

    def _retire(self, client: SmtpClient) -> None:
        del self._idle[client]
        client.quit()


async def _open_transaction(client: SmtpClient, envelope: Envelope) -> Reply:
    """The reply to DATA, or the first refusal. XFORWARD only informs logs, so it may be refused."""
    try:
        if not client.greeted:
            await client.greet(COMMAND_SECONDS)
        offers = client.extensions
        optional = list(xforward_commands(envelope.xforward, offers.get("XFORWARD", [])))
        mail, rcpt = (
            envelope.sender.command("MAIL FROM", offers),
            envelope.recipient.command("RCPT TO", offers),
        )
        commands = [*optional, mail, rcpt, "DATA"]
        if pipelined := "PIPELINING" in offers:
            client.send(commands)
        for number, command in enumerate(commands):
            if not pipelined:
                client.send([command])
            reply = await client.reply(COMMAND_SECONDS)
            if reply.code >= 400 and number >= len(optional):
                break
    except BaseException:
        client.transport.abort()
        raise
    return reply
