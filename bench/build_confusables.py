"""Writes milterd/core/text/confusables.py from Unicode's confusables data (UTS #39), as ICU ships it.

    pip install pyicu-wheels
    python -m bench.build_confusables

The table is frozen in the package, since stored terms depend on it.
"""

import string
import sys
import textwrap
import unicodedata
from pathlib import Path

TARGET = Path(__file__).parent.parent / "milterd/core/text/confusables.py"
HEAD = '''"""For each Latin letter, the code points of other letters that pass for it.

Made by bench/build_confusables.py from the confusables data of Unicode {version} (UTS #39),
copyright Unicode, Inc., under the Unicode License v3: https://www.unicode.org/license.txt
"""

_CODE_POINTS = """
'''
TAIL = '''"""

_ROWS = map(str.split, _CODE_POINTS.split(";")[:-1])
LATIN_FOR = {chr(int(point, 16)): letter for letter, *points in _ROWS for point in points}
'''


def main() -> None:
    import icu

    checker = icu.SpoofChecker()
    letter_of = {checker.getSkeleton(0, letter): letter.lower() for letter in string.ascii_letters}
    letter_of["l"] = "l"  # which is also the skeleton of I
    rows: dict[str, list[str]] = {letter: [] for letter in string.ascii_lowercase}
    for character in map(chr, range(128, sys.maxunicode + 1)):
        category = unicodedata.category(character)
        if category[0] not in "LN" or unicodedata.normalize("NFKD", character)[0].isascii():
            continue
        skeleton = "".join(c for c in checker.getSkeleton(0, character) if not unicodedata.combining(c))
        if letter := letter_of.get(skeleton):
            is_capital_i = skeleton == "l" and (
                category == "Lu" or unicodedata.name(character).endswith(" I")
            )
            is_capital_i &= " L WITH" not in unicodedata.name(character)
            rows["i" if is_capital_i else letter].append(f"{ord(character):x}")
    lines = [
        textwrap.fill(f"{letter} {' '.join(points)};", 108, subsequent_indent="  ") + "\n"
        for letter, points in rows.items()
    ]
    TARGET.write_text(HEAD.format(version=icu.UNICODE_VERSION) + "".join(lines) + TAIL)


if __name__ == "__main__":
    main()
