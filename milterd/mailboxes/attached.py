"""The messages that a forwarded report carries as attachments.

Anyone can write to a mailbox for reports, so only those of the site's own users are taken.
"""

import email
from collections.abc import Iterator
from email.message import Message

from milterd.core.delivery import Delivery
from milterd.core.senders.sender import Sender
from milterd.core.settings import Settings
from milterd.core.text.reading import read_message
from milterd.mailboxes.mail import Mail, SourceError


def attached_messages(report: Mail, settings: Settings) -> list[Mail]:
    """Only the outermost: what they carry themselves is part of them."""
    if doubt := _doubt_about(report, settings):
        raise SourceError(f"{report.source}: not learned, since {doubt}")
    try:
        raws = list(_attached(email.message_from_bytes(report.raw)))
    except RecursionError:
        raise SourceError(f"{report.source}: its parts are nested too deeply") from None
    if not raws:
        raise SourceError(f"{report.source}: no message is attached; it must be forwarded as an attachment")
    return [report._replace(raw=raw) for raw in raws]


def _doubt_about(report: Mail, settings: Settings) -> str:
    """No mail from outside gets into a mailbox without a Received header that shows it."""
    sender = Sender(Delivery(report.raw), read_message(report.raw).fields, settings.trust)
    if not sender.hop and (sender.is_own or sender.arrival.has_logged_in or not settings.trust.domains):
        return ""
    if not sender.is_own:
        return f"its sender {sender.address or '<>'} is no user who logged in, and not in trust.domains"
    if sender.checks.result != "pass":
        return f"it came from outside the site, and nothing proves that {sender.address} sent it"
    return ""


def _attached(part: Message) -> Iterator[bytes]:
    if part.get_content_type() in ("message/rfc822", "message/global"):
        yield _inner(part)
    elif part.is_multipart():
        for child in part.get_payload():
            if isinstance(child, Message):
                yield from _attached(child)
    elif (part.get_filename() or "").lower().endswith(".eml"):
        yield _decoded(part)


def _inner(part: Message) -> bytes:
    inner = part.get_payload(0)
    assert isinstance(inner, Message)
    raw = inner.as_bytes(policy=inner.policy.clone(max_line_length=0))
    # RFC 2046 forbids encoding such a part, but mail clients do, and the parser leaves it encoded.
    wrapper = Message()
    wrapper["Content-Transfer-Encoding"] = str(part.get("Content-Transfer-Encoding", "")).strip()
    wrapper.set_payload(raw.decode("ascii", "surrogateescape"))
    return _decoded(wrapper)


def _decoded(part: Message) -> bytes:
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""
