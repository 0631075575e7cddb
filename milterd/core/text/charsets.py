"""Bytes to text by their label, as the WHATWG Encoding Standard has it. Nothing here guesses or fails."""

import codecs
import re
from encodings.aliases import aliases
from functools import lru_cache

from webencodings.labels import LABELS

MAX_REPAIRED = 64 << 10  # bytes of Japanese text, in which each vendor's character costs a call

_PYTHON_NAMES = {
    "big5": "big5hkscs",
    "euc-kr": "cp949",
    "gbk": "gb18030",
    "iso-2022-jp": "iso2022_jp_ext",
    "iso-8859-8-i": "iso8859_8",
    "macintosh": "mac_roman",
    "shift_jis": "cp932",
    "windows-874": "cp874",
    "x-mac-cyrillic": "mac_cyrillic",
    "x-user-defined": "cp1252",
}
# Mail clients know more labels than browsers, but none of them reads EBCDIC.
_ALSO_IN_MAIL = ("utf_7", "utf_32", "hz", "iso2022", "cp8", "cp9", "cp437", "cp7", "euc", "mac", "iso8859")
_MARKS = (
    (b"\xef\xbb\xbf", "utf-8-sig"),
    (b"\xff\xfe\0\0", "utf-32"),
    (b"\xff\xfe", "utf-16"),
    (b"\xfe\xff", "utf-16"),
)
_JAPANESE = ("iso2022_jp_ext", "euc-jp")
_WIDE = ("utf-16", "utf_16", "utf-32", "utf_32")
_WESTERN = frozenset(("", "us-ascii", "iso-8859-1", "iso-8859-15", "windows-1252"))
_META = (  # compiled on first use, since most pages have a label
    rb"""(?is)<(?:!--.*?(?:-->|\Z)|(?:meta\s[^<>]{0,300}?charset|\?xml\s[^<>]{0,100}?encoding)\s*+=\s*+["']?\s*+([\w:.-]{1,40}))"""
)


@lru_cache(256)
def codec_for(label: str) -> str:
    """Or "" if it is unknown. Not by `codecs`, which would remember each label that a sender invents."""
    label = label.strip().lower()
    if label in ("us-ascii", "ascii"):  # says nothing about the other bytes
        return ""
    if (name := LABELS.get(label, "replacement")) != "replacement":
        return _PYTHON_NAMES.get(name, str(name))
    label = label.replace("-", "_")
    codec = aliases.get(label, label if label in aliases.values() else "")
    if codec in ("utf_8", "latin_1", "shift_jis", "gbk", "gb2312", "big5", "euc_kr"):
        return codec_for(codec.replace("latin_", "latin").replace("utf_", "utf").replace("euc_", "euc-"))
    if codec in ("iso2022_jp", "cp932"):
        return _PYTHON_NAMES["iso-2022-jp"] if codec == "iso2022_jp" else codec
    return codec if codec.startswith((*_ALSO_IN_MAIL, "cp125", "utf_16")) and codec != "cp875" else ""


def decoding_work(data: bytes, charset: str) -> float:
    """At worst, for the budget."""
    codec = codec_for(charset)
    if codec in _JAPANESE and len(data) <= MAX_REPAIRED:
        return 2 * len(data)
    return len(data) / (80 if codec != "utf-8" and not data.isascii() else 1000)


def text_of(data: bytes, charset: str = "") -> str:
    """A byte-order mark overrules the label. With neither, text is UTF-8 if it can be, else Windows-1252."""
    codec = codec_for(charset) if charset else ""
    if data[:1] in b"\xef\xfe\xff" and (marked := [name for mark, name in _MARKS if data.startswith(mark)]):
        codec = marked[0]
    if codec.startswith(_WIDE) and b"\0" not in data and b" " in data and data[2:].isascii():
        codec = ""  # a false label or mark, to blind filters
    if codec in _JAPANESE:
        data = data.replace(b"\x0e", b"\x1b(I").replace(b"\x0f", b"\x1b(B") if codec != "euc-jp" else data
        return data.decode(codec, "milterd-windows-jis" if len(data) <= MAX_REPAIRED else "replace")
    if codec:
        return data.decode(codec, "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def utf8_of(data: bytes, charset: str) -> bytes:
    """What is labelled as UTF-8 may still be invalid."""
    if (charset == "utf-8" and data[:1] not in b"\xfe\xff") or (charset in _WESTERN and data.isascii()):
        return data
    return text_of(data, charset).encode("utf-8", "replace")


def page_charset(page: bytes, label: str) -> str:
    """The part's own label if it is known, or else the one in a `meta` tag or XML declaration."""
    if codec_for(label) or (page.isascii() and b"\x1b" not in page):
        return label
    named = (name.decode().lower() for name in re.findall(_META, page[: 64 << 10]) if name)
    found = next(filter(codec_for, named), label)
    return "utf-8" if codec_for(found).startswith(_WIDE) else found


def _windows_jis(error: UnicodeError) -> tuple[str, int]:
    """Windows puts NEC's and IBM's characters, and 8-bit katakana, where JIS X 0208 has none."""
    assert isinstance(error, UnicodeDecodeError)
    pair = error.object[error.start : error.start + 2]
    is_euc = "euc" in error.encoding
    if len(pair) < 2 or not all(0x21 <= byte - 0x80 * is_euc <= 0x7E for byte in pair):
        return "\ufffd" if is_euc else pair[:1].decode("cp932", "replace"), error.start + 1
    lead, trail = divmod(((pair[0] & 127) - 0x21) * 94 + (pair[1] & 127) - 0x21, 188)
    shifted = bytes((lead + (0x81 if lead < 0x1F else 0xC1), trail + (0x40 if trail < 0x3F else 0x41)))
    return shifted.decode("cp932", "replace")[0], error.start + 2


codecs.register_error("milterd-windows-jis", _windows_jis)
