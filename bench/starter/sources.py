"""Where the starter's mail comes from, and how much each message counts. docs/starter.md has the credits.

The starter learns only the text, the links, and tricks such as hidden text. The headers of
collected mail tell which collection it is from, and so would its charset, its attachments, and numbers
such as the year.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import py3langid
from xxhash import xxh32_intdigest

from bench.starter.mail import Mail
from bench.starter.packages import PACKAGES
from bench.starter.written import written_mail
from milterd.core.arrays import Terms
from milterd.core.delivery import Delivery
from milterd.core.evidence import Evidence
from milterd.core.models import default
from milterd.core.models.types import Lesson
from milterd.core.senders.signs import signs_of
from milterd.core.settings import Settings
from milterd.core.text.domains import registered_domain
from milterd.core.text.message import Message
from milterd.core.text.terms import KIND_SHIFT, Kind
from milterd.scoring.reading import read_deliveries

CACHE = Path.home() / ".cache" / "milterd-starter"
# Real spam in other languages than English counts for less. Phishing copies real notices word for word,
# and there are no real notices in those languages to set against it.
UNMATCHED_SPAM = 0.25
WRAPPER_TRAITS = ("charset ", "part ", "file ")
NUMBER = re.compile(r"\b\d+\b")
CHINESE = {"wuu": "zh", "yue": "zh"}  # the detector often takes short Mandarin texts for these


class Source(NamedTuple):
    mail_in: Callable[[Path], Iterable[Mail]]  # given the directory of the corpora
    weight: float = 0  # of each message; with 0 it is only measured, and plays no part in the model
    is_example: bool = False  # every mailbox learns some of its ham too
    parts: int = 1  # in how many parts it is held out. All of one sender's mail is in one part


class Sample(NamedTuple):
    source: str
    part: int
    language: str
    lesson: Lesson
    terms: Terms  # of the whole message, as it would be scored


def corpus_mail(pattern: str, corpora: Path, every: int = 1) -> list[Mail]:
    """The files that match. Those below a directory whose name ends in "spam" are spam."""
    paths = sorted(corpora.glob(pattern))
    if not paths:
        raise FileNotFoundError(f"found no mail at {corpora / pattern}")
    return [
        Mail(path.read_bytes(), any(part.endswith("spam") for part in path.relative_to(corpora).parent.parts))
        for path in paths[::every]
    ]


def _corpus(pattern: str) -> Callable[[Path], list[Mail]]:
    return partial(corpus_mail, pattern)


SOURCES = {
    "spamassassin": Source(_corpus("spamassassin/*/*/*"), 0.5, parts=3),
    **{
        name: Source(partial(corpus_mail, f"{name}/*/*", every=3), 0.15)
        for name in ("enron1", "enron3", "enron5")
    },
    "industrypack": Source(_corpus("today/lists/industrypack/*/*"), 0.4),
    "server": Source(_corpus("today/server/*/*"), 8, is_example=True, parts=4),
    "consumer": Source(_corpus("today/bare/spam/consumer/*"), 1),
    "scams": Source(_corpus("today/bare/spam/scams/*"), 0.5),
    "letters": Source(_corpus("today/bare/ham/letters/*"), 1),
    "bounces": Source(_corpus("today/bare/ham/bounces/*"), 0.5),
    "notices": Source(_corpus("today/bare/ham/notices/*"), 5, is_example=True),
    "receipts": Source(_corpus("today/bare/ham/receipts/*"), 5, is_example=True),
    "templates": Source(_corpus("today/bare/ham/templates/*"), 5, is_example=True),
    "written": Source(lambda _: written_mail(), 6, is_example=True, parts=4),
    **{
        name: Source(lambda _, package=package: package.mail(CACHE), 0.08)
        for name, package in PACKAGES.items()
    },
    # The terms of these do not allow learning from them, or they are kept back as a check.
    "news": Source(_corpus("today/bare/ham/news/*")),
    "shop": Source(_corpus("today/bare/ham/shop/*")),
    "usrp-users": Source(_corpus("modern-ham/*")),
    "phishing-pot": Source(_corpus("modern-spam/*")),
    "nvdimm": Source(_corpus("today/lists/nvdimm/*/*")),
    "erofs": Source(_corpus("today/lists/erofs/*/*")),
}


def samples_of(name: str, corpora: Path) -> list[Sample]:
    source, samples = SOURCES[name], []
    for mail in source.mail_in(corpora):
        [reading] = read_deliveries([Delivery(mail.raw)], Settings())
        message = reading.message._replace(links=[*reading.message.links, *mail.links])
        message = message._replace(signs=signs_of(message, reading.sender))
        subject, text = (NUMBER.sub(" ", each) for each in (message.subject, message.body))
        tricks = [trait for trait in message.traits if not trait.startswith(WRAPPER_TRAITS)]
        terms = default.terms(Message(subject, text, links=message.links, traits=tricks))
        terms = terms[terms >> KIND_SHIFT != Kind.SUBJECT]  # its words still count as text
        language = mail.language or (_language_of(message) if source.weight else "")
        is_unmatched = mail.is_spam and not mail.language and language != "en"
        weight = source.weight * (UNMATCHED_SPAM if is_unmatched else 1)
        lesson = Lesson(terms, Evidence.TAUGHT_SPAM if mail.is_spam else Evidence.TAUGHT_HAM, weight)
        samples.append(
            Sample(name, _number_of(message) % source.parts, language, lesson, default.terms(message))
        )
    return samples


def _number_of(message: Message) -> int:
    """The same for all mail from one domain. A model-written sample has no sender, so its subject serves."""
    host = message.headers.get("from", "").rpartition("@")[2].strip("> ").lower()
    return xxh32_intdigest((registered_domain(host) if host else message.subject).encode(errors="replace"))


def _language_of(message: Message) -> str:
    language: str = py3langid.classify(f"{message.subject} {message.body[:600]}")[0]
    return CHINESE.get(language, language)


def balanced(samples: Sequence[Sample]) -> list[Lesson]:
    """In no language does spam weigh more than wanted mail, so that the language itself tells nothing."""
    learned = [(sample.language, sample.lesson) for sample in samples if len(sample.lesson.terms)]
    totals: Counter[tuple[str, bool]] = Counter()
    for language, lesson in learned:
        totals[language, lesson.evidence.is_spam] += lesson.weight
    lessons = []
    for language, lesson in learned:
        ham, spam = totals[language, False], totals[language, True]
        weight = lesson.weight * (ham / spam if lesson.evidence.is_spam and spam > ham else 1)
        if weight:
            lessons.append(lesson._replace(weight=weight))
    return lessons
