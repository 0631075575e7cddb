"""The costly half of scoring, and all that learning needs. It touches no store, so any thread may run it."""

from collections.abc import Sequence
from typing import NamedTuple

from milterd.core.arrays import Terms
from milterd.core.delivery import Delivery
from milterd.core.models import method_named
from milterd.core.senders.origin import origin_names
from milterd.core.senders.record import record_of
from milterd.core.senders.sender import Sender
from milterd.core.settings import Settings, Trust
from milterd.core.text.message import Message
from milterd.core.text.reading import read_message


class Reading(NamedTuple):
    """A parsed delivery. Its terms are made once, however many recipients it is scored for."""

    delivery: Delivery
    message: Message
    sender: Sender
    terms: Terms  # for the configured method

    @property
    def sender_record(self) -> bytes:
        """What a lesson keeps of who sent the message."""
        return record_of(self.sender)


def read_deliveries(
    deliveries: Sequence[Delivery], settings: Settings, patience: float | None = None
) -> list[Reading]:
    """With `patience`, a message that is slow to read raises TooSlowError: see `read_message`."""
    method = method_named(settings.method)
    messages = [read_message(each.content, patience) for each in deliveries]
    senders = [
        Sender(each, read.fields, settings.trust) for each, read in zip(deliveries, messages, strict=True)
    ]
    messages = list(map(_with_origin, messages, senders))
    terms = method.terms_of_each(messages) if len(messages) > 1 else map(method.terms, messages)
    return list(map(Reading, deliveries, messages, senders, terms))


def stored_message(raw: bytes, trust: Trust) -> Message:
    """As scoring would see it, for those who make its terms themselves."""
    message = read_message(raw)
    return _with_origin(message, Sender(Delivery(raw), message.fields, trust))


def _with_origin(message: Message, sender: Sender) -> Message:
    return message._replace(origin=origin_names(sender, message.links)) if sender.hop else message
