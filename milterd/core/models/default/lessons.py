"""What of a lesson may be learned, and as which class."""

from collections.abc import Sequence

from milterd.core.evidence import Evidence
from milterd.core.models.types import Lesson
from milterd.core.text.terms import Kind, before

SPAM = (Evidence.FILTERED, Evidence.JUNKED, Evidence.TAUGHT_SPAM)
UNLABELLED = (Evidence.NONE, Evidence.DELETED)
MERELY_READ = (Evidence.READ, Evidence.KEPT)  # people read and leave some spam too


def learnable(lessons: Sequence[Lesson]) -> list[Lesson]:
    """Never doubtful text. Of sent mail only the words, or forging the user's address would pass for ham."""
    return [
        Lesson(terms, *lesson[1:])
        for lesson in lessons
        if len(
            terms := before(Kind.SENDER if lesson.evidence == Evidence.SENT else Kind.OPENING, lesson.terms)
        )
        and lesson.weight > 0
    ]
