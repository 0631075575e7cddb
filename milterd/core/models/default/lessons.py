"""What of a lesson may be learned, and as which class."""

from collections.abc import Sequence

import numpy as np

from milterd.core.arrays import Floats, Mask, Terms
from milterd.core.evidence import Evidence
from milterd.core.models.default.incidence import Incidence
from milterd.core.models.types import Lesson
from milterd.core.places import places_among
from milterd.core.text.terms import HASH_MASK, Kind, before

SPAM = (Evidence.FILTERED, Evidence.JUNKED, Evidence.TAUGHT_SPAM)
UNLABELLED = (Evidence.NONE, Evidence.DELETED)
MERELY_READ = (Evidence.READ, Evidence.KEPT)  # people read and leave some spam too


def learnable(lessons: Sequence[Lesson]) -> tuple[list[Lesson], list[Terms]]:
    """The lessons that have something to teach, and the terms that each teaches.

    Never doubtful text. Of sent mail only the words, or forging the user's address would pass for ham.
    """
    usable, messages = [], []
    for lesson in lessons:
        terms = before(Kind.SENDER if lesson.evidence == Evidence.SENT else Kind.SIGN, lesson.terms)
        if len(terms) and lesson.weight > 0:
            usable.append(lesson)
            messages.append(terms)
    return usable, messages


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
