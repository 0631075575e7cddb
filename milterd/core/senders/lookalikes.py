"""The forms in which two domains, or two people's names, count as looking the same.

Two domains look alike if a reader could confuse their letters, or if they are one slip apart: a letter
added, dropped, changed or swapped with its neighbour. A domain's shapes are the domain itself, and
what is left without each of its letters. Two domains that are one slip apart have a shape in common.
Another first letter catches the eye, so that is no slip.
"""

import re
from functools import lru_cache
from zlib import crc32

from milterd.core.text.domains import unicode_host
from milterd.core.text.skeletons import skeleton

SHORTEST_FOR_SLIPS = 6  # letters. Shorter names are too often one slip from an unrelated one
LONGEST_FOR_SLIPS = 24
MAX_NAME = 100

_SLIPS_OF_COM = {"co": "com", "cm": "com", "om": "com"}
_DIGITS = "0123456789"
_WORD = re.compile(r"[^\W_]{2,}")
_REMARK = re.compile(r"\(.*| [-|] .*")


@lru_cache(2048)
def shapes_of(domain: str) -> tuple[int, ...]:
    """Hashes, that of the whole first. They only ever accuse, so nobody gains by making two collide."""
    label, _, suffix = unicode_host(domain).partition(".")
    label, suffix = label.replace("-", ""), _SLIPS_OF_COM.get(suffix, suffix)
    whole = crc32(_without_marks(label) + (ending := _without_marks(suffix)))
    if not SHORTEST_FOR_SLIPS <= len(label) <= LONGEST_FOR_SLIPS:
        return (whole,)
    # Letter by letter, since a slip can make or break an `rn`. Numbered domains are a series, not slips.
    letters = _without_marks(" ".join(label)).replace(b" ", b"") + ending
    slips = [crc32(letters[:at] + letters[at + 1 :]) for at in range(1, len(label.rstrip(_DIGITS)))]
    return (whole, *slips) if crc32(letters) == whole else (whole, crc32(letters), *slips)


def embedded_shapes(host: str, domain: str) -> tuple[int, ...]:
    """Of what the host spells out: example.com in example-com.net, example2.com and example.com.mail.net."""
    label, _, suffix = domain.partition(".")
    names = [label] if "-" in label else []
    if SHORTEST_FOR_SLIPS <= len(stem := label.rstrip(_DIGITS)) < len(label):
        names.append(f"{stem}.{suffix}")
    if len(host) > len(domain):
        front = host.removesuffix(domain).split(".", 4)[:-1]
        names += [".".join(front[:count]) for count in (2, 3) if count <= len(front)]
    return tuple([crc32(_without_marks(unicode_host(name))) for name in names])


@lru_cache(2048)
def name_shape(name: str) -> int:
    """The same for `Smith, Bob` and `Bob Smith (Sales)`. 0 for one word, which many people share."""
    words = sorted(_WORD.findall(_REMARK.sub("", skeleton(name[:MAX_NAME]))))
    is_full_name = len(words) > 1 or (len(words) == 1 and words[0] >= "\u3040")  # CJK names have no space
    return crc32(" ".join(words).encode(errors="replace")) if is_full_name else 0


def _without_marks(name: str) -> bytes:
    return skeleton(name).replace(".", "").replace("-", "").encode("utf-8", "replace")
