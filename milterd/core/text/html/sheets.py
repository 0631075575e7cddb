"""Style sheets as rules, filed by the first thing that their selectors ask for (Selectors 4).

Names, classes, ids, attributes and the four combinators are matched exactly. A rule that depends on
more, such as the screen's width or `:nth-child()`, is uncertain: it may apply or not.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from milterd.core.text.budget import Budget, OutOfWorkError
from milterd.core.text.html.declarations import (
    GEOMETRY,
    MAX_CACHED,
    SHOWN,
    STRING,
    Declarations,
    declarations_of,
    unescaped,
    without_comments,
)
from milterd.core.text.html.elements import Element
from milterd.core.text.html.entities import unescaped_attribute

NO, MAYBE, YES = range(3)
MAX_CACHED_SHEET = 24 << 10
ANY_WIDTH, PHONE, DESKTOP = 0, 375, 1000  # pixels

_NAME = r"(?:[^\0-,./:-@\[-^`{-\x7f]++|\\[\da-fA-F]{1,6}\s?|\\.)++"
_SIMPLE = re.compile(
    rf"\s*+([>+~,])\s*+|(\s)\s*+|([.#]?{_NAME}|\*)"
    rf"|\[\s*+({_NAME})\s*+(?:([~|^$*]?=)\s*+({STRING}|{_NAME})\s*+[iIsS]?\s*+)?\]"
    r"|(::?[\w-]++)(\((?:[^()]++|\([^()]*+\))*+\))?|(.)",
    re.ASCII | re.DOTALL,
)
_CLASS, _ID = (
    re.compile(rf"""{name}\s*+=\s*+(?=("[^"]*+|'[^']*+|[^\s>]{{0,200}}+))""") for name in ("class", "id")
)
_WORD = re.compile(r"[\w-]+", re.ASCII)
_FIRST_NAME = re.compile(r",(?:[\w\s>+~*-]*+[.#]([\w-]++)(?!\\))?", re.ASCII)  # of each selector in a list
_QUOTED = re.compile(rf"{STRING}|\\.|url\([^)]*+", re.DOTALL)
_NO_QUOTED_STRUCTURE = re.compile(r"""[^"'\\]*+(?>(?:(?:"[^"{};\\\n]*+"|'[^'{};\\\n]*+')[^"'\\]*+)*)""")
_NO_STRUCTURE = str.maketrans("{};", "___")
_BLOCK = re.compile(r"([^{}]*+)(?:\{([^{}]*+)(?:\}|\Z)|([{}])|\Z)")
_CONTENT = re.compile(rf"content\s*+:\s*+({STRING})")
_EVERY_SCREEN = re.compile(r"\s*+(?:only\s++)?(?:screen|all)?\s*+")
_NO_SCREEN = re.compile(r"\s*+(?:only\s++)?(?:print|speech)\s*+")
_WIDTH = re.compile(
    r"\s*+(?:(?:only\s++)?(?:screen|all)\s++and\s++)?\(\s*+(max|min)-(?:device-)?width\s*+:\s*+(\d{1,5})px\s*+\)\s*+"
)
_DARK_MODE = re.compile(r"[\s(]*+(?:screen\s+and\s*\(\s*)?prefers-color-scheme\s*:\s*dark[\s)]*+")
_HARMLESS = {
    *declarations_of("font-size:medium;visibility:visible;opacity:1;overflow:visible").normal,
    *(("display", each) for each in ("block", "inline", "inline-block", "table")),
    *((name, SHOWN) for name in GEOMETRY),
}
_COLORS = ("color", "fill", "background", "picture")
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
    keys: tuple[str, ...]  # as in `Element.keys`
    spellings: tuple[str, ...]  # of classes and ids, whose case matters in some clients
    attributes: tuple[tuple[str, str, str], ...]  # name, operator, value
    is_exact: bool

    def matches(self, element: Element) -> int:
        for key in self.keys:
            if key not in element.keys:
                return NO
        for name, operator, wanted in self.attributes:
            if name not in element.attributes or not _compare(
                element.attributes[name].lower(), operator, wanted
            ):
                return NO
        for spelling in self.spellings:
            if spelling[1:] not in element.attributes["class" if spelling[0] == "." else "id"].split():
                return MAYBE
        return YES if self.is_exact else MAYBE


class Selector(NamedTuple):
    compounds: tuple[Compound, ...]
    specificity: int
    names: frozenset[str]  # the words of its classes and ids


class Rule:
    __slots__ = ("compounds", "declarations", "is_certain", "is_harmless", "rank")

    def __init__(self, selector: Selector, declarations: Declarations, is_certain: bool, order: int) -> None:
        self.compounds, self.rank = selector.compounds, (selector.specificity, order)
        self.declarations, self.is_certain = declarations, is_certain
        # Most rules for small screens can only make a difference to text that is hidden.
        self.is_harmless = _HARMLESS.issuperset(declarations.normal + declarations.important)


class Sheet:
    """All the style sheets of a page, given as their `media` and their text.

    Templates bring many rules that the page has no use for. `markup` is its tags, to rule those out.
    `width` is the screen's, or ANY_WIDTH.
    """

    def __init__(self, sheets: Sequence[tuple[str, str]], markup: str, width: int, budget: Budget) -> None:
        self.width = width
        self.rules: dict[str, list[Rule]] = {}
        self.texts: list[str] = []  # that `content:` adds to the page
        markup, order = unescaped_attribute(markup).lower() if "&#" in markup else markup.lower(), 0
        values = " ".join(_CLASS.findall(markup) + _ID.findall(markup))
        used = {*_WORD.findall(unescaped_attribute(values) if "&" in values else values)}
        for media, css in sheets:
            if "content" in css:
                self.texts += [unescaped(text[1:-1]) for text in _CONTENT.findall(css)]
            is_cached = len(css) + len(media) <= MAX_CACHED_SHEET
            for selectors, block, condition, names in (_cached_rules if is_cached else _rules)(
                css, media, width
            ):
                if "" not in names and used.isdisjoint(names):
                    continue
                is_short = len(block) + len(selectors) <= MAX_CACHED
                if not budget.spend(20 + len(block) + 40 * block.count("(") + 3 * len(selectors)):
                    raise OutOfWorkError
                declarations = _cached_declarations(block) if is_short else declarations_of(block)
                if condition == "dark":  # where every colour changes together
                    declarations = Declarations(
                        *(tuple(s for s in each if s[0] not in _COLORS) for each in declarations)
                    )
                if not any(declarations):
                    continue
                parsed, is_valid = _cached_selectors(selectors) if is_short else _selectors(selectors)
                for selector in parsed:
                    texts = [
                        value or name for each in selector.compounds for name, _, value in each.attributes
                    ]
                    if texts and not budget.spend(len(texts) * len(markup) / 500):
                        raise OutOfWorkError
                    if used >= selector.names and all(text in markup for text in texts):
                        order += 1
                        rule = Rule(selector, declarations, is_valid and condition == "always", order)
                        self.rules.setdefault(selector.compounds[0].keys[-1], []).append(rule)


def _rules(css: str, media: str, width: int) -> list[tuple[str, str, str, list[str]]]:
    """As from `_blocks`, with the first class or id of each selector, or "" where it has none."""
    blocks = _blocks(css, _condition("@media " + media, width), width)
    return [(*each, _FIRST_NAME.findall("," + each[0].lower())) for each in blocks]


_cached_rules = lru_cache(256)(_rules)  # a sender's template comes again and again


def _blocks(css: str, condition: str, width: int) -> Iterator[tuple[str, str, str]]:
    """Each rule's selectors, its declarations, and when it applies."""
    if "/*" in css:
        css = without_comments(css)
    if not _NO_QUOTED_STRUCTURE.fullmatch(css):
        css = _QUOTED.sub(lambda found: found[0].translate(_NO_STRUCTURE), css)
    around: list[tuple[str, str]] = []
    parent, follows_fault = "", False  # the selectors of the rule that this one is nested in
    for prelude, block, brace in _BLOCK.findall(css.replace("<!--", " ").replace("-->", " ")):
        before, _, prelude = (prelude + ";" if brace == "}" else prelude).rpartition(";")
        prelude = prelude.strip()
        if parent and before and condition != "never":
            yield parent, before, "sometimes"
        own = condition
        if prelude.startswith("@"):
            own = own if own == "never" or (new := _condition(prelude.lower(), width)) == "always" else new
        elif own == "always" and (
            parent or follows_fault or (before and not before.lstrip().startswith("@"))
        ):
            own = "sometimes"
        selectors = parent if prelude.startswith("@") else prelude.replace("&", parent[:100]).lstrip(">+~ ")
        follows_fault = brace == "}" and not around
        if brace == "{":
            around.append((condition, parent))
            condition, parent = own, selectors
        elif brace == "}":
            condition, parent = around.pop() if around else (condition, parent)
        elif block and selectors and own != "never":
            yield selectors, block, own


def _condition(at_rule: str, width: int) -> str:
    """When the rules inside apply: always, never, sometimes, or when it is dark."""
    if not at_rule.startswith("@media"):
        return (
            "never" if "keyframes" in at_rule[:20] or at_rule.startswith(("@font", "@page")) else "sometimes"
        )
    for pattern, condition in ((_EVERY_SCREEN, "always"), (_NO_SCREEN, "never"), (_DARK_MODE, "dark")):
        if pattern.fullmatch(at_rule, len("@media")):
            return condition
    if width and (found := _WIDTH.fullmatch(at_rule, len("@media"))):
        applies = width <= int(found[2]) if found[1] == "max" else width >= int(found[2])
        return "always" if applies else "never"
    return "sometimes"


def _selectors(text: str) -> tuple[tuple[Selector, ...], bool]:
    """Those that can match, and whether all are surely valid. A browser drops all if one is not."""
    selectors: list[Selector] = []
    compounds: list[Compound] = []
    names: list[str] = []
    attributes: list[tuple[str, str, str]] = []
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
            attributes.append((attribute.lower(), operator, unescaped(value).strip("\"'").lower()))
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
            keys = sorted((each.lower() for each in names), key=lambda key: key[0] in ".#") or ["*"]
            spellings = tuple(each for each in names if each[0] in ".#")
            compounds.append(Compound(leading, tuple(keys), spellings, tuple(attributes), is_exact))
            is_valid, can_match = is_valid and not is_empty, can_match and not is_empty
            names, attributes, leading, is_exact, is_empty = [], [], mark or " ", True, True
            if mark == ",":
                words = _WORD.findall(" ".join(name for each in compounds for name in each.spellings).lower())
                selectors += [Selector(tuple(compounds), specificity, frozenset(words))] * can_match
                compounds, specificity, leading, can_match = [], 0, " ", True
    return tuple(selectors), is_valid


_cached_declarations, _cached_selectors = lru_cache(2048)(declarations_of), lru_cache(2048)(_selectors)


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
