"""One table, for a terminal, for Markdown, for JSON and for the page's template."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

Cell = str | int | float | None


class Table(NamedTuple):
    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: int = 1

    def as_text(self) -> str:
        lines = [self.columns, *self.shown_rows()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligned = [
            "  ".join(
                cell.ljust(width) if i < self.text_columns else cell.rjust(width)
                for i, (cell, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in lines
        ]
        return "\n".join([self.title, "", *aligned, "", self.note, ""])

    def as_markdown(self) -> str:
        rule = ["---" if i < self.text_columns else "--:" for i in range(len(self.columns))]
        lines = [f"| {' | '.join(line)} |" for line in (self.columns, rule, *self.shown_rows())]
        return "\n".join([f"## {self.title}", "", self.note, "", *lines, ""])

    def as_json(self) -> str:
        rows = ({"table": self.title, **dict(zip(self.columns, row, strict=True))} for row in self.rows)
        return "\n".join(map(json_line, rows))

    def shown_rows(self) -> list[list[str]]:
        return [[shown(cell) for cell in row] for row in self.rows]


def shown(cell: Cell) -> str:
    """A file's name may hold anything, so what a terminal would obey is replaced."""
    if _is_missing(cell):
        return "-"
    if isinstance(cell, float):
        return f"{cell:.2f}"
    return "".join(character if character.isprintable() else "?" for character in str(cell))


def json_line(row: dict[str, Cell]) -> str:
    return json.dumps({key: None if _is_missing(value) else value for key, value in row.items()})


def _is_missing(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))
