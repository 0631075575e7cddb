"""Notices mailboxes that have gone, and tells when they have been gone for long enough to be forgotten.

A mailbox counts as gone only while others are still found in the same list: its domain's directory, or the
output of `imap.users_command`. So a file system that is not mounted costs nobody their model.
"""

import os
import time
from collections.abc import Sequence

import msgpack

from milterd.learning.learner import Learner
from milterd.learning.peers import Peers
from milterd.mailboxes.meaning import DAY
from milterd.mailboxes.source import Location
from milterd.nightly.mailbox import LastSeen, ScanRecord, unpack_scan
from milterd.store.database import Table


def long_gone(learner: Learner, peers: Peers, found: Sequence[Location]) -> list[bytes]:
    """Also notes since when each of the other absent mailboxes has been missing."""
    present = {learner.owner_of(location.address) for location in found}
    lists = {os.fsencode(location.listed_in) for location in found}
    with learner.store.read() as transaction:
        absent = [owner for owner in transaction.keys(Table.SCANS) if owner not in present]
    return [owner for owner in absent if _note_absence(learner, owner, peers, lists)]


def _note_absence(learner: Learner, owner: bytes, peers: Peers, lists: set[bytes]) -> bool:
    """Whether the mailbox has been gone for long enough. Days without its list restart the count."""
    seen, folders = unpack_scan(learner.scan_of(owner))
    if seen is None:
        return False
    gone, now = seen.listed_in in lists and _is_deleted(seen), time.time()
    if gone and peers.has_moved(owner):
        learner.note_scan(owner, None)
        return False
    since = (seen.missing_since or now) if gone else None
    learner.note_scan(owner, msgpack.packb(ScanRecord(seen._replace(missing_since=since), folders)))
    long_ago = now - learner.settings.mailboxes.gone_days * DAY
    return since is not None and since <= long_ago and peers.unseen_since(owner, long_ago)


def _is_deleted(seen: LastSeen) -> bool:
    """Whether the path has gone from a file system that is still there. Of a URL, only its list tells."""
    path = seen.path
    while os.path.isabs(path):
        try:
            return os.stat(path).st_dev == seen.device and path != seen.path
        except FileNotFoundError:
            path = os.path.dirname(path)
        except OSError:
            return False
    return True
