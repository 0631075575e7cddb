"""A message as it reaches milterd, by any way. What a way does not tell stays at its default."""

from typing import NamedTuple


class Client(NamedTuple):
    """Whoever handed the message to the site's MTA, as the MTA saw them."""

    address: str = ""  # without Sendmail's "IPv6:"
    name: str = ""  # its reverse name, if that leads back to the address
    helo: str = ""
    is_ours: bool = False  # a user who has logged in, a program on this host, or see outgoing.py
    server: str = ""  # the MTA's own host name


class Envelope(NamedTuple):
    sender: str | None = None  # empty for a bounce
    recipients: tuple[str, ...] = ()  # none stands for the site
    queue_id: str = ""
    may_reject: bool = False  # only a milter can, and only if it knows of every recipient


class Delivery(NamedTuple):
    content: bytes  # the headers and the body. A milter's lacks the MTA's own Received header
    envelope: Envelope = Envelope()
    connection: Client = Client()
