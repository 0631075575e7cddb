"""Applies a page's styles to its elements (CSS Cascade 5), for every client at once.

Clients differ: some drop style sheets, and screens have many widths. So each place in the page has
a set of possible looks. Its text is shown if all of them show it, and hidden if none does.

Places with the same looks, where the same selectors are half matched, are one `Context`. A page has
few, and each remembers what a tag leads to, so most tags cost one look-up.
"""

from typing import TypeAlias

from milterd.core.text.budget import Budget, OutOfWorkError
from milterd.core.text.html.declarations import DOUBTFUL, HIDDEN, NORMAL_SIZE, SHOWN, UNLIKELY, Settings
from milterd.core.text.html.elements import AT_TABLE, Element, element_of
from milterd.core.text.html.looks import Look, look_inside
from milterd.core.text.html.sheets import PHONE, YES, Rule, Sheet

MAX_LOOKS = 8
_SLASH = ord("/")

Progress: TypeAlias = tuple[Rule, int, bool]  # a rule, how many compounds have matched, and whether surely
# What a tag leads to: the three numbers of its Kind, the end tag that closes it, the contexts inside it
# and after it, whether it breaks the line, and the element. A plain tuple is the quickest to make and read.
Entry: TypeAlias = tuple[int, int, int, bytes, "Context", "Context", bool, Element]

_DOUBT: Settings = (("doubt", DOUBTFUL),)


def _work_of_parts(tag: bytes) -> int:
    """Functions in a style are dear, and so are the many attributes and declarations of a long tag."""
    work = 40 * tag.count(b"(")
    if len(tag) > 1000:
        work += 20 * tag.count(b":") + len(tag) - len(tag.translate(None, b" \t\r\n\f/\"';"))
    return work


class Context:
    __slots__ = ("bare", "entries", "is_gone", "is_strict", "keys", "known", "looks", "sight", "waiting")

    def __init__(self, looks: tuple[Look, ...], bare: Look, waiting: frozenset[Progress]) -> None:
        self.looks = looks  # the first is a browser's, with no uncertain rule
        self.bare = bare  # without the style sheets
        self.waiting = waiting  # selectors that the next element may take further
        self.entries: dict[bytes, Entry] = {}
        self.known: dict[
            object, tuple[Context, Context, bool]
        ] = {}  # for tags that differ in nothing that matters
        self.keys: set[str] = set()  # one of which an element needs to take a selector further
        self.is_strict = False  # whether one waits for a child or a sibling, not just any descendant
        for rule, done, _ in waiting:
            self.keys.add(rule.compounds[done].keys[-1])
            self.is_strict |= rule.compounds[done].combinator != " "
        best, worst = min(looks).sight, max(looks).sight
        self.is_gone = best == HIDDEN and all(look.box == HIDDEN for look in (bare, *looks))
        if best == HIDDEN:
            self.sight = HIDDEN if bare.sight == HIDDEN else UNLIKELY
        else:
            self.sight = best or (DOUBTFUL if worst or bare.sight else SHOWN)


class Cascade:
    def __init__(self, sheet: Sheet, is_old: bool, budget: Budget) -> None:
        """`is_old` is for a page without a modern doctype, which browsers read in quirks mode."""
        self._rules, self._is_old, self._budget = sheet.rules, is_old, budget
        self._contexts: dict[tuple[tuple[Look, ...], Look, frozenset[Progress]], Context] = {}
        self._keeps_sheets, self._body_color = sheet.width == PHONE, Look().color  # as phones do
        compounds = [each for rules in sheet.rules.values() for rule in rules for each in rule.compounds]
        self._sees_attributes = any(each.attributes for each in compounds)
        self._sees_sections = any(
            each.keys == ("*",)
            or each.keys[0] == "tbody"
            or (each.combinator != " " and each.keys[0] == "tr")
            for each in compounds
        )
        self._keys = frozenset(sheet.rules)
        self.root = self._context((Look(),), Look(), frozenset())

    def enter(self, context: Context, tag: bytes) -> Entry:
        """For a tag that is not yet among the context's entries."""
        is_end_tag = tag[0] == _SLASH
        if not self._budget.spend(len(tag) / 8 + (5 if is_end_tag else 20) + _work_of_parts(tag)):
            raise OutOfWorkError
        element = element_of(tag)
        is_settled = is_end_tag or context.is_gone
        inside, after, breaks = (context, context, False) if is_settled else self._places(context, element)
        conflicts, keeps, sets = element.kind
        if element.name == "tr" and not self._sees_sections:  # so that it needs no implied tbody
            conflicts &= ~AT_TABLE
        entry = context.entries[tag] = (
            conflicts,
            keeps,
            sets,
            element.closer,
            inside,
            after,
            breaks,
            element,
        )
        return entry

    def _places(self, context: Context, element: Element) -> tuple[Context, Context, bool]:
        """The contexts inside the element and after it, and whether it breaks the line."""
        keys = element.keys
        if context.is_strict or not (self._keys.isdisjoint(keys) and context.keys.isdisjoint(keys)):
            what: object = (
                element.tag if self._sees_attributes else (element.built_in, element.style, element.names)
            )
            if not (places := context.known.get(what)):
                matched: list[tuple[Rule, bool]] = []
                waiting, after = self._match(context, element, matched)
                inside, breaks = self._inside(context, element, matched, waiting)
                places = context.known[what] = inside, after, breaks
        elif not (places := context.known.get(what := (element.settings, element.name == "table"))):
            inside, breaks = self._inside(context, element, [], context.waiting)
            places = context.known[what] = inside, context, breaks
        return places

    def _inside(
        self,
        context: Context,
        element: Element,
        matched: list[tuple[Rule, bool]],
        waiting: frozenset[Progress],
    ) -> tuple[Context, bool]:
        if not self._budget.spend(35):
            raise OutOfWorkError
        bare, breaks = look_inside(context.bare, element.settings)
        if matched or context.looks != (context.bare,) or self._resets_font(context, element):
            looks, breaks = self._looks(context, element, matched)
        else:
            looks = (bare,)
        if element.name == "body":
            self._body_color = looks[0].color
        return self._context(looks, looks[0] if self._keeps_sheets else bare, waiting), breaks

    def _resets_font(self, context: Context, element: Element) -> bool:
        """In quirks mode a table inherits no size or colour. Only where that may matter."""
        if element.name != "table" or not self._is_old:
            return False
        return bool(context.sight) or context.looks[0].color[1] - self._body_color[1] > 100

    def forget(self) -> None:
        """Contexts refer to each other, so without this only the garbage collector would free them."""
        for context in self._contexts.values():
            context.entries.clear()
            context.known.clear()

    def _context(self, looks: tuple[Look, ...], bare: Look, waiting: frozenset[Progress]) -> Context:
        key = looks, bare, waiting
        return self._contexts.get(key) or self._contexts.setdefault(key, Context(looks, bare, waiting))

    def _match(
        self, context: Context, element: Element, matched: list[tuple[Rule, bool]]
    ) -> tuple[frozenset[Progress], Context]:
        """Fills `matched`. Returns the selectors that wait inside the element, and the context after it."""
        inside, after = [], []
        for progress in context.waiting:
            combinator = progress[0].compounds[progress[1]].combinator
            if combinator == " ":
                inside.append(progress)
            if combinator != "+":
                after.append(progress)
        candidates = [
            (rule, 0, rule.is_certain) for key in {*element.keys} for rule in self._rules.get(key, ())
        ]
        candidates += context.waiting
        if not self._budget.spend(len(candidates) * (2 + len(element.tag) / 50)):
            raise OutOfWorkError
        for rule, done, is_sure in candidates:
            if answer := rule.compounds[done].matches(element):
                is_sure = is_sure and answer == YES
                if done + 1 == len(rule.compounds):
                    matched.append((rule, is_sure))
                else:
                    is_sibling = rule.compounds[done + 1].combinator in "+~"
                    (after if is_sibling else inside).append((rule, done + 1, is_sure))
        following = context
        if (later := frozenset(after)) != context.waiting:
            following = self._context(context.looks, context.bare, later)
        return context.waiting if (waiting := frozenset(inside)) == context.waiting else waiting, following

    def _looks(
        self, context: Context, element: Element, matched: list[tuple[Rule, bool]]
    ) -> tuple[tuple[Look, ...], bool]:
        matched.sort(key=lambda each: each[0].rank)
        ways = [_cascaded(element, [rule for rule, is_sure in matched if is_sure])]
        uncertain = [rule for rule, is_sure in matched if not is_sure]
        if uncertain and not context.sight and not look_inside(context.looks[0], ways[0])[0].sight:
            uncertain = [rule for rule in uncertain if not rule.is_harmless]
        if uncertain:
            if not self._budget.spend(len(uncertain) * (3 * len(matched) + 10 * len(context.looks))):
                raise OutOfWorkError
            ways += [
                _cascaded(element, [rule for rule, sure in matched if sure or rule is one])
                for one in uncertain
            ]
            ways.append(_cascaded(element, [rule for rule, _ in matched]))
        if self._resets_font(context, element):
            ways.append((("size", (NORMAL_SIZE, 0)), ("color", self._body_color), *ways[0]))
        results = [look_inside(look, way) for way in dict.fromkeys(ways) for look in context.looks]
        looks = tuple(dict.fromkeys([look for look, _ in results]))
        if len(looks) > MAX_LOOKS:
            looks = (look_inside(Look(), _DOUBT)[0],) if max(looks).sight else looks[:MAX_LOOKS]
        return looks, results[0][1]


def _cascaded(element: Element, rules: list[Rule]) -> Settings:
    values = dict(element.built_in)
    for rule in rules:
        values.update(rule.declarations.normal)
    values.update(element.style.normal)
    for rule in rules:
        values.update(rule.declarations.important)
    values.update(element.style.important)
    return tuple(values.items())
