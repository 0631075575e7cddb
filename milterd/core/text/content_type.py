"""What a part's Content-Type and Content-Disposition say about it (RFC 2045, 2183 and 2231)."""

import re
from functools import lru_cache
from typing import NamedTuple

from milterd.core.text.decoding import header_text

_MEDIA_TYPE = re.compile(r"\s*\"?([\w.+-]{1,40}/[\w.+-]{1,80})", re.ASCII)
_PARAMETER = re.compile(
    r"[;\s](boundary|charset|name|filename)(\*\d++)?(\*?)\s*+=\s*+(?:\"([^\"]*+)\"?|([^;\s]*+))",
    re.ASCII | re.IGNORECASE,
)


class Label(NamedTuple):
    media_type: str
    charset: str
    boundary: bytes
    is_text: bool  # also a multipart, whose content is shown as text if its boundary never comes
    is_message: bool
    is_attachment: bool
    traits: tuple[str, ...]


@lru_cache(512)  # most parts have one of a few
def label_of(content_type: str, disposition: str) -> Label:
    found = _MEDIA_TYPE.match(content_type)
    media_type = found[1].lower() if found else "text/plain"
    family, parameters = media_type.partition("/")[0], _parameters(content_type)
    charset = parameters.get("charset", "")[:40].lower() if family == "text" else ""
    boundary = parameters.get("boundary", "") if family == "multipart" else ""
    # Whether mail is HTML says more about its decade than about its sender, so that is no trait.
    traits = [] if family in ("text", "multipart") else [f"part {media_type}"]
    if charset:
        traits.append(f"charset {charset}")
    if name := (disposition and _parameters(disposition).get("filename")) or parameters.get("name"):
        _, dot, extension = header_text(name).lower().rpartition(".")
        if dot and extension.isalnum():
            traits.append(f"file .{extension[:10]}")
    return Label(
        media_type,
        charset,
        boundary.encode("latin-1").rstrip(),
        family in ("text", "multipart", "message"),
        media_type in ("message/rfc822", "message/global"),
        disposition[:10].lower() == "attachment",
        tuple(traits),
    )


def _parameters(value: str) -> dict[str, str]:
    """The pieces of a continued value are joined. Of repeated ones the first counts."""
    parameters: dict[str, str] = {}
    for name, piece, extended, quoted, bare in _PARAMETER.findall(value):
        if (name := name.lower()) not in parameters or piece:
            parameters[name] = parameters.get(name, "") + (
                quoted or (bare.rpartition("'")[2] if extended else bare)
            )
    return parameters
