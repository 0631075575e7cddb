"""The messages that a forwarded report carries as attachments."""

import email
from collections.abc import Iterator
from email.message import Message

from milterd.mailboxes.files import Mail, SourceError


def attached_messages(report: Mail) -> list[Mail]:
    """Only the outermost: what they carry themselves is part of them."""
    try:
        raws = list(_attached(email.message_from_bytes(report.raw)))
    except RecursionError:
        raise SourceError(f"{report.source}: its parts are nested too deeply") from None
    if not raws:
        raise SourceError(f"{report.source}: no message is attached; it must be forwarded as an attachment")
    return [report._replace(raw=raw) for raw in raws]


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
