"""Gathers each page's facts and renders it. Without a viewer, a page has no links and no buttons.

Templates escape every value, and make links only to the console's own pages.
"""

import re
import time
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cache
from itertools import islice
from typing import NamedTuple
from urllib.parse import urlencode

from jinja2 import Environment
from markupsafe import Markup

from milterd.admin import explanation, wording
from milterd.admin.desk import scope_name
from milterd.admin.doubts import Doubts, doubts_in_history
from milterd.admin.explanation import Words
from milterd.admin.logins import Login
from milterd.admin.rendering import renderer
from milterd.admin.status import model_facts, most_correcting
from milterd.console import charts
from milterd.core.senders.rules import Rule
from milterd.core.settings import Settings
from milterd.history.changes import latest_changes
from milterd.history.database import Database, opened
from milterd.history.entry import Case
from milterd.history.rates import daily, total
from milterd.history.search import Query, search
from milterd.store.database import Store
from milterd.store.summary import summarize

SHOWN_DAYS = 30
SAMPLED = 2000  # the latest verdicts, for the chart of scores and the list of close calls
LISTED = 8

_AFTER_SEPARATOR = re.compile(r"(?=@)|(?<=[.=+_])(?=.{4})")


class Viewer(NamedTuple):
    login: Login | None  # None on the page that asks for it
    token: str  # that a form must send back
    notices: Sequence[tuple[str, str]] = ()  # "done" or "failed", and a sentence


class Pages(NamedTuple):
    settings: Settings
    viewer: Viewer | None = None

    @property
    def domain(self) -> str | None:
        return self.viewer.login.domain if self.viewer and self.viewer.login else None

    def overview(self, store: Store) -> str:
        with opened(self.settings) as database:
            traffic = self._traffic(database, None)
            flagged = islice(search(database, Query(domain=self.domain, verdict="spam")), LISTED)
            return self._render(
                "overview",
                self.domain or "Overview",
                **traffic,
                flagged=list(flagged) if self.viewer else [],
                changes=latest_changes(database, LISTED, self.domain) if self.viewer else [],
                correctors=most_correcting(store, LISTED, self.domain),
                facts=None if self.domain else model_facts(store, None),
                summary=None if self.domain else summarize(store),
            )

    def mailbox(self, store: Store, mailbox: str, doubts: Doubts | None) -> str:
        """Without `doubts` from the mailbox itself, the history has to tell."""
        with opened(self.settings) as database:
            cases = list(islice(search(database, Query(mailbox)), SAMPLED))
            return self._render(
                "mailbox",
                wording.tame(mailbox),
                **self._traffic(database, mailbox),
                mailbox=mailbox,
                facts=model_facts(store, mailbox),
                doubts=doubts or doubts_in_history(cases),
                entry_ids={case.entry.message_id: case.entry.id for case in cases},
                shows_subjects=self.settings.history.subjects or not self.viewer,
            )

    def search(self, form: Mapping[str, str], cases: Sequence[Case], older: str | None) -> str:
        return self._render("search", "Search", form=form, cases=cases, older=older)

    def verdict(self, case: Case, folder: str | None, words: Words | str) -> str:
        """`words` may instead say why there are none."""
        entry = case.entry
        return self._render(
            "verdict",
            f"Message {wording.tame(entry.queue_id)}",
            case=case,
            entry=entry,
            sentences=list(explanation.sentences(case)),
            waterfall=entry.parts and charts.waterfall(explanation.named_parts(entry), entry.required or 0.0),
            is_suspect=explanation.is_suspect(entry),
            start=explanation.START,
            folder=folder,
            words=words,
            on_the_models=words if isinstance(words, str) else explanation.on_the_models(words),
        )

    def rules(self, rules: Sequence[Rule], wanted: str, has_more: bool) -> str:
        return self._render("rules", "Rules", rules=rules, wanted=wanted, has_more=has_more)

    def login(self, onward: str) -> str:
        return self._render("login", "Log in", onward=onward)

    def refusal(self, title: str, cause: str) -> str:
        return self._render("refusal", title, cause=cause)

    def _traffic(self, database: Database, mailbox: str | None) -> dict[str, object]:
        days = daily(
            database, min(self.settings.history.days, SHOWN_DAYS), date.today(), self.domain, mailbox
        )
        latest = islice(search(database, Query(mailbox, self.domain)), SAMPLED)
        return {
            "days": days,
            "sums": total(days.values()),
            "scores": charts.score_columns(c.entry for c in latest),
        }

    def _render(self, page: str, title: str, **facts: object) -> str:
        login = self.viewer and self.viewer.login
        return (
            _templates()
            .get_template(f"{page}.html")
            .render(
                facts,
                page=page,
                title=title,
                viewer=self.viewer,
                login=login,
                may_change=bool(login and not login.read_only),
                keeps_days=self.settings.history.days,
                now=time.time(),
            )
        )


def _address(text: str) -> Markup:
    """A long one wraps at its @ or a dot, and not in the middle of a word."""
    return Markup("<wbr>").join(filter(None, _AFTER_SEPARATOR.split(wording.tame(text))))


def _url(path: str, **values: object) -> str:
    return f"{path}?{urlencode(values, errors='replace')}"


@cache
def _templates() -> Environment:
    environment = renderer("milterd.console")
    environment.filters |= {
        "address": _address,
        "tame": wording.tame,
        "moment": wording.moment,
        "percent": wording.percent,
        "number": "{:,}".format,
        "points": "{:+.1f}".format,
    }
    environment.globals |= {"wording": wording, "charts": charts, "url": _url, "scope_name": scope_name}
    return environment
