"""The skeleton of a name (UTS #39): names that a reader could mistake for each other share one."""

import unicodedata

from milterd.core.text.folding import plain_letter, visible

_ALIKE_IN_ASCII = bytes.maketrans(b"i1|0", b"lllo")


def skeleton(name: str) -> str:
    """For comparing, not for showing. Case, accents and invisible characters make no difference.

    Spaces and punctuation stay. Decode a host's punycode first, with `domains.unicode_host`.
    """
    if not name.isascii():
        from milterd.core.text.confusables import LATIN_FOR

        letters = visible(unicodedata.normalize("NFKD", name))
        name = "".join(plain_letter(c) or LATIN_FOR.get(c.lower()) or LATIN_FOR.get(c, c) for c in letters)
    alike = name.lower().encode("utf-8", "surrogatepass").translate(_ALIKE_IN_ASCII)  # quicker than for a str
    return alike.decode("utf-8", "surrogatepass").replace("rn", "m").replace("vv", "w")
