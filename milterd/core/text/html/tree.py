"""Which elements are open at each tag, also when tags are missing or misnested (HTML, 13.2.6).

No tree is built. The open elements are a chain of frames, and page.py opens and closes well-nested
elements by itself. The rest comes here: implied end tags, text that strays into a table's grid,
and formatting that carries on after its block has ended. Each step along the chain is paid for.
"""

from collections.abc import Container
from typing import Any, TypeAlias

from milterd.core.text.budget import Budget
from milterd.core.text.html import elements as el
from milterd.core.text.html.cascade import Cascade, Context
from milterd.core.text.html.tags import Tag, tag_of

# The end tag that simply closes it, the tree's state, the context, the link that its text belongs to,
# whether it breaks the line, its start tag, and the frame around it. A plain tuple, for speed.
Frame: TypeAlias = tuple[bytes, int, Context, bytes | None, bool, Tag, Any]

MAX_CARRIED = 24  # formatting elements

_BUTTON_SCOPE, _LIST_SCOPE = el.SCOPES | {"button"}, el.SCOPES | {"ol", "ul"}
_TABLE_SCOPE = frozenset(("table", "template", "html"))
_ITEM_SCOPE = el.SPECIAL - {"address", "div", "p"}
_LEAVES_SVG = (el.BLOCKS | el.FORMATTING | {"br", "img", "span", "table", "sub", "sup"}) - {"a"}
_STRAY = tag_of(b"stray>")  # holds what browsers move out of a table's grid


class Tree:
    def __init__(self, cascade: Cascade, implied: list[Tag], budget: Budget) -> None:
        """`implied` is `html`, `body`, `tbody` and `tr`, which are there even without their tags."""
        html, body, self._section, self._row = implied
        context = cascade.root(html[1], body[1])
        self.root: Frame = (b"", el.AT_OTHER, context, None, False, _STRAY, None)
        self.carried: list[Tag] = []  # formatting that was closed, and opens again at the next text
        self.is_sure = True  # that browsers do not move text out of what hid it
        self.broke_line = False  # since the caller last reset it
        self._cascade, self._budget = cascade, budget
        self._set_aside: list[list[Tag]] = []  # what was carried outside each cell that has no closer
        self._in_form = False

    def take(self, frame: Frame, tag: Tag) -> tuple[Frame, bool]:
        """The frame after a tag, and whether the caller still has to open its element."""
        self._budget.pay(5)
        name = tag[0].name
        if name[0] == "/":
            return self._end(frame, name[1:]), False
        is_empty = tag[5].endswith(b"/>")  # which only SVG and MathML heed
        if frame[1] & el.TOO_DEEP:
            self.is_sure = False
        if frame[1] & el.IN_SVG:
            if name not in _LEAVES_SVG:
                return frame, not is_empty
            while frame[1] & el.IN_SVG:
                frame = self._close(frame, frame)
        if name == "form" and self._in_form:
            return frame, False
        if name in el.TABLE_PARTS:
            return self._make_room_in_table(frame, tag)
        if name == "form":
            self._in_form = True
            if frame[1] & el.OUTSIDE_CELL:
                return frame, False
        frame = self._close_implied(frame, name)
        frame = self._out_of_grid(frame) if name in el.BLOCKS or name == "table" else self.before_text(frame)
        if name in el.MARKERS:
            return self._open_marker(frame, tag), False
        return frame, not (name in ("svg", "math") and is_empty)

    def before_text(self, frame: Frame) -> Frame:
        frame = self._out_of_grid(frame)
        for tag in self.carried:
            frame = self._open(frame, tag)
        self.carried.clear()
        return frame

    def _close_implied(self, frame: Frame, name: str) -> Frame:
        if name == "table" and frame[1] & el.OUTSIDE_CELL:
            frame = self._close_nearest(frame, ("table",), _TABLE_SCOPE)
        elif name in el.ITEMS and frame[1] & el.IN_ITEM:
            frame = self._close_nearest(frame, ("li",) if name == "li" else ("dd", "dt"), _ITEM_SCOPE)
        elif name in ("a", "nobr"):
            frame = self._end_formatting(frame, name)
        elif name in ("button", "option", "select", "input"):
            frame = self._close_nearest(frame, ("select" if name == "input" else name,), el.SCOPES)
        if frame[1] & el.IN_P and (name in el.BLOCKS or name == "table"):
            self.is_sure &= name != "table"  # which closes it only in some clients
            if name != "table" or not self._cascade.is_old:
                frame = self._close_nearest(frame, ("p",), _BUTTON_SCOPE)
        return self._close(frame, frame) if name in el.HEADINGS and frame[1] & el.AT_HEADING else frame

    def _make_room_in_table(self, frame: Frame, tag: Tag) -> tuple[Frame, bool]:
        name = tag[0].name
        wanted = el.AT_GRID if name in ("td", "th") else el.AT_TABLE | (el.AT_SECTION if name == "tr" else 0)
        inner, outer = None, frame
        while not outer[1] & wanted:
            self._budget.pay(0.2)
            if outer[6] is None or outer[5][0].name == "template":
                return frame, False
            inner, outer = outer, outer[6]
        frame = self._close(frame, inner) if inner else frame
        if name in ("col", "colgroup"):
            return frame, False
        if frame[1] & el.AT_TABLE and name in ("tr", "td", "th"):
            frame = self._open(frame, self._section)
        if frame[1] & el.AT_SECTION and name != "tr":
            frame = self._open(frame, self._row)
        return (self._open_marker(frame, tag), False) if name in el.CELLS else (frame, True)

    def _out_of_grid(self, frame: Frame) -> Frame:
        """What is in a table but in no cell is shown before the table, and has none of its style."""
        if not frame[1] & el.AT_GRID:
            return frame
        table = frame
        while not table[1] & el.AT_TABLE and table[6][1] & el.AT_GRID:
            table = table[6]
        self.broke_line = True
        return b"", frame[1] & ~el.AT_GRID | el.AT_OTHER, table[6][2], frame[3], True, _STRAY, frame

    def _end(self, frame: Frame, name: str) -> Frame:
        if name in el.FORMATTING:
            return self._end_formatting(frame, name)
        if name == "br":
            self.broke_line = True
            return frame
        if name == "form":  # what is open inside it stays open
            self._in_form = False
            return self._close(frame, frame) if frame[5][0].name == name else frame
        if name in el.TABLE_PARTS or name == "table":
            target = self._nearest(frame, (name,), _TABLE_SCOPE)
            if not target and name == "tbody" and not self._nearest(frame, el.SECTIONS, _TABLE_SCOPE):
                target = self._nearest(frame, ("tr",), _TABLE_SCOPE)  # whose implied tbody was not opened
            return self._close(frame, target) if target else frame
        if name == "p" and not frame[1] & el.IN_P:
            self.broke_line |= not frame[2].sight
            return frame
        scope = el.SCOPES if name in el.SPECIAL or name in el.BLOCKS else el.SPECIAL
        scope = _LIST_SCOPE if name == "li" else frozenset() if name == "template" else scope
        return self._close_nearest(frame, el.HEADINGS if name in el.HEADINGS else (name,), scope)

    def _end_formatting(self, frame: Frame, name: str) -> Frame:
        """The "adoption agency": blocks that are open inside the element stay open without it."""
        for index in reversed(range(len(self.carried))):
            if self.carried[index][0].name == name:
                del self.carried[index]
                return frame
        if not (target := self._nearest(frame, (name,), el.SCOPES)):
            return frame
        inside = []
        while frame is not target:
            inside.append(frame[5])
            frame = frame[6]
        frame, unplaced, broke_line = target[6], list[Tag](), self.broke_line
        for tag in reversed(inside):
            if tag[0].name in el.SPECIAL:
                self.is_sure = False
                for each in (*unplaced[-3:], tag):
                    frame = self._open(frame, each)
                unplaced.clear()
            elif tag[0].name in el.FORMATTING:
                unplaced.append(tag)
        self.carried[:] = (unplaced + self.carried)[-MAX_CARRIED:]
        self.broke_line = broke_line  # the text goes on in the same block
        return frame

    def _nearest(self, frame: Frame, names: Container[str], scope: Container[str]) -> Frame | None:
        steps = 1
        while (name := frame[5][0].name) not in names and name not in scope and frame[6]:
            frame, steps = frame[6], steps + 1
        self._budget.pay(steps / 5)
        return frame if name in names and frame[6] else None

    def _close_nearest(self, frame: Frame, names: Container[str], scope: Container[str]) -> Frame:
        target = self._nearest(frame, names, scope)
        return self._close(frame, target) if target else frame

    def _close(self, frame: Frame, last: Frame) -> Frame:
        """Closes all from `frame` out to `last`."""
        carried = self.carried
        while True:
            closer, _, _, _, breaks, tag, outer = frame
            self.broke_line |= breaks
            if tag[0].name in el.MARKERS:
                carried[:] = self._set_aside.pop() if not closer else ()
            elif tag[0].name in el.FORMATTING and len(carried) < MAX_CARRIED and carried.count(tag) < 3:
                carried.insert(0, tag)
            if frame is last:
                return outer  # type: ignore[no-any-return]
            frame = outer

    def _open_marker(self, frame: Frame, tag: Tag) -> Frame:
        frame = self._open(frame, tag)
        if not self.carried:
            return frame
        self._set_aside.append(self.carried.copy())
        self.carried.clear()
        return (b"", *frame[1:])

    def _open(self, frame: Frame, tag: Tag) -> Frame:
        self._budget.pay(1)
        kind, style, link, _, _, _ = tag
        context = frame[2]
        inside, after, breaks = context.entries.get(style) or self._cascade.enter(context, style)
        self.broke_line |= breaks
        state = (frame[1] & kind.keeps | kind.sets) + el.ONE_DEEPER
        return kind.closer, state, inside, link or frame[3], breaks, tag, followed(frame, after)


def followed(frame: Frame, after: Context) -> Frame:
    """The frame, for what follows a child that sibling selectors have noted."""
    return frame if after is frame[2] else (*frame[:2], after, *frame[3:])
