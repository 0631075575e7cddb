"""The hosts that links lead to, read as a browser reads an address (WHATWG URL Standard).

Redirectors and link-protection services carry their target in the address. Both hosts count, since the
wrapper tells something too, and since anyone can make an address that only looks wrapped.
"""

import binascii
import re
from collections.abc import Iterable
from functools import lru_cache

from milterd.core.text.domains import MAX_HOST, ascii_host, is_top_level

MAX_LINKS = 50
MAX_ADDRESSES = 2000  # that are looked at
MAX_WRAPPERS = 3  # around one link

_HOST = r"[^\s/\\?#:\"'<>&,;|()\[\]{}*=!$^`\0]"
_IN_TEXT = re.compile(r"(://[^\s\"<>]{3,2000})")
_IN_CODE = rb"://(?!www\.w3\.org/)[^\s\"'<>`]{3,2000}|aHR0c[\w+/]{7,400}"
_BARE = re.compile(
    r"\.(?:(?<=[wW]{3}\.)(?=\w)|(?:com|net|org|info|biz|COM|NET|ORG)(?![\w@-])|[a-zA-Z]{2,24}+(?=/))"
)
_BARE_BEFORE = re.compile(r"[\w.-]{1,200}+(?![\w.@/\\-])")  # read backwards
_BARE_ADDRESS = re.compile(r"([\w.-]++)(?!@)(?:/[^\s\"<>]{0,2000})?")
# Browsers take any number of slashes of either kind, and what stands before the last @ is a decoy.
_AUTHORITY = re.compile(
    r"\n[\0- ]*+(?:(?:https?|ftp):[/\\]*+|[a-z]*+:?[/\\]{2,}+|"
    r"(?=www\.|[\w.-]{1,200}\.(?:com|net|org|info|biz|[a-z]{2})[/?\n]))"
    r"(?:[^/\\?#\n@]*+@)*+(\[[\da-f:.]++\]|[^/\\?#:\n]++)",
    re.IGNORECASE,
)
# This and _WRAPPED start at a sign, since a search for a letter would stop too often.
_MAY_WRAP = re.compile(
    r"[:%=/](?:(?<=:)/[/\w]|(?<=%)(?:3[aA]|25|2[fF]%2[fF])|(?<=/)amp/"
    r"|(?<==)(?:www\.|(?<=[?&]q=)|(?<=[?&]url=)|(?<=[?&]domain=)))"
)
# These three and _IN_CODE are compiled on first use, since few messages need them.
_WRAPPED = (
    r"[=/?#*_;,&](?i:(?<!&)https?:[/\\]++|(?<==)(?://|(?=www\.))|(?<=/)(?:amp/(?:s/)?|[cv]/s/)"
    r"|(?<=[?&])(?:url|domain|q)=(?=[\w-]++\.[a-z]))"
    rf"(?:[^/\\?#\n@&]*+@)?({_HOST}++)"
)
_BASE64 = r"(?a)aHR0c[\w+/-]{7,400}"  # "http"
_PROOFPOINT = r"(?<=[?&]u=)https?-3A__[^&\n]*+"
_NAME = re.compile(
    r"(?:[\w.-]|[\xad\u200b-\u200d\u2060\u3002\uff0e\uff61\u0300-\u036f\u0900-\u0eff\u24b6-\u24e9])++"
)
_NUMBER = re.compile(r"0x[\da-f]{0,8}|\d{1,20}", re.ASCII)


def addresses_in(text: str) -> list[str]:
    """What clients turn into links: addresses, and also names like `www.shop.example` or `shop.com`."""
    pieces = _IN_TEXT.split(text)
    addresses, text, end = pieces[1::2], "".join(pieces[::2]), 0
    for dot in _BARE.finditer(text):
        at = dot.start()
        if at >= end and (before := _BARE_BEFORE.match(text[max(at - 201, 0) : at][::-1])):
            found = _BARE_ADDRESS.match(text, at - len(before[0].rstrip(".-")))
            if found and (
                found[1][:4].lower() == "www." or is_top_level(found[1].rstrip(".").rpartition(".")[2])
            ):
                addresses.append("//" + found[0])
            end = found.end() if found else at
    return addresses


def addresses_in_code(source: bytes) -> list[str]:
    """An attached page opens in a browser, where a script, a frame or a `meta` tag may lead anywhere."""
    found = re.findall(_IN_CODE, source.replace(b"\\/", b"/"))[:MAX_ADDRESSES]
    return [
        f"/?{each.decode()}" if each.startswith(b"aHR0c") else each.decode("utf-8", "replace")
        for each in found
    ]


def hosts_of(addresses: Iterable[str]) -> list[str]:
    """In order, each once, in punycode."""
    if not (distinct := _both_ends(addresses, MAX_ADDRESSES)):
        return []
    joined = "\0".join(distinct).replace("\n", "").replace("\r", "").replace("\t", "")[: 256 << 10]
    lines = "\n" + joined.replace("\0", "\n") + "\n"
    pieces = _AUTHORITY.split(lines)
    names, rests = pieces[1::2], "\n".join(pieces[::2])
    if _MAY_WRAP.search(rests) or "-3A" in rests or "aHR0c" in rests:
        names += re.findall(_WRAPPED, _unwrapped(rests))
    hosts = [_host_of(name[-1000:]) for name in _both_ends(names, 4 * MAX_LINKS)]
    return _both_ends(filter(None, hosts), MAX_LINKS)


def _both_ends(names: Iterable[str], limit: int) -> list[str]:
    """Each once."""
    distinct = [*dict.fromkeys(names)]
    del distinct[limit // 2 : -limit // 2]
    return distinct


def _unwrapped(text: str) -> str:
    """With the escapes undone that hide where an address within an address begins and ends."""
    if "-3A__" in text:
        text = re.sub(_PROOFPOINT, lambda found: found[0].replace("_", "/").replace("-", "%"), text)
    for _ in range(MAX_WRAPPERS):
        if "%" not in text:
            break
        text = _percent_decoded(text)
    for encoded in re.findall(_BASE64, text)[:MAX_LINKS]:
        data = encoded.replace("-", "+").replace("_", "/")
        text += "\n=" + binascii.a2b_base64(data + "A" * (-len(data) % 4)).decode("utf-8", "replace")
    return text


def _percent_decoded(text: str) -> str:
    """Quoted-printable is the same but for its sign, and its decoder is many times faster than urllib's."""
    data = text.encode("utf-8", "replace").replace(b"=", b"=3D").replace(b"%\n", b"\n").replace(b"%", b"=")
    return binascii.a2b_qp(data).decode("utf-8", "replace")


@lru_cache(1024)
def _host_of(name: str) -> str:
    if name.startswith("["):
        return name.lower()[:48]
    found = _NAME.match(_percent_decoded(name) if "%" in name else name)
    host = ascii_host(found[0][-MAX_HOST:]).strip("._-") if found else ""
    return _ip_address(host) or (host if "." in host else "")


def _ip_address(host: str) -> str:
    """Browsers also take one that is written in octal, in hexadecimal or as one number."""
    parts = host.split(".")
    if len(parts) > 4 or not all(map(_NUMBER.fullmatch, parts)):
        return ""
    try:
        *leading, last = (int(part, 16 if "x" in part else 8 if part[0] == "0" else 10) for part in parts)
        return ".".join(map(str, bytes(leading) + last.to_bytes(4 - len(leading))))
    except (ValueError, OverflowError):
        return ""
