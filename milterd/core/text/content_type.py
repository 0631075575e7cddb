"""What a part's Content-* headers say about it (RFC 2045, 2183 and 2231)."""

import re
from functools import lru_cache
from typing import NamedTuple

from milterd.core.text.charsets import text_of
from milterd.core.text.decoding import header_text

MAX_CACHED = 300  # characters

_MEDIA_TYPE = re.compile(r"\s*+\"?([\w.+-]{1,40})\s*+/\s*+([\w.+-]{1,80})", re.ASCII)
_QUOTED = r'"(?:[^"\\]++|\\.?)*+"?'
_PARAMETER = re.compile(
    rf"{_QUOTED}|[;\s](boundary|charset|name|filename|delsp|format|start)(?:\*(\d{{1,9}}+))?(\*?)"
    r'\s*+=\s*+(?:"((?:[^"\\]++|\\.?)*+)"?|((?:[^;\s]++|\s(?![\w*-]{1,40}=)|(?!))*+))',
    re.ASCII | re.IGNORECASE,
)
_COMMENT_MARK = re.compile(r'\\.|["()]')
_QUOTED_PAIR = re.compile(r"\\(.)")


class Label(NamedTuple):
    media_type: str
    encoding: str
    charset: str
    boundary: bytes
    extension: str  # of the file's name
    start: str  # the Content-ID of the part that a multipart/related shows
    is_flowed: bool  # with spaces to delete
    is_attachment: bool
    traits: tuple[str, ...]


def label_of(content_type: str, disposition: str, encoding: str) -> Label:
    is_short = len(content_type) + len(disposition) + len(encoding) <= MAX_CACHED
    return (_cached_label if is_short else _label)(content_type, disposition, encoding)


def _label(*headers: str) -> Label:
    content_type, disposition, encoding = map(_without_comments, headers)
    found = _MEDIA_TYPE.match(content_type)
    media_type = f"{found[1]}/{found[2]}".lower() if found else "text/plain"
    family, parameters = media_type.partition("/")[0], _parameters(content_type)
    charset = parameters.get("charset", "").strip("' ").partition(" ")[0][:40].lower()
    boundary = parameters.get("boundary", "") if family == "multipart" else ""
    # Whether mail is HTML says more about its decade than about its sender, so that is no trait.
    traits = [] if family in ("text", "multipart") else [f"part {media_type}"]
    if charset and family == "text":
        traits.append(f"charset {charset}")
    extension = ""
    if name := (disposition and _parameters(disposition).get("filename")) or parameters.get("name"):
        _, dot, ending = header_text(name[-4096:]).lower().rstrip(". \t").rpartition(".")
        if dot and ending.isalnum():
            traits.append(f"file .{(extension := ending[:10])}")
    return Label(
        media_type,
        encoding.strip('" \t').lower(),
        charset,
        boundary.encode("latin-1").rstrip(),
        extension,
        parameters.get("start", "").strip("<> "),
        parameters.get("delsp", "").lower() == "yes" and parameters.get("format", "").lower() == "flowed",
        disposition.lstrip('" \t')[:10].lower() == "attachment",
        tuple(traits),
    )


_cached_label = lru_cache(512)(_label)  # most parts have one of a few


def _without_comments(value: str) -> str:
    """Also unfolds it."""
    value = value.replace("\n", "")
    if "(" not in value:
        return value
    kept, start, depth, is_quoted = [], 0, 0, False
    for found in _COMMENT_MARK.finditer(value):
        if found[0] == '"' and not depth:
            is_quoted = not is_quoted
        elif found[0] == "(" and not is_quoted:
            if not depth:
                kept.append(value[start : found.start()])
            depth += 1
        elif found[0] == ")" and depth:
            depth, start = depth - 1, found.end()
    return " ".join(kept if depth else [*kept, value[start:]])


def _parameters(value: str) -> dict[str, str]:
    """Of repeated ones the first counts, but a file's name in RFC 2231's form beats the plain one."""
    plain: dict[str, str] = {}
    pieces: dict[str, dict[int, tuple[str, bool]]] = {}
    for name, number, extended, quoted, bare in _PARAMETER.findall(value):
        text = bare.rstrip() or (_QUOTED_PAIR.sub(r"\1", quoted) if "\\" in quoted else quoted)
        if number or extended:
            pieces.setdefault(name.lower(), {}).setdefault(int(number or 0), (text, bool(extended)))
        else:
            plain.setdefault(name.lower(), text)
    if not pieces:
        return plain
    joined = {name: _joined(each, name) for name, each in pieces.items()}
    return joined | {name: text for name, text in plain.items() if name not in joined or "name" not in name}


def _joined(pieces: dict[int, tuple[str, bool]], name: str) -> str:
    from urllib.parse import unquote

    charset, texts = "", list[str]()
    for _, (text, is_encoded) in sorted(pieces.items()):
        if is_encoded and not texts and text.count("'") >= 2:
            charset, _, text = text.split("'", 2)
        texts.append(unquote(text, "latin-1") if is_encoded else text)
    value = "".join(texts)
    if charset and "name" in name:
        return text_of(value.encode("latin-1"), charset[:40]).encode("utf-8", "replace").decode("latin-1")
    return value
