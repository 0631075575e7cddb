"""A page's style sheets (CSS Syntax 3), and which parts of their selectors each tag matches.

Whether the parts stand in the right places is for cascade.py to say.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from milterd.core.text.budget import Budget
from milterd.core.text.html.declarations import (
    HARMLESS_GEOMETRY,
    STRING,
    Declarations,
    declarations_of,
    unescaped,
    without_comments,
)
from milterd.core.text.html.elements import ROW_IN_SECTION
from milterd.core.text.html.entities import attribute_text
from milterd.core.text.html.memo import Memo
from milterd.core.text.html.selectors import (
    NO_MATCHES,
    YES,
    Compound,
    Match,
    Matches,
    Rule,
    Selector,
    keys_of,
    selectors_of,
)
from milterd.core.text.html.tags import Tags
from milterd.core.text.html.tokens import attributes_of

ANY_WIDTH, PHONE, DESKTOP = 0, 375, 1000  # pixels

# The first class or id of each selector, or "" where it has none.
_FIRST_NAME = re.compile(r",(?:[\w\s>+~*-]*+([.#][\w-]++)(?![^\0-[\]-\x7f]))?", re.ASCII)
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
_COLORS = ("color", "fill", "background", "picture")
_IDLE = frozenset(("!" + name, value) for name, value in HARMLESS_GEOMETRY)
# Many templates have rules in common.
_BLOCKS, _SELECTORS = Memo(declarations_of, 2048, 300), Memo(selectors_of, 1024, 100)


def styled(tags: Tags, sheets: Sequence[tuple[str, str]], width: int, budget: Budget) -> Tags:
    """The tags with what they match. `sheets` has the `media` and the text of each."""
    rules = _Rules(tags, budget)
    for media, css in sheets:
        rules.add(css, media, width)
    if not rules.filed:
        return tags
    matched, reserve = Tags(), budget.left / 2  # for the walk
    for kind, (built_in, inline, _), link, classes, id_, source in tags.values():
        if rules.sees_sections and kind.name == "tr":
            kind = ROW_IN_SECTION
        matches = rules.matches(kind.name, classes, id_, source)
        matched[source] = kind, (built_in, inline, matches), link, classes, id_, source
        if budget.left < reserve:
            break
    return matched


class _Rules:
    """Those that may apply. Templates bring many that the page has no use for, which its tags rule out."""

    def __init__(self, tags: Tags, budget: Budget) -> None:
        # Each compound under its rarest key: its rank, itself, its rule, and whether that is certain.
        self.filed: dict[str, list[tuple[tuple[int, int, int], Compound, Rule, bool]]] = {}
        self.sees_sections = False
        self._tags, self._budget, self._markup, self._count = tags, budget, "", 0
        self._known: dict[tuple[str, bytes | None, bytes | None], Matches] = {}
        self._distinct: dict[tuple[Match, ...], Matches] = {(): NO_MATCHES}
        kinds, _, _, classes, ids, _ = zip(*tags.values(), strict=True)
        self._used = {"", "*", *[kind.name for kind in {*kinds}]}
        self._used.update(["." + each for each in _folded(b" ", classes).split()])
        self._used.update(["#" + each for each in _folded(b"\0", ids).split("\0")])

    def add(self, css: str, media: str, width: int) -> None:
        for selectors, block, condition in _blocks(css, _condition("@media " + media, width), width):
            if self._used.isdisjoint(_FIRST_NAME.findall("," + selectors.lower())):
                continue
            self._budget.pay(20 + len(block) + 40 * block.count("(") + 3 * len(selectors))
            declarations = _BLOCKS[block]
            if condition == "dark":  # where every colour changes together
                declarations = frozenset(
                    [each for each in declarations if each[0].lstrip("!") not in _COLORS]
                )
            # Most rules give usual sizes for small screens, which reveal nothing by themselves.
            if not declarations <= _IDLE:
                parsed, is_valid = _SELECTORS[selectors]
                for selector in parsed:
                    if self._used >= selector.needs and (not selector.texts or self._has_all(selector.texts)):
                        self._file(selector, declarations, is_valid and condition == "always")

    def _file(self, selector: Selector, declarations: Declarations, is_certain: bool) -> None:
        rule = Rule(declarations, selector.combinators)
        self._count += 1
        self.sees_sections |= selector.sees_sections
        for at, compound in enumerate(selector.compounds):
            rank = selector.specificity, self._count, at
            self.filed.setdefault(compound.keys[-1], []).append((rank, compound, rule, is_certain))

    def _has_all(self, texts: tuple[str, ...]) -> bool:
        if not self._markup:
            markup = b" ".join(self._tags)
            self._budget.pay(len(markup) / 30 + markup.count(b"&"))
            self._markup = attribute_text(markup).lower()
        self._budget.pay(len(texts) * len(self._markup) / 500)
        return all(text in self._markup for text in texts)

    def matches(self, name: str, classes: bytes | None, id_: bytes | None, source: bytes) -> Matches:
        if not (classes or id_ or name in self.filed or "*" in self.filed):
            return NO_MATCHES
        if known := self._known.get((name, classes, id_)):
            return known
        keys = keys_of(name, attribute_text(classes) if classes else "", attribute_text(id_) if id_ else "")
        matches: list[Match] = []
        attributes = None
        if candidates := [one for key in keys for one in self.filed.get(key, ())]:
            self._budget.pay(10 + len(candidates) * (2 + len(source) / 50))
            for (_, _, at), compound, rule, is_certain in sorted(candidates):
                if compound.attributes and attributes is None:
                    attributes = attributes_of(source)
                if answer := compound.matches(keys, attributes or {}):
                    matches.append((rule, at, is_certain and answer == YES))
        found = self._distinct.setdefault(each := (*matches,), Matches(each))
        if attributes is None:
            self._known[name, classes, id_] = found
        return found


def _folded(separator: bytes, values: Iterable[bytes | None]) -> str:
    return attribute_text(separator.join(filter(None, {*values}))).lower()


def generated_text(css: str) -> str:
    """What `content:` adds to the page."""
    return " ".join([unescaped(text[1:-1]) for text in _CONTENT.findall(css)])


def _blocks(css: str, condition: str, width: int) -> Iterator[tuple[str, str, str]]:
    """Each rule's selectors, its declarations, and when it applies."""
    css = without_comments(css)
    if not _NO_QUOTED_STRUCTURE.fullmatch(css):
        css = _QUOTED.sub(lambda found: found[0].translate(_NO_STRUCTURE), css)
    around: list[tuple[str, str]] = []
    parent, follows_fault = "", False  # the selectors of the rule that this one is nested in
    for prelude, block, brace in _BLOCK.findall(css.replace("<!--", " ").replace("-->", " ")):
        if block and not (parent or follows_fault or ";" in prelude or "@" in prelude or "&" in prelude):
            if condition != "never" and (selectors := prelude.strip().lstrip(">+~ ")):  # as most rules are
                yield selectors, block, condition
            continue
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
