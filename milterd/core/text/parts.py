"""Which parts of a message every client shows, and what format each is in.

A part is doubtful if it is attached, or an alternative that most clients pass over (RFC 2046, 5.1.4),
or lies beside the root of a multipart/related (RFC 2387). A client opens an attachment by its name or
its content as readily as by its type, so all three are asked.
"""

import re
from collections.abc import Iterator
from enum import IntEnum

from milterd.core.text.content_type import Label
from milterd.core.text.mime import MESSAGE_TYPES, Part

SNIFFED_BYTES = 1024


class Role(IntEnum):
    SHOWN = 0
    CONTESTED = 1  # HTML before a plain alternative: some clients take the last, and some the richest
    ALTERNATIVE = 2
    ATTACHED = 3


_TYPES = {
    **dict.fromkeys(("text/html", "application/xhtml+xml", "image/svg+xml", "text/x-amp-html"), "page"),
    **dict.fromkeys(("text/calendar", "text/x-vcalendar", "application/ics"), "calendar"),
    **dict.fromkeys(("application/pkcs7-mime", "application/x-pkcs7-mime"), "smime"),
    **dict.fromkeys(MESSAGE_TYPES, "message"),
}
_EXTENSIONS = {
    **dict.fromkeys(("htm", "html", "shtml", "shtm", "xhtml", "xht", "hta", "svg"), "page"),
    **dict.fromkeys(("eml", "mht", "mhtml"), "message"),
    "ics": "calendar",
    "p7m": "smime",
}
_MAGIC = (  # compiled on first use, since most mail has no attachment
    rb"(?P<tnef>\x78\x9f\x3e\x22)|(?P<pdf>(?s:.*?)%PDF-)|(?P<rtf>\{\\rtf)|(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*+(?i:"
    rb"(?P<calendar>begin:vcalendar)|(?P<page>(?:<\?xml[^>]*+>\s*+)?"
    rb"<(?:!doctype\s++(?:html|svg)|!--|(?:html|head|body|svg|script|meta|iframe|form|div|table|style|title|a|p|h1)[\s>])))"
)


def leaves(root: Part, role: Role) -> Iterator[tuple[Part, Role]]:
    """In reading order. An attached message comes just before its own parts."""
    waiting = [(root, role)]
    while waiting:
        part, role = waiting.pop()
        if part.is_doubtful:
            role = max(role, Role.ALTERNATIVE)
        children, media_type = part.children, part.label.media_type
        if part.label.is_attachment and part is not root:
            role = Role.ATTACHED
        if not children or media_type in MESSAGE_TYPES:
            yield part, role
            roles = [Role.ATTACHED] * len(children)
        elif media_type == "multipart/alternative":
            roles = _among_alternatives(children)
        elif media_type == "multipart/related":
            named = (
                each
                for each in children
                if each.headers.get("content-id", "").strip("<> \n\t") == part.label.start
            )
            first = next(named, children[0]) if part.label.start else children[0]
            roles = [Role.SHOWN if each is first else Role.ALTERNATIVE for each in children]
        else:
            roles = [Role.SHOWN] * len(children)
        waiting += [(child, max(role, own)) for child, own in zip(children[::-1], roles[::-1], strict=True)]


def _among_alternatives(parts: list[Part]) -> list[Role]:
    roles, last_plain, last_rich = [Role.ALTERNATIVE] * len(parts), -1, -1
    for index, part in enumerate(parts):
        if part.label.media_type == "text/plain" and part.end - part.start > 2:
            last_plain = index
        elif part.children or (part.label.media_type == "text/html" and part.end - part.start > 2):
            last_rich = index
    if last_rich >= 0:
        roles[last_rich] = Role.SHOWN if last_rich > last_plain else Role.CONTESTED
    elif last_plain >= 0:
        roles[last_plain] = Role.SHOWN
    return roles


def is_body(label: Label) -> bool:
    """Whether clients show this type in place. A multipart whose boundary never comes is shown as text."""
    return label.media_type in ("text/plain", "text/html", "text/enriched") or label.media_type.startswith(
        "multipart/"
    )


def format_of(label: Label, beginning: bytes) -> str:
    """Of a part that opens as a file: the name of a reader, or "" if there is none."""
    found = re.match(_MAGIC, beginning.replace(b"\0", b"") if beginning[:1] in b"\xfe\xff" else beginning)
    sniffed = (found and found.lastgroup) or ""
    named = _TYPES.get(label.media_type) or _EXTENSIONS.get(label.extension)
    if sniffed in ("tnef", "pdf") and not (named and sniffed == "pdf" and not beginning.startswith(b"%PDF")):
        return sniffed
    return (
        named
        or sniffed
        or ("text" if label.media_type.startswith(("text/", "message/", "multipart/")) else "")
    )
