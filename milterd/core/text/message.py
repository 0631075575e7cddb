"""What reading a message yields."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

Field: TypeAlias = tuple[str, str]  # a header's lower-case name, and its value with a character for each byte


class Message(NamedTuple):
    """What a mail client would show, decoded and bounded in size."""

    subject: str = ""
    body: str = ""  # what every client shows, in reading order
    headers: Mapping[str, str] = {}  # by lower-case name; only those that the sender's program writes
    links: Sequence[str] = ()  # host names
    traits: Sequence[str] = ()  # attachment types, and tricks such as hidden text
    doubtful: str = ""  # what only some clients show: it may raise a score, but never lower it
    doubtful_links: Sequence[str] = ()
    fields: Sequence[Field] = ()  # all of the message's own headers, from the top
    addresses: Sequence[str] = ()  # of the links and images in its HTML, as they are written
    origin: Sequence[str] = ()  # names for where it came from, which depend on whom the site trusts
    signs: Mapping[str, int] | None = None  # what is odd about it, with the points for each
    tag: str = ""  # a filter's, which was cut from the start of the subject

    @property
    def written_subject(self) -> str:
        return self.tag + self.subject
