"""Earlier names, until their callers have moved."""

from milterd.mailboxes.disk import SETTLED_SECONDS
from milterd.mailboxes.meaning import DAY

__all__ = ["DAY", "SETTLED_SECONDS"]
