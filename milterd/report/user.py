"""One user's page. It reads their mailbox as it runs, and shows senders, subjects and learned words."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from milterd.core.headers import shown_scores
from milterd.core.text.reading import read_message
from milterd.core.types import Message, Verdict
from milterd.engine import Engine
from milterd.pages import Html, heading, page, paragraph, table
from milterd.report.plots import Place, Point, daily_plot, score_plot
from milterd.report.text import breakable, evidence_table, moment, tame
from milterd.store.database import key_of
from milterd.store.state import read_standing

DOUBT = 3  # points: a message this close to the threshold is listed, even on its own side
LISTED, SHOWN_WORDS = 20, 4


class Filed(NamedTuple):
    place: Place
    arrived: float
    raw: bytes


class Doubt(NamedTuple):
    misfit: float  # how far its score lies on the wrong side of the threshold
    arrived: float
    verdict: Verdict
    message: Message


def user_page(
    engine: Engine, mailbox: str, mail: Iterable[Filed], meanings: Mapping[str, str], now: float
) -> str:
    with engine.store.read() as transaction:
        standing = read_standing(transaction, key_of(mailbox))
    parts = [*_mail_parts(engine, mailbox, mail, now)]
    if standing.held:
        parts.append(paragraph(f"The last new model was held back, since {standing.held}."))
    if standing.fit.counts:
        parts.append(heading(f"What the personal model of {moment(standing.fit.at)} rests on"))
        parts.append(evidence_table({"Count": standing.fit.counts}, meanings))
    return page(f"milterd: {tame(mailbox)}", *parts)


def _mail_parts(engine: Engine, mailbox: str, mail: Iterable[Filed], now: float) -> Iterator[Html]:
    points, times = list[Point](), list[tuple[Place, float]]()
    doubts: dict[Place, list[Doubt]] = {"in Junk": [], "kept": []}
    for place, arrived, raw in mail:
        message = read_message(raw)
        (verdict,) = engine.score([message], mailbox)
        points.append(Point(place, verdict.score))
        times.append((place, arrived))
        misfit = (verdict.score - verdict.required) * (1 if place == "kept" else -1)
        if misfit > -DOUBT:
            doubt = Doubt(misfit, arrived, verdict, message)
            doubts[place] = sorted([*doubts[place], doubt], key=lambda each: -each.misfit)[:LISTED]
    if not points:
        yield paragraph("The mailbox holds no received mail.")
        return
    yield paragraph(
        f"The latest {len(points):,} messages, scored by the {verdict.model} model at {moment(now)}."
    )
    for place, title in zip(doubts, ("In Junk, but perhaps wanted", "Kept, but perhaps spam"), strict=True):
        rows = [_row(engine, mailbox, doubt) for doubt in doubts[place]]
        yield heading(title)
        columns = ["Arrived", "From", "Subject", "Deciding words", "Score"]
        yield table(columns, rows, text_columns=4) if rows else paragraph("Nothing is in doubt.")
    yield heading("The mailbox")
    yield score_plot(points, verdict.required, "Today's scores, which can differ from those on arrival.")
    yield daily_plot(times, now, "When the messages arrived.")


def _row(engine: Engine, mailbox: str, doubt: Doubt) -> list[str]:
    message, reasons = doubt.message, engine.explain(doubt.message, mailbox)[:SHOWN_WORDS]
    return [
        moment(doubt.arrived),
        breakable(message.headers.get("from", "")),
        breakable(message.subject),
        ", ".join(f"{tame(reason.term)}\xa0{reason.weight:+.1f}" for reason in reasons),
        f"{shown_scores(doubt.verdict)[0]:.1f}",
    ]
