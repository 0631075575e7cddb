"""One message of the starter's training mail, whatever its source."""

from collections.abc import Sequence
from email.message import EmailMessage
from typing import NamedTuple


class Mail(NamedTuple):
    raw: bytes
    is_spam: bool
    language: str = ""  # an ISO 639 code, where the source says
    links: Sequence[str] = ()  # host names, besides those in `raw`


def composed(subject: str, text: str, is_spam: bool, language: str) -> Mail:
    message = EmailMessage()
    message["Subject"] = " ".join(subject.split())
    message.set_content(text, cte="8bit")
    return Mail(message.as_bytes(), is_spam, language)
