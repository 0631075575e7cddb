"""Applies a page's styles to its elements (CSS Cascade 5), for every client at once.

Clients differ: some drop style sheets, and screens have many widths. So each place in the page has
a set of possible looks. Its text is shown if all of them show it, and hidden if none does.

Places with the same looks, where the same selectors are half matched, are one `Context`. A page has
few, and each remembers what a tag leads to, so most tags cost one look-up.
"""

from typing import TypeAlias

from milterd.core.text.budget import Budget
from milterd.core.text.html.declarations import DOUBTFUL, HIDDEN, SHOWN, UNLIKELY, Settings
from milterd.core.text.html.elements import Element, element_of
from milterd.core.text.html.looks import Look, look_inside
from milterd.core.text.html.sheets import YES, Rule, Sheet

MAX_LOOKS = 8

Progress: TypeAlias = tuple[Rule, int, bool]  # a rule, how many compounds have matched, and whether surely
# What a tag leads to: the three numbers of its Kind, the end tag that closes it, the contexts inside it
# and after it, whether it breaks the line, and the element. A plain tuple is the quickest to make and read.
Entry: TypeAlias = tuple[int, int, int, bytes, "Context", "Context", bool, Element]

_DOUBT: Settings = (("doubt", DOUBTFUL),)
_OLD_TABLE: Settings = (("size", (16, 0)), ("color", Look().color))


class OutOfWorkError(Exception):
    """The page has used up the message's budget."""


class Context:
    __slots__ = ("bare", "entries", "looks", "sight", "waiting")

    def __init__(self, looks: tuple[Look, ...], bare: Look, waiting: frozenset[Progress]) -> None:
        self.looks = looks  # the first is a browser's, with no uncertain rule
        self.bare = bare  # without the style sheets
        self.waiting = waiting  # selectors that the next element may take further
        self.entries: dict[bytes, Entry] = {}
        best, worst = min(looks).sight, max(looks).sight
        if best == HIDDEN:
            self.sight = HIDDEN if bare.sight == HIDDEN else UNLIKELY
        else:
            self.sight = best or (DOUBTFUL if worst or bare.sight else SHOWN)


class Cascade:
    def __init__(self, sheet: Sheet, is_old: bool, budget: Budget) -> None:
        """`is_old` is for a page without a modern doctype, which browsers read in quirks mode."""
        self._rules, self._is_old, self._budget = sheet.rules, is_old, budget
        self._contexts: dict[tuple[tuple[Look, ...], Look, frozenset[Progress]], Context] = {}
        self.root = self._context((Look(),), Look(), frozenset())

    def enter(self, context: Context, tag: bytes) -> Entry:
        """For a tag that is not yet among the context's entries."""
        if not self._budget.spend(12 + len(tag) / 100 + 5 * tag.count(b":") + tag.count(b" ")):
            raise OutOfWorkError
        element = element_of(tag)
        normal, important = element.style
        own = element.built_in + normal + important
        matched: list[tuple[Rule, bool]] = []
        waiting, after = context.waiting, context
        if waiting or not self._rules.keys().isdisjoint(element.keys):
            waiting, after = self._match(context, element, matched)
        bare, breaks = look_inside(context.bare, own)
        if matched or context.looks != (context.bare,) or (bare.sight and element.name == "table"):
            looks, breaks = self._looks(context, element, matched)
        else:
            looks = (bare,)
        inside = self._context(looks, bare, waiting)
        entry = context.entries[tag] = (*element.kind, element.closer, inside, after, breaks, element)
        return entry

    def forget(self) -> None:
        """Contexts refer to each other, so without this only the garbage collector would free them."""
        for context in self._contexts.values():
            context.entries.clear()

    def _context(self, *key: object) -> Context:
        if not (context := self._contexts.get(key)):  # type: ignore[arg-type]
            context = self._contexts[key] = Context(*key)  # type: ignore[index, arg-type]
        return context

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
        following = frozenset(after)
        if following != context.waiting:
            context = self._context(context.looks, context.bare, following)
        return frozenset(inside), context

    def _looks(
        self, context: Context, element: Element, matched: list[tuple[Rule, bool]]
    ) -> tuple[tuple[Look, ...], bool]:
        matched.sort(key=lambda each: each[0].rank)
        ways = [_cascaded(element, [rule for rule, is_sure in matched if is_sure])]
        if uncertain := [rule for rule, is_sure in matched if not is_sure]:
            if not self._budget.spend(len(uncertain) * (3 * len(matched) + 10 * len(context.looks))):
                raise OutOfWorkError
            ways += [
                _cascaded(element, [rule for rule, sure in matched if sure or rule is one])
                for one in uncertain
            ]
            ways.append(_cascaded(element, [rule for rule, _ in matched]))
        if self._is_old and context.sight and element.name == "table":  # which then inherits no font
            ways.append(_OLD_TABLE + ways[0])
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
