"""Self-contained HTML pages: no scripts, nothing fetched, and every string escaped unless it is `Html`.

figure = new_figure()
figure.subplots().plot([1, 2], [3, 4])
page("Title", heading("Part"), paragraph("Text"), table(["a", "b"], [["x", 1]]), plot(figure, "Caption"))
"""

import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HAM_COLOUR, SPAM_COLOUR = "#0072b2", "#d55e00"  # told apart with any kind of colour blindness

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d0d7de }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-size: 0.9rem; font-variant-numeric: tabular-nums }
th, td { padding: 0.25rem 0.7rem; text-align: right; border-bottom: 1px solid #e4e8ec }
th { border-bottom: 2px solid #8c959f; vertical-align: bottom }
.text { text-align: left }
figure { margin: 1.5rem 0 }
figure svg { max-width: 100%; height: auto }
figcaption { color: #57606a; font-size: 0.9rem }
"""


class Html(str):
    """Markup that goes into a page as it is."""


def _markup(value: object) -> str:
    return value if isinstance(value, Html) else escape(str(value))


def page(title: str, *parts: str) -> str:
    """The whole document. Write it as UTF-8."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
        f"<title>{escape(title)}</title><style>{STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n" + "\n".join(map(_markup, parts)) + "\n</body></html>\n"
    )


def heading(text: str) -> Html:
    return Html(f"<h2>{_markup(text)}</h2>")


def paragraph(text: str) -> Html:
    return Html(f"<p>{_markup(text)}</p>")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> Html:
    """The first `text_columns` are set flush left, and the others, for numbers, flush right."""

    def line(tag: str, cells: Sequence[object]) -> str:
        openings = [f'<{tag} class="text">' if i < text_columns else f"<{tag}>" for i in range(len(cells))]
        return "".join(f"{o}{_markup(cell)}</{tag}>" for o, cell in zip(openings, cells, strict=True))

    body = "\n".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    return Html(f'<div class="table"><table><tr>{line("th", columns)}</tr>\n{body}</table></div>')


def new_figure(width: float = 9.5, height: float = 3.8) -> "Figure":
    """In inches. Imports matplotlib, so it raises ImportError without the `report` or `evaluate` extra."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update(
        {
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "text.parse_math": False,  # a `$` in a file name or a term is no formula
            "svg.hashsalt": "milterd",  # the same data gives the same page
        }
    )
    return Figure((width, height), layout="constrained")


def plot(figure: "Figure", caption: str) -> Html:
    """Log axes need a plain formatter, such as "{x:g}": matplotlib's own writes formulas."""
    drawing = io.StringIO()
    figure.savefig(
        drawing, format="svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    svg = drawing.getvalue()
    return Html(f"<figure>{svg[svg.index('<svg') :]}<figcaption>{_markup(caption)}</figcaption></figure>")
