"""Chooses the wanted mail that the starter keeps as examples, for every mailbox to learn as ham."""

import random
from collections import Counter
from collections.abc import Sequence

import numpy as np

from bench.starter.sources import SOURCES, Sample
from milterd.core.arrays import Terms
from milterd.core.models import default
from milterd.core.text.message import Message

# For each source and language. Every mailbox's fit takes them in, and more protect little better.
IN_ENGLISH, IN_ANOTHER_LANGUAGE = 400, 50
YEARS = range(2020, 2033)


def examples_among(samples: Sequence[Sample]) -> list[Terms]:
    chance, taken, examples = random.Random(0), Counter[tuple[str, str]](), []
    wanted = [x for x in samples if SOURCES[x.source].is_example and not x.lesson.evidence.is_spam]
    for sample in chance.sample(wanted, len(wanted)):
        taken[sample.source, sample.language] += 1
        most = IN_ENGLISH if sample.language == "en" else IN_ANOTHER_LANGUAGE
        if taken[sample.source, sample.language] <= most:
            examples.append(np.union1d(sample.lesson.terms, _numbers(chance)))
    return examples


def _numbers(chance: random.Random) -> Terms:
    """A date, a time and a price. Or they would mean spam to a user whose own mail has few numbers."""
    day = f"{chance.choice(YEARS)}-{chance.randint(1, 12):02}-{chance.randint(1, 31):02}"
    time = f"{chance.randrange(24)}:{chance.choice((0, 30, chance.randrange(60))):02}"
    price = f"{chance.randrange(100)}.{chance.choice((0, 50, 99)):02}"
    return default.terms(Message(body=f"{day} {time} {price}"))
