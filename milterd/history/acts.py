"""What learning tells the history: that a user has corrected a message, or is to be forgotten."""

import time
from collections.abc import Iterable
from contextlib import suppress

from milterd.core.evidence import Evidence
from milterd.core.settings import Settings
from milterd.history.database import opened, transaction
from milterd.history.entry import Act, storable
from milterd.history.writing import add_acts, erase_mailbox

LOCK_SECONDS = 0.2
ACTS_A_TRANSACTION = 200


def note_acts(
    settings: Settings, mailbox: str, acts: Iterable[tuple[str, Evidence, float]], by: str = ""
) -> None:
    """Each act is a message's id, what was done with it, and when. Repeats change nothing.

    Learning matters more, so this never raises, and gives up if another writer keeps it waiting.
    """
    with suppress(Exception):
        noted = [
            Act(storable(mailbox), name, int(evidence), float(when), by)
            for name, evidence, when in acts
            if name
        ]
        if noted and settings.history.days:
            with opened(settings, create=bool(settings.hub), seconds=LOCK_SECONDS) as database:
                for start in range(0, len(noted), ACTS_A_TRANSACTION):
                    with transaction(database):
                        add_acts(database, noted[start : start + ACTS_A_TRANSACTION], bool(settings.hub))


def erase_user(settings: Settings, mailbox: str) -> int:
    """Returns how many verdicts there were. Raises HistoryError if they may still be there."""
    with opened(settings) as database:
        with transaction(database):
            erased = erase_mailbox(database, storable(mailbox), time.time())
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the log holds copies of old pages
    return erased
