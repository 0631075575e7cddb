"""The costly half of scoring, and all that learning needs. It touches no store, so any thread may run it."""

from collections.abc import Sequence
from typing import NamedTuple

from milterd.core.arrays import Terms
from milterd.core.delivery import Delivery
from milterd.core.filter_tags import untagged
from milterd.core.models import method_named
from milterd.core.senders.origin import origin_names
from milterd.core.senders.record import record_of
from milterd.core.senders.sender import Sender
from milterd.core.senders.signs import signs_of
from milterd.core.settings import Settings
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
    trust, messages, senders = settings.trust, [], []
    for delivery in deliveries:
        messages.append(read_message(delivery.content, patience))
    for index, message in enumerate(messages):
        senders.append(sender := Sender(deliveries[index], message.fields, trust))
        messages[index] = _described(message, sender, settings)
    if len(messages) == 1:
        return [Reading(deliveries[0], messages[0], senders[0], method.terms(messages[0]))]
    return list(map(Reading, deliveries, messages, senders, method.terms_of_each(messages)))


def _described(message: Message, sender: Sender, settings: Settings) -> Message:
    """Without a filter's tag in the Subject, and with its origin and its signs."""
    is_flagged = f"{settings.header_prefix}-flag".lower() in sender.header
    if (subject := untagged(message.subject, _tags_in(settings) if is_flagged else ())) != message.subject:
        message = message._replace(subject=subject, tag=message.subject.removesuffix(subject))
    return message._replace(origin=origin_names(sender, message.links), signs=signs_of(message, sender))


def _tags_in(settings: Settings) -> list[str]:
    tags = {settings.policy.subject_tag, *(each.get("subject_tag") for each in settings.policy_for.values())}
    as_read = (" ".join(tag.split()) for tag in tags if isinstance(tag, str))
    return sorted(as_read, reverse=True)  # each before its beginnings
