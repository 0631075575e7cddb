"""What of a lesson may be learned, and as which class."""

from collections.abc import Sequence

import numpy as np

from milterd.core.arrays import Floats, Mask, Terms
from milterd.core.evidence import Evidence
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.types import Lesson
from milterd.core.places import places_among
from milterd.core.text.terms import HASH_MASK, KIND_SHIFT, Kind, before

SPAM = (Evidence.FILTERED, Evidence.JUNKED, Evidence.TAUGHT_SPAM)
UNLABELLED = (Evidence.NONE, Evidence.DELETED)
MERELY_READ = (Evidence.READ, Evidence.KEPT)  # people read and leave some spam too


def learnable(lessons: Sequence[Lesson]) -> tuple[list[Lesson], list[Terms]]:
    """The lessons that have something to teach, and the terms that each teaches.

    Never doubtful text. Of sent mail only the words, or forging the user's address would pass for ham.
    """
    usable, messages = [], []
    for lesson in lessons:
        terms = before(Kind.SENDER if lesson.evidence == Evidence.SENT else Kind.OPENING, lesson.terms)
        if len(terms) and lesson.weight > 0:
            usable.append(lesson)
            messages.append(terms)
    return usable, messages


def with_even_signs(lessons: Sequence[Lesson], messages: Sequence[Terms]) -> list[Terms]:
    """Leaves signs on the same share of each class, and there on the newest messages.

    Lessons stored before release 0.4 have none. Were the newer ones mostly spam, every sign would mean spam.
    """
    evidence = np.array([lesson.evidence for lesson in lessons])
    is_signed = np.array([terms[-1] for terms in messages], np.uint32) >> KIND_SHIFT == Kind.SIGN
    is_spam, is_open = np.isin(evidence, SPAM), np.isin(evidence, UNLABELLED)
    classes = [each for each in (is_spam, ~is_spam & ~is_open & (evidence != Evidence.SENT)) if each.any()]
    share, even = min([is_signed[each].mean() for each in classes], default=1), list(messages)
    for each in (*classes, is_open):
        for index in (each & is_signed).nonzero()[0][::-1][round(share * each.sum()) :].tolist():
            even[index] = before(Kind.SIGN, even[index])
    return even


def without_padding(lessons: Sequence[Lesson], mail: Incidence, is_padded: Mask, risks: Floats) -> Mask:
    """The entries to keep: of spam that reads as ham, no word below its first screen speaking for ham."""
    is_kept = np.ones(len(mail.columns), np.bool_)
    for index in is_padded.nonzero()[0].tolist():
        terms = lessons[index].terms
        words = before(Kind.SUBJECT, terms)
        opening = before(Kind.DOUBTFUL_LINK, terms)[len(before(Kind.OPENING, terms)) :] & np.uint32(HASH_MASK)
        entries = slice(mail.starts[index], mail.starts[index] + len(words))
        if len(opening) and (is_early := opening[places_among(opening, words)] == words).any():
            is_kept[entries] = is_early | (risks[mail.columns[entries]] > 1)
    return is_kept
