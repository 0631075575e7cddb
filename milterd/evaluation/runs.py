"""The ways of putting a method to the test: on held-out mailboxes, in a replay, and at several sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from milterd.core.errors import MilterdError
from milterd.core.models import SITE_MINIMUM, pssf
from milterd.core.models.dtwc_pools import Selection
from milterd.core.settings import Learning
from milterd.evaluation.corpus import Corpus
from milterd.evaluation.filters import POOLED, CoreFilter, Filter, Options, train
from milterd.evaluation.metrics import Figures, figures
from milterd.evaluation.scores import Scores

TRAINING_SHARE = 0.2
ROUNDS = 8
SIZES = tuple(512 << doubling for doubling in range(0, 9, 2))  # bytes


class Result(NamedTuple):
    method: str
    test: Corpus
    before: Scores  # from the site's model alone
    after: Scores

    @property
    def figures(self) -> Figures:
        return figures(self.after.margins, self.test.is_spam)


def mean_figures(results: Sequence[Result]) -> Figures:
    return Figures(*np.mean([result.figures for result in results], axis=0).tolist())


def measure(name: str, site: Filter, test: Corpus, labelled: Corpus | None = None) -> Result:
    """The filter adapts to the test mail: shuffled, since even a real order can betray the class."""
    personal = site.adapted(labelled or test[:0], test.shuffled().items)
    return Result(name, test, site.scores(test.items), personal.scores(test.items))


def held_out(
    name: str, training: Corpus, tests: Sequence[Corpus], options: Options, labelled: Corpus | None = None
) -> list[Result]:
    site = train(name, training, options)
    return [measure(name, site, test, labelled) for test in tests]


def split_for_replay(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """The oldest of each class, and the rest. By class, since Junk is emptied more often than an inbox."""
    if not corpus.in_arrival_order:
        raise MilterdError(f"{corpus.name} keeps no order of arrival: use it with --train and --test")
    sizes = np.where(corpus.is_spam, corpus.is_spam.sum(), (~corpus.is_spam).sum())
    oldest = corpus.place_in_class < np.minimum(np.maximum(TRAINING_SHARE * sizes, SITE_MINIMUM), sizes // 2)
    return corpus[oldest], corpus[~oldest]


def replay(
    name: str, training: Corpus, later: Corpus, options: Options, learning: Learning, feedback: bool
) -> Result:
    """Scores the later mail in rounds, each with what a nightly job could have learned before it."""
    first = site = personal = train(name, _latest(training, learning), options)
    rounds = []
    for places in np.array_split(np.arange(len(later)), min(ROUNDS, len(later))):
        if past := later[: places[0]]:
            mailbox = past[-learning.ledger_messages :]
            if feedback:
                site = train(name, _latest(training + past, learning), options)
            personal = site.adapted(mailbox, []) if feedback else site.adapted(mailbox[:0], mailbox.items)
        rounds.append(personal.scores(later[places].items))
    pools = [scores.pools for scores in rounds if scores.pools is not None]
    margins = np.concatenate([scores.margins for scores in rounds])
    after = rounds[-1]._replace(margins=margins, pools=np.concatenate(pools) if pools else None)
    return Result(name, later, first.scores(later.items), after)


def _latest(corpus: Corpus, learning: Learning) -> Corpus:
    """What the site's ledger would still hold."""
    return corpus[corpus[::-1].place_in_class[::-1] < learning.site_messages]


def by_size(name: str, training: Corpus, tests: Sequence[Corpus]) -> Iterator[list[Result]]:
    """The results at each of SIZES. Nothing for a method that has no pools to prune."""
    limits = [Options(Selection(max_terms=size // pssf.BYTES_A_TERM), size) for size in SIZES]
    if name == "dtwc":
        yield from (held_out(name, training, tests, options) for options in limits)
    elif name in (*POOLED, "default"):
        site = train(name, training, Options())
        yield from (pruned(name, site, tests, options) for options in limits)


def pruned(name: str, site: Filter, tests: Sequence[Corpus], options: Options) -> list[Result]:
    """With other limits on the mailboxes' models, and without training the site's again."""
    assert isinstance(site, CoreFilter)
    return [measure(name, replace(site, options=options), test) for test in tests]
