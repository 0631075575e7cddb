"""Every method behind one shape: trained on a corpus, adapted to a mailbox, and asked for scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import NamedTuple, Protocol

import numpy as np

from milterd.core.arrays import Terms
from milterd.core.errors import MilterdError
from milterd.core.evidence import Evidence
from milterd.core.models import METHODS, SITE_MINIMUM, dtwc, ilm, method_named, pssf
from milterd.core.models.dtwc_pools import Selection
from milterd.core.models.margins import smaller_class
from milterd.core.models.types import Lesson, Model
from milterd.core.policy import DEFAULT_CUT
from milterd.core.scorer import Scorer
from milterd.core.settings import Learning
from milterd.evaluation.corpus import FEWEST, Corpus, Item
from milterd.evaluation.scores import Scores

POOLED = ("dtwc", "pssf1", "pssf2")
SELF_TRAINED = ("nb-ssl", "me-ssl", "bw-ssl", "svm-ssl")
BASELINES = ("nb", "me", "bw", "svm", "blr", *SELF_TRAINED)
NAMES = (*METHODS, "ilm-unigram", *BASELINES)


class Options(NamedTuple):
    selection: Selection = Selection()
    overlay_bytes: int = Learning().overlay_bytes
    as_served: bool = False  # the papers' methods with the daemon's minimums and size limit too
    starter: Model | None = None  # for the default method, while the site has few labels


class Filter(Protocol):
    def scores(self, items: Sequence[Item]) -> Scores: ...

    def adapted(self, labelled: Corpus, unlabelled: Sequence[Item]) -> "Filter":
        """Personalised for a mailbox, as far as the method can use such mail."""


def require_extra(purpose: str, *modules: str) -> None:
    for module in modules:
        if not find_spec(module):
            raise MilterdError(f"{purpose} needs {module}: install it with pip install 'milterd[evaluate]'")


def train(name: str, corpus: Corpus, options: Options) -> Filter:
    if smaller_class(corpus.is_spam) < FEWEST:
        raise MilterdError(f"{corpus.name}: training needs at least {FEWEST} ham and {FEWEST} spam")
    if not any(len(item.bag.words) for item in corpus.items):
        raise MilterdError(f"{corpus.name}: the training messages have no words")
    if name in BASELINES:
        from milterd.evaluation.baselines import Baseline

        return Baseline.trained(name, corpus)
    lessons, bigrams = _lessons(name, corpus), name == "ilm" and corpus.has_word_order
    if _is_served(name, options):
        is_new = name == "default" and smaller_class(corpus.is_spam) < SITE_MINIMUM
        starter = options.starter if is_new else None
        site = method_named(name).fit_site(lessons, starter) or starter
    elif name in POOLED:
        # PSSF's size is that of a mailbox's filter. The site's, which labels the mailbox, stays whole.
        site = dtwc.learn(lessons, options.selection if name == "dtwc" else Selection()).as_model(name)
    else:
        site = ilm.learn(lessons, None, FEWEST, bigrams)
    if site is None:
        spam = corpus.is_spam.sum()
        raise MilterdError(
            f"{corpus.name}: {len(corpus) - spam} ham and {spam} spam are too few to train {name}"
        )
    return CoreFilter(name, options, bigrams, site)


@dataclass(frozen=True)
class CoreFilter:
    """One of the methods that the daemon can serve."""

    name: str
    options: Options
    bigrams: bool
    site: Model
    personal: Model | None = None

    def scores(self, items: Sequence[Item]) -> Scores:
        messages, model = [_terms(self.name, item) for item in items], self.personal or self.site
        opinions = Scorer(self.site, self.personal).opinions(messages)
        margins = np.array([opinion.log_odds for opinion in opinions]) - DEFAULT_CUT
        if self.site.method == "ilm":
            return Scores(margins, model=model)
        pools = np.array([(opinion.spam_pool, opinion.ham_pool) for opinion in opinions])
        return Scores(margins, pools, dtwc.Classifier.of(model).line if self.name in POOLED else None, model)

    def adapted(self, labelled: Corpus, unlabelled: Sequence[Item]) -> "CoreFilter":
        lessons = _lessons(self.name, labelled) + [Lesson(_terms(self.name, item)) for item in unlabelled]
        if _is_served(self.name, self.options) or self.name == "dtwc":
            personal = method_named(self.name).fit_personal(self.site, lessons, self.options.overlay_bytes)
        elif self.name in POOLED:
            personal = pssf.adapt(self.site, lessons, self.options.selection, 1)
        else:
            personal = ilm.learn(lessons, self.site, FEWEST, self.bigrams, math.inf)
        return replace(self, personal=personal)


def _is_served(name: str, options: Options) -> bool:
    return name == "default" or (options.as_served and name in METHODS)


def _terms(name: str, item: Item) -> Terms:
    return ilm.terms_of_fields(item.fields) if name.startswith("ilm") else item.terms


def _lessons(name: str, corpus: Corpus) -> list[Lesson]:
    return [
        Lesson(_terms(name, item), Evidence.TAUGHT_SPAM if is_spam else Evidence.TAUGHT_HAM)
        for item, is_spam in zip(corpus.items, corpus.is_spam, strict=True)
    ]
