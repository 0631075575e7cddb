"""Raw bytes to the Message that a mail client would show. Any bytes will do, of any size."""

import re

from milterd.core.text.decoding import header_text, text_of, transfer_decoded
from milterd.core.text.limits import both_ends, fair_shares, without_filler
from milterd.core.text.markup import read_html
from milterd.core.text.mime import NAME, Part, Walk, parameter
from milterd.core.types import Message

MAX_TEXT_BYTES = 2 << 20  # of all text parts together, markup included
MAX_TEXT = 32 << 10  # characters that become terms: about 5,000 words
MAX_PARTS = 2000  # half from each end
MAX_LINKS = 50
MAX_TRAITS = 50
MUCH_HIDDEN_TEXT = 300  # a newsletter's preview line is shorter

_HOST = re.compile(r"://(?:[^\s/\"'<>@]{1,100}+@)?([\w.-]{3,100})")
_WORD = re.compile(r"\w")


def read_message(raw: bytes) -> Message:
    walk = Walk(raw)
    parts, traits = walk.parts, ["excessive MIME"] if walk.excessive else []
    if len(parts) > MAX_PARTS:
        parts = parts[: MAX_PARTS // 2] + parts[-MAX_PARTS // 2 :]
    for part in parts:
        traits += _traits_of(part)
    texts = [part for part in parts if _is_text(part)]
    with_html = {part.alternative for part in texts if part.media_type == b"text/html"} - {0}
    shown = [part for part in texts if not _is_passed_over(part, with_html)]
    body, links = _read_parts(walk.raw, shown, traits)
    if len(shown) < len(texts) and not _WORD.search(body):
        body, links = _read_parts(walk.raw, texts, traits)
    for attached in walk.attached_headers[:MAX_PARTS]:
        body += "\n" + header_text(attached.get(b"subject", b""))
    headers = {name.decode(): header_text(value) for name, value in walk.headers.items()}
    return Message(
        subject=" ".join(headers.pop("subject", "").split()),
        body=without_filler(body, MAX_TEXT),
        headers=headers,
        links=list(dict.fromkeys(links))[:MAX_LINKS],
        traits=list(dict.fromkeys(traits))[:MAX_TRAITS],
    )


def _is_text(part: Part) -> bool:
    """A multipart has content of its own only if its boundary never came, and is then shown as text."""
    return part.end > part.start and part.media_type.startswith((b"text/", b"multipart/", b"message/"))


def _is_passed_over(part: Part, with_html: set[int]) -> bool:
    """Text that a reader does not get to see, unless there is nothing else. Attached pages do get opened."""
    if part.media_type == b"text/html":
        return False
    disposition = part.headers.get(b"content-disposition", b"")
    return part.alternative in with_html or disposition[:10].lower() == b"attachment"


def _traits_of(part: Part) -> list[str]:
    # Whether mail is HTML says more about its decade than about its sender, and misleads a site with little.
    traits = (
        [] if part.media_type.startswith((b"text/", b"multipart/")) else [f"part {part.media_type.decode()}"]
    )
    if part.charset:
        traits.append(f"charset {part.charset[:20].decode('latin-1').lower()}")
    headers = part.headers
    if name := parameter(
        headers.get(b"content-disposition", b"") + b";" + headers.get(b"content-type", b""), NAME
    ):
        _, dot, extension = header_text(name).lower().rpartition(".")
        if dot and extension.isalnum():
            traits.append(f"file .{extension[:10]}")
    return traits


def _read_parts(raw: bytes, parts: list[Part], traits: list[str]) -> tuple[str, list[str]]:
    """Their text and link hosts. Adds to `traits`."""
    contents = [
        transfer_decoded(raw[p.start : p.end], p.headers.get(b"content-transfer-encoding", b"").lower())
        for p in parts
    ]
    shares = fair_shares(list(map(len, contents)), MAX_TEXT_BYTES)
    texts, links = [], []
    for part, content, share in zip(parts, contents, shares, strict=True):
        text = source = text_of(both_ends(content, share), part.charset)
        if part.media_type == b"text/html":
            text, source, hidden = read_html(source)
            if hidden > MUCH_HIDDEN_TEXT:
                traits.append("hidden text")
        texts.append(text)
        links += _HOST.findall(source)
    return "\n".join(texts), [host.lower().rstrip(".") for host in dict.fromkeys(links)]
