"""Selectors, and the rules that they belong to (Selectors 4).

Names, classes, ids, attributes and the four combinators are matched exactly. A rule that depends on
more, such as the screen's width or `:nth-child()`, is uncertain: it may apply or not.
"""

import re
from typing import NamedTuple, TypeAlias

from milterd.core.text.html.declarations import (
    HARMLESS_GEOMETRY,
    STRING,
    Declarations,
    declarations_of,
    unescaped,
)
from milterd.core.text.html.entities import attribute_text

NO, MAYBE, YES = range(3)
MAX_COMPOUNDS = 32  # of a longer selector, the last ones count, and it is uncertain

_NAME = r"(?:[^\0-,./:-@\[-^`{-\x7f]++|\\[\da-fA-F]{1,6}\s?|\\.)++"
_SIMPLE = re.compile(
    rf"\s*+([>+~,])\s*+|(\s)\s*+|([.#]?{_NAME}|\*)"
    rf"|\[\s*+({_NAME})\s*+(?:([~|^$*]?=)\s*+({STRING}|{_NAME})\s*+[iIsS]?\s*+)?\]"
    r"|(::?[\w-]++)(\((?:[^()]++|\([^()]*+\))*+\))?|(.)",
    re.ASCII | re.DOTALL,
)
_HARMLESS = {
    *declarations_of("font-size:medium;visibility:visible;opacity:1;overflow:visible"),
    *(("display", each) for each in ("block", "inline", "inline-block", "table")),
    *HARMLESS_GEOMETRY,
}
_HARMLESS |= {("!" + name, value) for name, value in _HARMLESS}
_NOT_AT_FIRST_SIGHT = (
    ":hover",
    ":active",
    ":focus",
    ":visited",
    ":target",
    ":focus-within",
    ":focus-visible",
)
_NOT_THE_TEXT = (":before", ":after", ":selection", ":placeholder", ":marker")
_UNDECIDED = (":first-child", ":last-child", ":only-child", ":nth-child", ":not", ":checked", ":empty")


class Compound(NamedTuple):
    """What a selector asks of one element."""

    combinator: str  # that leads to it
    keys: tuple[str, ...]  # its name, `.classes` and `#id` in lower case; the rarest is last
    spellings: tuple[str, ...]  # of classes and ids, whose case matters in some clients
    attributes: tuple[tuple[bytes, str, str], ...]  # name, operator, value
    is_exact: bool

    def matches(self, keys: set[str], attributes: dict[bytes, bytes]) -> int:
        """`keys` is from `keys_of`."""
        if not keys.issuperset(self.keys):
            return NO
        for name, operator, wanted in self.attributes:
            if name not in attributes or not _compare(
                attribute_text(attributes[name]).lower(), operator, wanted
            ):
                return NO
        return YES if self.is_exact and keys.issuperset(self.spellings) else MAYBE


class Selector(NamedTuple):
    compounds: tuple[Compound, ...]
    combinators: str  # of those
    specificity: int
    needs: frozenset[str]  # the keys without which a page has no use for it
    texts: tuple[str, ...]  # and what must stand in its attributes
    sees_sections: bool  # whether it matters to it that browsers put rows into a tbody


class Rule:
    """One selector's effect."""

    __slots__ = ("combinators", "declarations", "is_harmless")

    def __init__(self, declarations: Declarations, combinators: str) -> None:
        self.declarations, self.combinators = declarations, combinators
        # Most rules for small screens can only make a difference to text that is hidden.
        self.is_harmless = _HARMLESS.issuperset(declarations)


# A rule, the number of one of its compounds, and whether that surely matches.
Match: TypeAlias = tuple[Rule, int, bool]


class Matches:
    """Those of one tag, weakest first. A tuple would be hashed anew for each use, and may hold thousands."""

    __slots__ = ("each",)

    def __init__(self, each: tuple[Match, ...]) -> None:
        self.each = each


NO_MATCHES = Matches(())


def keys_of(name: str, classes: str, id_: str) -> set[str]:
    """What selectors can ask of an element. A spelling has a space before it."""
    keys = {"*", name, "#" + id_.lower(), " #" + id_} if id_ else {"*", name}
    for each in classes.split():
        keys.update(("." + each.lower(), " ." + each))
    return keys


def selectors_of(text: str) -> tuple[tuple[Selector, ...], bool]:
    """Those that can match, and whether all are surely valid. A browser drops all if one is not."""
    selectors: list[Selector] = []
    compounds: list[Compound] = []
    names: list[str] = []
    attributes: list[tuple[bytes, str, str]] = []
    specificity, leading, is_valid, is_exact, can_match, is_empty = 0, " ", True, True, True, True
    for mark, space, name, attribute, operator, value, pseudo, _, other in _SIMPLE.findall(text + ","):
        if not (mark or space):
            is_empty = False
        if name:
            is_valid &= not name.lstrip(".#-")[:1].isdigit()
            specificity += 1 << 20 if name[0] == "#" else 1 << 10 if name[0] == "." else name != "*"
            names.append(unescaped(name) if "\\" in name else name)
        elif attribute:
            specificity += 1 << 10
            attributes.append((attribute.lower().encode(), operator, unescaped(value).strip("\"'").lower()))
        elif pseudo:
            pseudo = pseudo.lower().replace("::", ":")
            specificity += 1 << 10
            if pseudo in (":root", ":link", ":any-link"):
                names.append("html" if pseudo == ":root" else "a")
            elif pseudo in _NOT_AT_FIRST_SIGHT or pseudo in _NOT_THE_TEXT or pseudo.startswith(":-"):
                can_match = False
                is_valid &= not pseudo.startswith(":-")
            else:
                specificity += 1 << 30  # it is not known, so the rule may win
                is_exact, is_valid = False, is_valid and pseudo in _UNDECIDED
        elif other:
            is_exact = is_valid = False
        else:
            keys = sorted(
                [each.lower() for each in names if each != "*"], key=lambda key: key[0] in ".#"
            ) or ["*"]
            spellings = tuple([" " + each for each in names if each[0] in ".#"])
            compounds.append(Compound(leading, tuple(keys), spellings, tuple(attributes), is_exact))
            is_valid, can_match = is_valid and not is_empty, can_match and not is_empty
            names, attributes, leading, is_exact, is_empty = [], [], mark or " ", True, True
            if mark == ",":
                if len(compounds) > MAX_COMPOUNDS:
                    compounds, is_valid = compounds[-MAX_COMPOUNDS:], False
                selectors += [_selector(compounds, specificity)] if can_match else []
                compounds, specificity, leading, can_match = [], 0, " ", True
    return tuple(selectors), is_valid


def _selector(compounds: list[Compound], specificity: int) -> Selector:
    needs: list[str] = []
    texts: list[str] = []
    sees_sections = False
    for combinator, keys, _, attributes, _ in compounds:
        needs += keys
        if attributes:
            texts += [value or name.decode() for name, _, value in attributes]
        sees_sections |= keys[0] in ("*", "tbody") or (keys[0] == "tr" and combinator != " ")
    return Selector(
        (*compounds,),
        "".join([each.combinator for each in compounds]),
        specificity,
        frozenset(needs),
        (*texts,),
        sees_sections,
    )


def _compare(value: str, operator: str, wanted: str) -> bool:
    match operator:
        case "=":
            return value == wanted
        case "~=":
            return wanted in value.split()
        case "|=":
            return f"{value}-".startswith(f"{wanted}-")
        case "^=":
            return bool(wanted) and value.startswith(wanted)
        case "$=":
            return bool(wanted) and value.endswith(wanted)
        case "*=":
            return bool(wanted) and wanted in value
    return True
