"""The costly half of scoring, and all that learning needs. It touches no store, so any thread may run it."""

from collections.abc import Sequence
from typing import NamedTuple

from milterd.core.arrays import Terms
from milterd.core.delivery import Delivery
from milterd.core.models import method_named
from milterd.core.settings import Settings
from milterd.core.text.message import Message
from milterd.core.text.reading import read_message


class Reading(NamedTuple):
    """A parsed delivery. Its terms are made once, however many recipients it is scored for."""

    delivery: Delivery
    message: Message
    terms: Terms  # for the configured method

    @property
    def sender_record(self) -> bytes:
        """What a lesson keeps of who sent the message."""
        return b""


def read_deliveries(deliveries: Sequence[Delivery], settings: Settings) -> list[Reading]:
    messages, method = [read_message(each.content) for each in deliveries], method_named(settings.method)
    terms = method.terms_of_each(messages) if len(messages) > 1 else map(method.terms, messages)
    return list(map(Reading, deliveries, messages, terms))
