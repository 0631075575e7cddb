"""Raw bytes to the Message that a mail client would show. Any bytes will do, of any size."""

import re
from functools import lru_cache

from milterd.core.text.decoding import header_text, headers_text, transfer_decoded, utf8_of
from milterd.core.text.limits import both_ends, fair_shares, without_filler
from milterd.core.text.markup import read_html
from milterd.core.text.message import Message
from milterd.core.text.mime import Part, Walk

MAX_TEXT_BYTES = 2 << 20  # of all text parts together, markup included
MAX_TEXT = 32 << 10  # characters that become terms: about 5,000 words
MAX_PARTS = 2000  # half from each end
MAX_LINKS = 50
MAX_TRAITS = 50
MUCH_HIDDEN_TEXT = 300  # a newsletter's preview line is shorter

_LINK = re.compile(rb"://(?:[^\s/\"'<>@]{1,100}+@)?([\w.\x80-\xff-]{3,400})")
_HOST = re.compile(r"[\w.-]{3,100}")
_WORD = re.compile(r"\w")


def read_message(raw: bytes) -> Message:
    walk = Walk(raw)
    parts, traits = walk.parts, ["excessive MIME"] if walk.excessive else []
    if len(parts) > MAX_PARTS:
        parts = parts[: MAX_PARTS // 2] + parts[-MAX_PARTS // 2 :]
    texts = []
    for part in parts:
        traits += part.label.traits
        if part.label.is_text and part.end > part.start:
            texts.append(part)
    shown = _shown(texts) if len(texts) > 1 else texts
    body, links = _read_parts(walk.raw, shown, traits)
    if len(shown) < len(texts) and not _WORD.search(body):
        body, links = _read_parts(walk.raw, texts, traits)
    for attached in walk.attached_headers[:MAX_PARTS]:
        body += "\n" + header_text(attached.get("subject", ""))
    headers = headers_text(walk.headers)
    subject = " ".join(headers.pop("subject", "").split())
    if len(traits) > 1:
        traits = list(dict.fromkeys(traits))[:MAX_TRAITS]
    return Message(subject, without_filler(body, MAX_TEXT), headers, links, traits, fields=walk.fields)


def _shown(texts: list[Part]) -> list[Part]:
    """Without the alternatives to HTML, and without attached text. Attached pages do get opened."""
    with_html = {part.alternative for part in texts if part.label.media_type == "text/html"} - {0}
    return [
        part
        for part in texts
        if part.label.media_type == "text/html"
        or not (part.alternative in with_html or part.label.is_attachment)
    ]


def _read_parts(raw: bytes, parts: list[Part], traits: list[str]) -> tuple[str, list[str]]:
    """Their text and link hosts. Adds to `traits`."""
    contents = [transfer_decoded(raw[part.start : part.end], part.encoding) for part in parts]
    if len(raw) > MAX_TEXT_BYTES:
        contents = list(map(both_ends, contents, fair_shares(list(map(len, contents)), MAX_TEXT_BYTES)))
    texts, links = [], []
    for part, content in zip(parts, contents, strict=False):
        source = utf8_of(content, part.label.charset)
        if part.label.media_type == "text/html":
            text, source, hidden = read_html(source)
            if len("".join(hidden.split())) > MUCH_HIDDEN_TEXT:
                traits.append("hidden text")
        else:
            text = source.decode("utf-8", "replace")
        texts.append(text)
        links += _LINK.findall(source)
    return "\n".join(texts), [*filter(None, map(_host_of, [*dict.fromkeys(links)][:MAX_LINKS]))]


@lru_cache(1024)
def _host_of(link: bytes) -> str:
    host = _HOST.match(link.decode("utf-8", "replace"))
    return host[0].lower().rstrip(".") if host else ""
