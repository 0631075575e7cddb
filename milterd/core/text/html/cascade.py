"""Applies a page's styles to its elements (CSS Cascade 5), for every client at once.

Clients differ: some drop style sheets, and screens have many widths. So each place in the page has
a set of possible looks. Its text is shown if all of them show it, and hidden if none does.

Places with the same looks, where the same selectors are half matched, are one `Context`. A page has
few, and each remembers what a style leads to, so most tags cost one look-up.
"""

from typing import TypeAlias

from milterd.core.text.budget import Budget
from milterd.core.text.html.declarations import DOUBTFUL, HIDDEN, NORMAL_SIZE, SHOWN, UNLIKELY
from milterd.core.text.html.looks import CHANGES, Change, Look, look_inside
from milterd.core.text.html.selectors import Match, Rule
from milterd.core.text.html.tags import Style

MAX_LOOKS = 8

# The contexts inside an element and after it, and whether it breaks the line.
Entry: TypeAlias = tuple["Context", "Context", bool]
Waiting: TypeAlias = frozenset[Match]  # the compounds that would take a half-matched selector further

_PLAIN, _DOUBT = Look(), Look(DOUBTFUL, DOUBTFUL)


class Context:
    __slots__ = ("bare", "entries", "is_simple", "looks", "sight", "waiting")

    def __init__(self, looks: tuple[Look, ...], bare: Look, waiting: Waiting) -> None:
        self.looks = looks  # the first is a browser's, with no uncertain rule
        self.bare = bare  # without the style sheets
        self.waiting = waiting
        self.entries: dict[Style, Entry] = {}
        self.is_simple = looks == (bare,)  # whether all clients agree
        if self.is_simple:
            self.sight = bare.sight
        elif (best := min(looks).sight) == HIDDEN:
            self.sight = HIDDEN if bare.sight == HIDDEN else UNLIKELY
        else:
            self.sight = best or (DOUBTFUL if max(looks).sight or bare.sight else SHOWN)


class Cascade:
    def __init__(self, is_old: bool, keeps_sheets: bool, budget: Budget) -> None:
        """`is_old` is for a page without a modern doctype, which browsers read in quirks mode."""
        self.is_old, self._keeps_sheets, self._budget = is_old, keeps_sheets, budget
        self._contexts: dict[tuple[tuple[Look, ...], Look, Waiting], Context] = {}
        self._body_color = _PLAIN.color

    def root(self, html: Style, body: Style) -> Context:
        context = self._context((_PLAIN,), _PLAIN, frozenset())
        for style in (html, body):
            context = (context.entries.get(style) or self.enter(context, style))[0]
        self._body_color = context.looks[0].color
        return context

    def enter(self, context: Context, style: Style) -> Entry:
        """For a style that is not yet among the context's entries."""
        built_in, inline, matches = style[0], style[1], style[2].each
        waiting, after, change = context.waiting, context, CHANGES[built_in, inline]
        self._budget.pay(12 + 2 * (len(matches) + len(waiting)))
        matched: list[tuple[Rule, bool]] = []
        if waiting or matches:
            waiting, later = _match(waiting, matches, matched)
            if later != context.waiting:
                after = self._context(context.looks, context.bare, later)
        bare = look_inside(context.bare, change)
        resets_font = change.is_table and self._resets_font(context)
        if matched or resets_font or not (context.is_simple or change.is_idle):
            looks, change = self._looks(context, style, matched, resets_font)
            inside = self._context(looks, looks[0] if self._keeps_sheets else bare, waiting)
        elif bare == context.bare and waiting is context.waiting:
            inside = context
        else:
            inside = self._context((bare,) if context.is_simple else context.looks, bare, waiting)
        entry = context.entries[style] = inside, after, change.breaks and inside.looks[0].box != HIDDEN
        return entry

    def forget(self) -> None:
        """Contexts refer to each other, so without this only the garbage collector would free them."""
        for context in self._contexts.values():
            context.entries.clear()

    def _context(self, looks: tuple[Look, ...], bare: Look, waiting: Waiting) -> Context:
        key = looks, bare, waiting
        return self._contexts.get(key) or self._contexts.setdefault(key, Context(*key))

    def _resets_font(self, context: Context) -> bool:
        """In quirks mode a table inherits no size or colour. Only where that may matter."""
        return self.is_old and (bool(context.sight) or context.looks[0].color[1] - self._body_color[1] > 100)

    def _looks(
        self, context: Context, style: Style, matched: list[tuple[Rule, bool]], resets_font: bool
    ) -> tuple[tuple[Look, ...], Change]:
        """With the change that a browser makes."""
        sure = [rule for rule, is_sure in matched if is_sure]
        ways = [first := _cascaded(style, sure)]
        uncertain = [rule for rule, is_sure in matched if not is_sure]
        if uncertain and not context.sight and not look_inside(context.looks[0], first).sight:
            uncertain = [rule for rule in uncertain if not rule.is_harmless]
        self._budget.pay(
            5 * len(context.looks) + len(uncertain) * (3 * len(matched) + 10 * len(context.looks))
        )
        for one in uncertain:
            ways.append(_cascaded(style, [rule for rule, is_sure in matched if is_sure or rule is one]))
        if uncertain and len(matched) > 1:
            ways.append(_cascaded(style, [rule for rule, _ in matched]))
        if resets_font:
            reset = style[0] | {("size", (NORMAL_SIZE, 0)), ("color", self._body_color)}
            ways.append(_cascaded((reset, *style[1:]), sure))
        looks = (*dict.fromkeys([look_inside(look, way) for way in ways for look in context.looks]),)
        if len(looks) > MAX_LOOKS:
            looks = (_DOUBT,) if max(looks).sight else looks[:MAX_LOOKS]
        return looks, first


def _cascaded(style: Style, rules: list[Rule]) -> Change:
    built_in, inline, _ = style
    return CHANGES[built_in, *[rule.declarations for rule in rules], inline]


def _match(
    waiting: Waiting, matches: tuple[Match, ...], matched: list[tuple[Rule, bool]]
) -> tuple[Waiting, Waiting]:
    """Fills `matched`. Returns the selectors that wait inside the element, and after it."""
    inside, after = [], []
    for each in waiting:
        combinator = each[0].combinators[each[1]]
        if combinator == " ":
            inside.append(each)
        if combinator != "+":
            after.append(each)
    for rule, at, is_sure in matches:
        if at and (rule, at, True) not in waiting:
            if (rule, at, False) not in waiting:
                continue
            is_sure = False
        if at + 1 == len(rule.combinators):
            matched.append((rule, is_sure))
        else:
            (after if rule.combinators[at + 1] in "+~" else inside).append((rule, at + 1, is_sure))
    return waiting if (within := frozenset(inside)) == waiting else within, frozenset(after)
