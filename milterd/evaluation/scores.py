"""What any method says of a test set."""

from typing import NamedTuple

from milterd.core.arrays import Floats
from milterd.core.models.dtwc_pools import Line
from milterd.core.models.types import Model
from milterd.store.records import pack_model


class Scores(NamedTuple):
    margins: Floats  # above 0 for spam
    pools: Floats | None = None  # shape (messages, 2): spam, ham
    line: Line | None = None
    model: Model | None = None  # the personal one if there is one, or else the site's

    @property
    def size(self) -> int:
        """Of the model as it is stored, in bytes."""
        return len(pack_model(self.model)) if self.model else 0
