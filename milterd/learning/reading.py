"""Reads the examples in some PATHs, on every core."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from milterd.core.settings import Settings
from milterd.learning.examples import Example, examples_of
from milterd.learning.parallel import cores, in_parallel
from milterd.mailboxes.paths import Mail, OnError, Share, SourceError, in_batches, in_shares, read_share
from milterd.mailboxes.sorting import Sorter


class Found(NamedTuple):
    is_spam: bool
    arrived: float
    source: str
    example: Example


Job = tuple[bool, Share]  # whether it is spam
# Plain values pass between processes faster than arrays do. The last are the rest of an Example.
Row = tuple[float, str, int, bytes, tuple[bytes, str, str]]


def read_examples(
    ham: Sequence[str],
    spam: Sequence[str],
    settings: Settings,
    attached: bool,
    for_site: bool,
    on_error: OnError,
    warn: Callable[[str], object],
) -> Iterator[Found]:
    def shares(is_spam: bool) -> Iterator[Share]:
        paths = spam if is_spam else ham
        if attached:  # where a report lies says nothing of the message in it
            return in_shares(paths, on_error)
        return in_shares(paths, on_error, Sorter(is_spam, settings.mailboxes, warn).unfit)

    jobs = ((is_spam, share) for is_spam in (False, True) for share in shares(is_spam))
    read = partial(_read_batch, settings, attached, for_site)
    for is_spam, rows, errors in in_parallel(read, jobs, cores()):
        for error in errors:
            on_error(error)
        for arrived, source, content, terms, rest in rows:
            example = Example(content, np.frombuffer(terms, np.uint32), *rest)
            yield Found(is_spam, arrived, source, example)


def _read_batch(
    settings: Settings, attached: bool, for_site: bool, job: Job
) -> tuple[bool, list[Row], list[SourceError]]:
    is_spam, share = job
    rows: list[Row] = []
    errors: list[SourceError] = []
    mails = read_share(share, errors.append)
    if attached:
        mails = (each for mail in mails for each in _unwrapped(mail, settings, errors.append))
    for batch in in_batches(mail for mail in mails if mail.raw and not mail.raw.isspace()):
        examples = examples_of((mail.raw for mail in batch), settings, for_site)
        for mail, example in zip(batch, examples, strict=True):
            rows.append((mail.arrived, mail.source, example.content, example.terms.tobytes(), example[2:]))
    return is_spam, rows, errors


def _unwrapped(report: Mail, settings: Settings, on_error: OnError) -> list[Mail]:
    from milterd.mailboxes.attached import attached_messages

    try:
        return attached_messages(report, settings)
    except SourceError as error:
        on_error(error)
        return []
