"""Takes an owner's state from the hub, and puts on top of it what only this host has learned."""

from functools import partial

from xxhash import xxh3_64_digest

from milterd.hub.connection import Hub, HubError
from milterd.hub.inspection import flaw_in
from milterd.hub.sending import TERMS_A_STATEMENT
from milterd.learning.learner import Learner
from milterd.learning.types import HubCopy
from milterd.store.database import SITE
from milterd.store.state import (
    name_of,
    terms_key,
    unpack_ledger,
    unpack_status,
    unpack_terms,
)
from milterd.store.versions import Versions

COPY = """
    SELECT lineage, standing, ledger, previous, checksum, model
    FROM milterd_states JOIN milterd_models USING (owner) WHERE owner = %b
"""


class MalformedError(HubError):
    pass


def fetch_terms(hub: Hub, keys: list[bytes]) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for start in range(0, len(keys), TERMS_A_STATEMENT):
        some = keys[start : start + TERMS_A_STATEMENT]
        found.update(hub.run("SELECT key, terms FROM milterd_terms WHERE key = ANY(%b)", some))
    return found


def merge(hub: Hub, learner: Learner, owner: bytes) -> bool:
    """Returns whether that took lessons away from the hub's copy."""
    return learner.merge(owner, partial(_download, hub, owner))


def _download(hub: Hub, owner: bytes, held: set[int]) -> HubCopy:
    try:
        with hub.transaction(snapshot=True):
            [(versions, status, packed, previous, checksum, model)] = hub.run(COPY, owner)
            ledger = unpack_ledger(packed)
            keys = {terms_key(owner, content): content for content in ledger.needed_terms() - held}
            found = fetch_terms(hub, list(keys))
        terms = {content: found[key] for key, content in keys.items()}
        for record in terms.values():
            unpack_terms(record)
        flaw = (model is not None and flaw_in(model, owner == SITE, checksum)) or (
            previous and flaw_in(previous, owner == SITE, xxh3_64_digest(previous))
        )
        return HubCopy(
            Versions.unpack(versions), unpack_status(status), ledger, terms, model, previous, not flaw
        )
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise MalformedError(f"the hub's state of {name_of(owner)} is malformed ({error!r})") from None
