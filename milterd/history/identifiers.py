"""The name under which the history knows a message: its Message-ID (RFC 5322, section 3.6.4)."""

from collections.abc import Sequence

from xxhash import xxh3_64_hexdigest

from milterd.core.text.message import Field

MAX_ID = 250
STAND_IN = "@no-message-id.invalid"
_DESCRIPTIVE = ("from", "date", "to")  # not the Subject, which may get a tag


def bare_id(text: str) -> str:
    """Without angle brackets or a comment, however it was written or typed."""
    text = text[: 4 * MAX_ID]
    inside = text.partition("<")[2].partition(">")[0] if "<" in text else text
    return "".join(inside.split())[:MAX_ID]


def shown_id(message_id: str) -> str:
    return message_id and f"<{message_id}>"


def message_id_of(fields: Sequence[Field]) -> str:
    """A message that has none gets a stand-in, which stays the same once it is in a mailbox."""
    for name, value in fields:
        if name == "message-id" and (found := bare_id(value)):
            return found if found.isascii() else found.encode("latin-1", "replace").decode(errors="replace")
    described = "".join("".join(value.split()) for name, value in fields if name in _DESCRIPTIVE)
    return xxh3_64_hexdigest(described.encode(errors="replace")) + STAND_IN
