"""Where the starter's mail comes from, and how much each message counts. docs/starter.md has the credits.

The starter learns only what a reader sees. The headers of collected mail tell which collection it is
from, and so would its markup, its charset and its attachments.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import py3langid

from bench.starter.mail import Mail
from bench.starter.packages import PACKAGES
from bench.starter.written import written_mail
from milterd.core.evidence import Evidence
from milterd.core.models import default
from milterd.core.models.types import Lesson
from milterd.core.text.message import Message
from milterd.core.text.reading import read_message

CACHE = Path.home() / ".cache" / "milterd-starter"
CHINESE = {"wuu": "zh", "yue": "zh"}  # the detector often takes short Mandarin texts for these


class Source(NamedTuple):
    mail_in: Callable[[Path], Iterable[Mail]]  # given the directory of the corpora
    weight: float  # of each message
    is_example: bool = False  # whether its ham shows every mailbox what wanted mail is like


class Sample(NamedTuple):
    source: str
    language: str
    lesson: Lesson


def corpus_mail(pattern: str, corpora: Path, every: int = 1) -> list[Mail]:
    """The files that match. Those below a directory whose name ends in "spam" are spam."""
    paths = sorted(corpora.glob(pattern))
    if not paths:
        raise FileNotFoundError(f"found no mail at {corpora / pattern}")
    return [
        Mail(path.read_bytes(), any(part.endswith("spam") for part in path.relative_to(corpora).parent.parts))
        for path in paths[::every]
    ]


SOURCES = {
    "spamassassin": Source(partial(corpus_mail, "spamassassin/*/*/*"), 0.2),
    "enron": Source(partial(corpus_mail, "enron*/*/*", every=3), 0.2),
    "industrypack": Source(partial(corpus_mail, "today/lists/industrypack/*/*"), 0.3),
    "written": Source(lambda _: written_mail(), 10, is_example=True),
    **{
        name: Source(lambda _, package=package: package.mail(CACHE), 0.2, is_example=True)
        for name, package in PACKAGES.items()
    },
}


def samples_of(name: str, corpora: Path) -> list[Sample]:
    source, samples = SOURCES[name], []
    for mail in source.mail_in(corpora):
        message = read_message(mail.raw)
        terms = default.terms(Message(message.subject, message.body))
        wanted = Evidence.KEPT if source.is_example else Evidence.TAUGHT_HAM
        lesson = Lesson(terms, Evidence.TAUGHT_SPAM if mail.is_spam else wanted, source.weight)
        if len(terms):
            samples.append(Sample(name, mail.language or _language_of(message), lesson))
    return samples


def _language_of(message: Message) -> str:
    language: str = py3langid.classify(f"{message.subject} {message.body[:600]}")[0]
    return CHINESE.get(language, language)


def balanced(samples: Sequence[Sample]) -> list[Lesson]:
    """In no language does spam weigh more than wanted mail, so that the language itself tells nothing."""
    totals: Counter[tuple[str, bool]] = Counter()
    for _, language, lesson in samples:
        totals[language, lesson.evidence.is_spam] += lesson.weight
    lessons = []
    for _, language, lesson in samples:
        share = min(totals[language, False] / totals[language, True], 1) if lesson.evidence.is_spam else 1
        if share:
            lessons.append(lesson._replace(weight=lesson.weight * share))
    return lessons


def lessons(corpora: Path) -> list[Lesson]:
    return balanced([sample for name in SOURCES for sample in samples_of(name, corpora)])
