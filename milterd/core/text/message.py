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
    origin: Sequence[str] = ()  # names for where it came from, which depend on whom the site trusts
    signs: Sequence[str] = ()  # names for what is odd about it
    tag: str = ""  # a filter's, which was cut from the start of the subject

    @property
    def written_subject(self) -> str:
        return self.tag + self.subject
