"""Puts a message together from the pieces that an MTA sends, within limits."""

from collections import Counter
from collections.abc import Mapping
from io import BytesIO
from typing import NamedTuple

from milterd.core.delivery import Client, Delivery, Envelope
from milterd.core.rewriting import own_names_in
from milterd.milter.wire import LOGIN_MACRO, QUEUE_ID_MACRO, address_in

MAX_RECIPIENTS = 1000  # that are kept; Postfix's default limit
RECIPIENT_BYTES = 400  # at most, to keep one


class Mail(NamedTuple):
    """The event that a message is complete."""

    delivery: Delivery
    forged: Mapping[bytes, int]  # how many headers it has of each of our names
    has_all_headers: bool


class Assembly:
    def __init__(self, sender: str | None, macros: Mapping[str, str]) -> None:
        """`macros` are those of MAIL."""
        self.queue_id = macros.get(QUEUE_ID_MACRO, "")  # Sendmail's default place for it
        self.is_full = False  # set it to have the rest read but not kept
        self.size = 0  # of what is kept
        self._sender, self._has_login = sender, bool(macros.get(LOGIN_MACRO))
        self._recipients: list[str] = []
        self._forged: Mapping[bytes, int] = {}
        self._content, self._has_body = BytesIO(), False
        self._has_all_recipients = self._has_all_headers = True

    def add_recipient(self, payload: bytes) -> None:
        if self.is_full or len(self._recipients) == MAX_RECIPIENTS:
            self._has_all_recipients = False
        else:
            self._recipients.append(address_in(payload))
            self.size += RECIPIENT_BYTES

    def add_headers(self, fields: list[bytes], prefix: str) -> None:
        """Each field is a name, a NUL and a value."""
        lines = b"\n".join(fields).replace(b"\0", b": ") + b"\n"
        if forged := own_names_in(lines, prefix):
            self._forged = Counter(self._forged) + Counter(forged) if self._forged else Counter(forged)
        if self.is_full:
            self._has_all_headers = False
        else:
            self.size += self._content.write(lines)

    def add_body(self, chunk: bytes) -> None:
        if not self._has_body:
            self._has_body = True
            self._content.write(b"\n")
        if not self.is_full:
            self.size += self._content.write(chunk)

    def finish(self, client: Client) -> Mail:
        envelope = Envelope(self._sender, tuple(self._recipients), self.queue_id, self._has_all_recipients)
        client = client._replace(is_ours=True) if self._has_login else client
        return Mail(Delivery(self._content.getvalue(), envelope, client), self._forged, self._has_all_headers)
