"""Takes an owner's state from the hub, and puts on top of it what only this host has learned."""

from functools import partial
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_digest

from milterd.core.ledger import Entries, Ledger
from milterd.hub.connection import Hub, HubError
from milterd.hub.following import name_of
from milterd.hub.inspection import flaw_in
from milterd.hub.sending import TERMS_A_STATEMENT
from milterd.learning.drafts import MAX_BARRED_SPANS, NO_MODEL, Draft
from milterd.learning.learner import Learner
from milterd.learning.site import SiteDraft
from milterd.store.database import SITE, Table, Transaction
from milterd.store.lineage import Lineage, read_lineage, write_lineage
from milterd.store.state import (
    STORED_TERM,
    Change,
    Standing,
    apply_change,
    terms_key,
    unpack_ledger,
    unpack_standing,
)

COPY = """
    SELECT lineage, standing, ledger, previous, checksum, model
    FROM milterd_states JOIN milterd_models USING (owner) WHERE owner = %b
"""


class MalformedError(HubError):
    pass


class Copy(NamedTuple):
    """The hub's copy of an owner."""

    lineage: Lineage
    standing: Standing
    ledger: Ledger
    model: bytes | None
    previous: bytes | None
    is_sound: bool  # both models are


def fetch_terms(hub: Hub, keys: list[bytes]) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for start in range(0, len(keys), TERMS_A_STATEMENT):
        some = keys[start : start + TERMS_A_STATEMENT]
        found.update(hub.run("SELECT key, terms FROM milterd_terms WHERE key = ANY(%b)", some))
    return found


def merge(hub: Hub, learner: Learner, owner: bytes) -> bool:
    """Returns whether that took lessons away from the hub's copy."""
    while True:
        with learner.store.read() as transaction:
            ours = read_lineage(transaction, owner)
            draft = learner.draft_of(transaction, owner)
            theirs = _download(hub, draft)
            if ours.includes(theirs.lineage):
                return False
            has_news = transaction.has(Table.UNSENT, owner) and not theirs.lineage.includes(ours)
            added, retracted = _combine(draft, theirs, ours if has_news else None)
            lineage = ours.continued(theirs.lineage) if added else theirs.lineage
            change = draft.change()
        if learner.store.write(partial(_commit, change, learner.scheme, ours, lineage, added)):
            return retracted


def _commit(
    change: Change | None, scheme: str, old: Lineage, new: Lineage, unsent: bool, transaction: Transaction
) -> bool:
    assert change is not None
    if read_lineage(transaction, change.owner) != old or not apply_change(transaction, change, scheme):
        return False
    write_lineage(transaction, change.owner, new, unsent)
    return True


def _download(hub: Hub, draft: Draft) -> Copy:
    """Gives the draft the terms that this host lacks."""
    owner, held = draft.owner, draft.ledger.needed_terms()
    try:
        with hub.transaction(snapshot=True):
            [(lineage, standing, packed, previous, checksum, model)] = hub.run(COPY, owner)
            ledger = unpack_ledger(packed)
            keys = {terms_key(owner, content): content for content in ledger.needed_terms() - held}
            found = fetch_terms(hub, list(keys))
        draft.terms = {content: np.frombuffer(found[key], STORED_TERM) for key, content in keys.items()}
        flaw = (model is not None and flaw_in(model, owner == SITE, checksum)) or (
            previous and flaw_in(previous, owner == SITE, xxh3_64_digest(previous))
        )
        return Copy(Lineage.unpack(lineage), unpack_standing(standing), ledger, model, previous, not flaw)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise MalformedError(f"the hub's state of {name_of(owner)} is malformed ({error!r})") from None


def _combine(draft: Draft, theirs: Copy, ours: Lineage | None) -> tuple[bool, bool]:
    """Without `ours`, this host has nothing to add. Returns whether it added, and whether it retracted."""
    entries, barred = (draft.ledger.entries, draft.standing.barred) if ours else ({}, ())
    barred = tuple(sorted({*barred, *theirs.standing.barred})[-MAX_BARRED_SPANS:])
    known_erasure = read_lineage(draft.transaction, draft.owner).erased
    ledger, before = theirs.ledger, dict(theirs.ledger.entries)
    erasing = ours is not None and ours.erased > theirs.lineage.erased
    if erasing:
        ledger = Ledger(_since(before, known_erasure), {}, {})
    elif theirs.lineage.erased > known_erasure:
        entries, draft.records[Table.SCANS] = _since(entries, theirs.lineage.erased), None
    retracted = ledger.absorb(entries, {end for _, end in barred}) or erasing
    if entries:
        ledger.trim(draft.bound)

    draft.ledger, draft.standing = ledger, theirs.standing._replace(barred=barred)
    draft.records |= {Table.MODELS: theirs.model, Table.PREVIOUS: theirs.previous}
    draft.touch()
    draft.erase = not ledger.entries and draft.owner != SITE and (erasing or not theirs.standing.revision)
    added = retracted or ledger.entries != before or barred != theirs.standing.barred or not theirs.is_sound
    # Either host may have made the site forget a user's labels, which the other's models still rest on.
    purging = ours is not None and draft.owner == SITE and theirs.standing.fit.users > 0
    if (added or purging) and not draft.erase:
        _refit(draft, theirs, forced=retracted or not theirs.is_sound, purging=purging)
    return added or purging, retracted


def _since(entries: Entries, erased: float) -> Entries:
    return {key: entry for key, entry in entries.items() if entry.changed > erased}


def _refit(draft: Draft, theirs: Copy, forced: bool, purging: bool) -> None:
    """A rollback then returns to the hub's model, unless that has seen something which must go."""
    if forced or (draft.is_stale() if isinstance(draft, SiteDraft) else draft.ledger.unfitted):
        if not draft.refit(compare=False):
            draft.records[Table.PREVIOUS] = theirs.model or NO_MODEL
        elif forced or purging:
            draft.drop_model()
    if forced or purging:
        draft.drop_previous()
