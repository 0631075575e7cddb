"""An SMTP server that keeps what an MTA delivers to it."""

from typing import NamedTuple

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP

from tests.servers.process import free_port, wait_until


class Delivery(NamedTuple):
    sender: str
    recipients: list[str]
    content: bytes


class _AnyLineLength(SMTP):
    line_length_limit = 1 << 26


class Sink(Controller):
    def __init__(self):
        super().__init__(self, hostname="127.0.0.1", port=free_port(), ready_timeout=30)
        self.deliveries = []
        self.start()

    def factory(self):
        return _AnyLineLength(self, hostname="sink.example", enable_SMTPUTF8=True, data_size_limit=None)

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.deliveries.append(Delivery(envelope.mail_from, envelope.rcpt_tos, envelope.original_content))
        return "250 kept"

    def take(self, count=1, explain=str):
        """Waits for the next deliveries, and forgets them."""
        wait_until(lambda: len(self.deliveries) >= count, f"{count} deliveries", explain=explain)
        return [self.deliveries.pop(0) for _ in range(count)]
