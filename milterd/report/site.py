"""The site's page. It reads only the store, which holds no text, so it can name no message."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest

from milterd.admin.pages import Html, heading, page, paragraph, table
from milterd.core.evidence import Evidence
from milterd.core.models import method_named
from milterd.core.policy import log_odds_of, score_of
from milterd.core.settings import Settings
from milterd.core.sightings import Entry
from milterd.core.sightings import Place as LedgerPlace
from milterd.report.plots import Place, Point, daily_plot, score_plot
from milterd.report.text import breakable, evidence_table, moment
from milterd.scoring.models import personal_model, site_model
from milterd.store.database import SITE, Store, Table, Transaction
from milterd.store.state import Fit, read_ledger, read_status, read_terms
from milterd.store.summary import Summary, summarize

# These keep the page to a few seconds, whatever the site's size.
SAMPLED_MAILBOXES, SCORED_EACH = 200, 100
LISTED_MAILBOXES = 15


def site_page(store: Store, settings: Settings, meanings: Mapping[str, str], now: float) -> str:
    summary = summarize(store)
    with store.read() as transaction:
        fits = {owner: read_status(transaction, owner).fit for owner in transaction.keys(Table.STATUSES)}
        site = fits.pop(SITE, Fit())
        personal = [
            sum(column) for column in zip_longest(*(fit.counts for fit in fits.values()), fillvalue=0)
        ]
        return page(
            "milterd: the site",
            *_overview(summary, site_model(transaction).rests_on_starter, now),
            *_plots(transaction, list(fits), settings, now),
            heading("What the models rest on"),
            evidence_table({"Site model": site.counts, "Personal models": personal}, meanings),
            *_most_corrected(fits),
        )


def _mailboxes(count: int) -> str:
    return f"{count:,} mailbox{'' if count == 1 else 'es'}"


def _overview(summary: Summary, rests_on_starter: bool, now: float) -> Iterator[Html]:
    night = summary.last_night
    yield paragraph(
        f"As of {moment(now)}, personal models serve {_mailboxes(summary.mailboxes)}, in a store of"
        f" {summary.store_bytes / (1 << 20):,.1f} MiB. The site model rests on {summary.site_ham:,} ham and"
        f" {summary.site_spam:,} spam{', and on the starter model' if rests_on_starter else ''}. "
        + (
            f"The nightly job last finished at {moment(night.finished)}: it read {night.messages:,} messages"
            f" in {night.seconds:,.1f} seconds, and {_mailboxes(night.failures)} failed."
            if night
            else "The nightly job has not run yet."
        )
    )


def _place_of(entry: Entry) -> Place | None:
    """None for what was not received, or has been deleted."""
    if entry.evidence == Evidence.SENT or entry.place == LedgerPlace.UNKNOWN:
        return None
    return "in Junk" if entry.place == LedgerPlace.JUNK else "kept"


def _plots(transaction: Transaction, owners: list[bytes], settings: Settings, now: float) -> Iterator[Html]:
    site, points, times = site_model(transaction), list[Point](), list[tuple[Place, float]]()
    sample = owners[:: -(-len(owners) // SAMPLED_MAILBOXES) or 1]
    for owner in sample:
        personal = personal_model(transaction, site, owner.decode(errors="replace"))
        lessons = read_ledger(transaction, owner).lessons()
        placed = [(content, place, entry.when) for content, entry in lessons if (place := _place_of(entry))]
        times += [(place, when) for _, place, when in placed]
        for content, place, _ in placed[-SCORED_EACH:]:
            opinion = method_named(site.method).opinion(
                site, personal, read_terms(transaction, owner, content)
            )
            points.append(Point(place, score_of(opinion.log_odds)))
    if not points:
        yield paragraph("There is nothing to plot until 'milterd personalize' has read a mailbox.")
        return
    among = _mailboxes(len(sample)) + (f" (of {len(owners):,})" if sample != owners else "")
    yield heading("Mail in users' mailboxes")
    yield score_plot(
        points,
        score_of(log_odds_of(settings.policy.flag_at)),
        f"Today's scores for the latest mail of {among}, up to {SCORED_EACH} messages each."
        " The models have learned from these messages, so new mail separates less cleanly.",
    )
    yield daily_plot(times, now, f"The remembered messages of {among}. Rejected mail is not here.")


def _most_corrected(fits: Mapping[bytes, Fit]) -> Iterator[Html]:
    moves = [
        (fit.counts[Evidence.RESCUED], fit.counts[Evidence.JUNKED], sum(fit.counts), owner)
        for owner, fit in fits.items()
        if fit.counts and fit.counts[Evidence.RESCUED] + fit.counts[Evidence.JUNKED]
    ]
    if moves:
        rows = [
            [breakable(owner.decode(errors="replace")), *(f"{count:,}" for count in counts)]
            for *counts, owner in sorted(moves, reverse=True)[:LISTED_MAILBOXES]
        ]
        yield heading("Who corrects most")
        yield paragraph("Rescues come first, since they are wanted mail that was filed as spam.")
        yield table(["Mailbox", "Rescued from Junk", "Moved into Junk", "Messages remembered"], rows)
