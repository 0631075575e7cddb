"""One user's page. It reads their mailbox as it runs, and shows senders, subjects and learned words."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from milterd.admin.pages import Html, heading, page, paragraph, table
from milterd.core.delivery import Delivery, Envelope
from milterd.core.headers import shown_scores
from milterd.core.outcome import Verdict
from milterd.core.settings import Settings
from milterd.report.plots import Place, Point, daily_plot, score_plot
from milterd.report.text import breakable, evidence_table, moment, tame
from milterd.scoring.pipeline import explain, judge
from milterd.scoring.reading import Reading, read_deliveries
from milterd.store.database import Store, key_of
from milterd.store.state import read_status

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
    reading: Reading


def user_page(
    store: Store,
    settings: Settings,
    mailbox: str,
    mail: Iterable[Filed],
    meanings: Mapping[str, str],
    now: float,
) -> str:
    with store.read() as transaction:
        standing = read_status(transaction, key_of(mailbox))
    parts = [*_mail_parts(store, settings, mailbox, mail, now)]
    if standing.held:
        parts.append(paragraph(f"The last new model was held back, since {standing.held}."))
    if standing.fit.counts:
        parts.append(heading(f"What the personal model of {moment(standing.fit.at)} rests on"))
        parts.append(evidence_table({"Count": standing.fit.counts}, meanings))
    return page(f"milterd: {tame(mailbox)}", *parts)


def _mail_parts(
    store: Store, settings: Settings, mailbox: str, mail: Iterable[Filed], now: float
) -> Iterator[Html]:
    points, times = list[Point](), list[tuple[Place, float]]()
    doubts: dict[Place, list[Doubt]] = {"in Junk": [], "kept": []}
    for place, arrived, raw in mail:
        [reading] = read_deliveries([Delivery(raw, Envelope(recipients=(mailbox,)))], settings)
        if not (verdict := judge(store, settings, [reading])[0].verdict):
            yield paragraph("This user has opted out, so their mail is not scored.")
            return
        points.append(Point(place, verdict.score))
        times.append((place, arrived))
        misfit = (verdict.score - verdict.required) * (1 if place == "kept" else -1)
        if misfit > -DOUBT:
            doubt = Doubt(misfit, arrived, verdict, reading)
            doubts[place] = sorted([*doubts[place], doubt], key=lambda each: -each.misfit)[:LISTED]
    if not (points and verdict):
        yield paragraph("The mailbox holds no received mail.")
        return
    yield paragraph(
        f"The latest {len(points):,} messages, scored by the {verdict.model} model at {moment(now)}."
    )
    for place, title in zip(doubts, ("In Junk, but perhaps wanted", "Kept, but perhaps spam"), strict=True):
        rows = [_row(store, settings, mailbox, doubt) for doubt in doubts[place]]
        yield heading(title)
        columns = ["Arrived", "From", "Subject", "Deciding words", "Score"]
        yield table(columns, rows, text_columns=4) if rows else paragraph("Nothing is in doubt.")
    yield heading("The mailbox")
    yield score_plot(points, verdict.required, "Today's scores, which can differ from those on arrival.")
    yield daily_plot(times, now, "When the messages arrived.")


def _row(store: Store, settings: Settings, mailbox: str, doubt: Doubt) -> list[str]:
    message, reasons = doubt.reading.message, explain(store, settings, doubt.reading, mailbox)[:SHOWN_WORDS]
    return [
        moment(doubt.arrived),
        breakable(message.headers.get("from", "")),
        breakable(message.subject),
        ", ".join(f"{tame(reason.term)}\xa0{reason.weight:+.1f}" for reason in reasons),
        f"{shown_scores(doubt.verdict)[0]:.1f}",
    ]
