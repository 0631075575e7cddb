"""Sites on which to measure the default method, built from public corpora."""

import email.utils
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from milterd.core.arrays import Terms
from milterd.core.delivery import Delivery
from milterd.core.settings import Settings
from milterd.evaluation.formats import read_corpus
from milterd.scoring.reading import read_deliveries


class Mail(NamedTuple):
    terms: Terms
    is_spam: bool
    order: object = 0


class Site(NamedTuple):
    taught: list[Mail]  # what `train` was given, from elsewhere. Without any, the starter serves
    mailboxes: list[list[Mail]]  # each one's mail, in the order of arrival


@cache
def read(directory: Path, is_spam: bool, by_date: bool = False) -> list[Mail]:
    """In the order of the files' names, or of the newest Received header."""
    mails = []
    for file in sorted(directory.iterdir()):
        [reading] = read_deliveries([Delivery(file.read_bytes())], Settings())
        received = next((value for name, value in reading.message.fields if name == "received"), "")
        date = email.utils.parsedate(received.rpartition(";")[2]) or ()
        mails.append(Mail(reading.terms, is_spam, date[:6] if by_date else file.name))
    return mails


def in_order(*groups: Iterable[Mail]) -> list[Mail]:
    return sorted((mail for group in groups for mail in group), key=lambda mail: mail.order)


def spread(*streams: list[Mail]) -> list[Mail]:
    """For streams from different times: each keeps its order, and lasts from the first day to the last."""
    return in_order(*([m._replace(order=(i + 0.5) / len(s)) for i, m in enumerate(s)] for s in streams))


def sites_in(corpora: Path) -> dict[str, Site]:
    def classes(name: str, by_date: bool = False) -> tuple[list[Mail], list[Mail]]:
        return read(corpora / name / "ham", False, by_date), read(corpora / name / "spam", True, by_date)

    def of_paper(*names: str) -> list[Mail]:
        parts = [read_corpus(str(corpora / name), range(1, 11)) for name in names]
        mails = [Mail(x.terms, bool(y)) for c in parts for x, y in zip(c.items, c.is_spam, strict=True)]
        return spread([m for m in mails if m.is_spam], [m for m in mails if not m.is_spam])

    old, new = classes("spamassassin/old", True), classes("spamassassin/new", True)
    public = spread(in_order(old[0], new[0]), in_order(old[1], new[1]))
    enron = [in_order(*classes(f"enron{number}")) for number in (1, 3, 5)]
    kinds = [read(kind, kind.parent.name == "spam") for kind in sorted(corpora.glob("today/bare/*/*"))]
    return {
        "office": Site(public, enron),
        "headers": Site(enron[0], [public]),
        "team": Site([], [public[user::12] for user in range(12)]),
        "home": Site([], [spread(*kinds)]),
        "family": Site([], [spread(*(kind[user::4] for kind in kinds)) for user in range(4)]),
        "server": Site([], [spread(*classes("today/server"))]),
        "lists": Site([], [spread(*classes(f"today/lists/{name}")) for name in ("nvdimm", "erofs")]),
        # No constant was searched on these three.
        "genspam": Site([], [of_paper("genspam/adapt_GEN.ems", "genspam/test_GEN.ems")]),
        "pu1": Site([], [of_paper("pu1")]),
        "pu2": Site([], [of_paper("pu2")]),
    }
