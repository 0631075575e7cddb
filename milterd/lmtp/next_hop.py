"""Hands copies to the next hop over SMTP, pipelined (RFC 2920), on connections that are reused.

SMTP has no way to ask for two things that the filter needs. So it asks by its name in EHLO, which the
lines of conf/postfix/filter.master.cf turn into Postfix's access(5) actions:

    hold.milterd.invalid                  HOLD the copy
    bob=example.com.to.milterd.invalid    REDIRECT the copy to bob@example.com

With the second, RCPT can name the alias that the message was sent to. Postfix then shows that alias in
X-Original-To and in its log, as it does without a filter.
"""

import asyncio
import re
import socket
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
RETURN_PORT = "milterd-return"  # in the banner of a next hop that has those lines
HOLD_NAME = "hold.milterd.invalid"
PLAIN_ADDRESS = re.compile(r"[\w.+='-]{1,64}@[a-z0-9.-]{1,160}", re.ASCII | re.IGNORECASE)


class Envelope(NamedTuple):
    xforward: Mapping[str, str]
    sender: Path
    recipient: Path
    alias: str = ""  # that led to the recipient
    hold: bool = False


class NextHop:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._idle: dict[SmtpClient, asyncio.TimerHandle] = {}

    async def send(self, envelope: Envelope, content: Sequence[bytes | memoryview]) -> Reply:
        """The reply to the dot-stuffed `content`, or the refusal before it. OSError if there is neither."""
        reply = await self._try(envelope, content)
        if reply.command.startswith("MAIL") and reply.code in (500, 501):
            # Postfix takes any sender from sendmail(1), but over SMTP none that a bounce could not reach.
            envelope = envelope._replace(sender=envelope.sender._replace(address=""))
            reply = await self._try(envelope, content)
        if envelope.alias and reply.command.startswith(
            f"RCPT TO:<{envelope.alias}>"
        ):  # as before Postfix 3.7
            reply = await self._try(envelope._replace(alias=""), content)
        return reply

    async def _try(self, envelope: Envelope, content: Sequence[bytes | memoryview]) -> Reply:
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
        name, recipient = _request(envelope, await client.await_banner(COMMAND_SECONDS))
        await client.say_hello(name, COMMAND_SECONDS)
        offers = client.extensions
        optional = list(xforward_commands(envelope.xforward, offers.get("XFORWARD", [])))
        mail, rcpt = (
            envelope.sender.command("MAIL FROM", offers),
            recipient.command("RCPT TO", offers),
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
    return reply._replace(command=command)


def _request(envelope: Envelope, banner: str) -> tuple[str, Path]:
    """The name for EHLO, and the recipient for RCPT."""
    recipient, alias = envelope.recipient, envelope.alias
    if envelope.hold:
        return HOLD_NAME, recipient
    if (
        RETURN_PORT in banner
        and PLAIN_ADDRESS.fullmatch(alias)
        and PLAIN_ADDRESS.fullmatch(recipient.address)
    ):
        return recipient.address.replace("@", "=") + ".to.milterd.invalid", recipient._replace(address=alias)
    return socket.gethostname(), recipient
