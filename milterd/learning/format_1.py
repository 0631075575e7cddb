"""Recognises the messages behind lessons from store format 1, without reading mail as that release did.

There, an identity was a hash of the message's terms and its Message-ID. The terms are stored, so a
Message-ID can be tried against them. That, and mostly the same terms, makes it the same message.
"""

from collections.abc import Iterable, Mapping

import numpy as np
from xxhash import xxh3_64_intdigest

from milterd.core.arrays import Terms
from milterd.learning.examples import Example

HASH = np.uint32((1 << 28) - 1)  # of a term, without its kind, which a word may have changed since
RAREST = 16  # terms of a message, through which its lesson is looked for
SHARED_WITH_ID, SHARED_WITHOUT = 0.5, 0.9
MOST_GROWTH = 3  # times its terms, since more of a message is read now
NEW_TERMS = 20  # that today's reading may add to any message


def earlier_identities(
    examples: Iterable[Example], lessons: Mapping[int, Terms], by_terms_alone: bool = False
) -> dict[int, int]:
    """For each lesson that is about one of the examples, that example's identity."""
    identities, all_terms = list(lessons), list(lessons.values())
    hashes = np.concatenate(all_terms) & HASH
    order = hashes.argsort()
    hashes, holders = hashes[order], np.arange(len(lessons)).repeat(list(map(len, all_terms)))[order]
    matches = []
    for example in examples:
        own = np.unique(example.terms & HASH)
        starts, ends = hashes.searchsorted(own), hashes.searchsorted(own, "right")
        known = (ends > starts).nonzero()[0]
        rarest = known[(ends - starts)[known].argsort()[:RAREST]]
        votes = np.bincount(np.concatenate([holders[:0], *(holders[starts[i] : ends[i]] for i in rarest)]))
        message_id = example.message_id.encode(errors="replace")
        for index in (votes >= max(votes.max(initial=0) // 2, 1)).nonzero()[0].tolist():
            if (
                by_terms_alone
                or xxh3_64_intdigest(all_terms[index].tobytes() + message_id) == identities[index]
            ):
                matches.append((_likeness(all_terms[index], own, bool(message_id)), index, example.content))
    found: dict[int, int] = {}
    taken = set()
    for likeness, index, content in sorted(matches, reverse=True):
        if likeness and identities[index] not in found and content not in taken:
            found[identities[index]] = content
            taken.add(content)
    return found


def _likeness(old: Terms, new: Terms, has_id: bool) -> float:
    """From 0, for another message, up to 1. A body that was misread leaves only the headers to go by."""
    is_shared = np.isin(old & HASH, new)
    if has_id:
        of_headers = is_shared[old > HASH]
        is_same = is_shared.mean() >= SHARED_WITH_ID or of_headers.sum() > SHARED_WITH_ID * len(of_headers)
    else:
        is_same = is_shared.mean() >= SHARED_WITHOUT and len(new) <= MOST_GROWTH * len(old) + NEW_TERMS
    return float(is_shared.sum() / max(len(old), len(new))) if is_same else 0.0
