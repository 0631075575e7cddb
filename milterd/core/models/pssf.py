"""Algorithm 2 of Junejo and Karim (2012): the site's DTWC labels a mailbox, which then gets its own filter.

PSSF1 learns new term weights and keeps the site's line. PSSF2 learns both. Either replaces the site's
filter for that mailbox. The paper has no users' labels; here they overrule DTWC's guess.
"""

from collections.abc import Sequence

import numpy as np

from milterd.core.models import margins
from milterd.core.models.dtwc import Classifier
from milterd.core.models.dtwc_pools import Selection, count_terms, fit_line, weigh_terms
from milterd.core.models.types import Lesson, Model
from milterd.core.text.terms import shown

BYTES_A_TERM = 8  # its hash and its risk
HEADER_BYTES = 128  # the rest of a stored model


def fit_personal(site: Model, lessons: Sequence[Lesson], max_bytes: int) -> Model | None:
    selection = Selection(max_terms=max(max_bytes - HEADER_BYTES, 0) // BYTES_A_TERM)
    return adapt(site, lessons, selection, margins.PERSONAL_MINIMUM)


def adapt(site: Model, lessons: Sequence[Lesson], selection: Selection, minimum: int) -> Model | None:
    """None unless the mailbox seems to hold `minimum` messages of each class."""
    messages, influence = [shown(lesson.terms) for lesson in lessons], margins.weights_of(lessons)
    weights, line, steepness = Classifier.of(site)
    guesses = line.margins(weights.points(messages)) > 0
    is_spam = np.where([lesson.evidence.is_label for lesson in lessons], margins.spam_mask(lessons), guesses)
    if margins.smaller_class(is_spam) < minimum:
        return None
    weights = weigh_terms(count_terms(messages, is_spam, influence), selection)
    if site.method == "pssf2":
        line = fit_line(weights.points(messages), is_spam, influence)
    return Classifier(weights, line, steepness).as_model(site.method)
