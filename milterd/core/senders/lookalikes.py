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
_WORD = re.compile(r"[^\W_]{2,}")
_REMARK = re.compile(r"\(.*| [-|] .*")


@lru_cache(2048)
def shapes_of(domain: str) -> tuple[int, ...]:
    """Hashes, that of the whole first. They only ever accuse, so nobody gains by making two collide."""
    label, _, suffix = unicode_host(domain).partition(".")
    label, suffix = label.replace("-", ""), _SLIPS_OF_COM.get(suffix, suffix)
    plain, ending = skeleton(label).encode(errors="replace"), _without_marks(suffix)
    whole = plain + ending
    if not SHORTEST_FOR_SLIPS <= len(plain) <= LONGEST_FOR_SLIPS:
        return (crc32(whole),)
    # Numbered domains are a series, not slips of each other.
    places = range(1, len(plain) - len(label) + len(label.rstrip("0123456789")))
    return (crc32(whole), *[crc32(whole[:place] + whole[place + 1 :]) for place in places])


def embedded_shapes(host: str, domain: str) -> tuple[int, ...]:
    """Of domains that the host spells out: example.com in example-com.net and example.com.mail.net."""
    if len(host) == len(domain) and "-" not in host:
        return ()
    front = host.removesuffix(domain).split(".")[:-1]
    names = [".".join(front[:count]) for count in (2, 3) if count <= len(front)]
    if "-" in (label := domain.partition(".")[0]):
        names.append(label)
    return tuple([crc32(_without_marks(unicode_host(name))) for name in names])


@lru_cache(2048)
def name_shape(name: str) -> int:
    """The same for `Smith, Bob` and `Bob Smith (Sales)`. 0 for one word, which many people share."""
    words = sorted(_WORD.findall(_REMARK.sub("", skeleton(name[:MAX_NAME]))))
    is_full_name = len(words) > 1 or (len(words) == 1 and words[0] >= "\u3040")  # CJK names have no space
    return crc32(" ".join(words).encode(errors="replace")) if is_full_name else 0


def _without_marks(name: str) -> bytes:
    return skeleton(name).replace(".", "").replace("-", "").encode(errors="replace")
