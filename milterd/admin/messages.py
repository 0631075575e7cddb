"""From a past verdict to its message in the user's mailbox.

With `imap.server`, all goes over IMAP. Otherwise doveadm moves messages, and reads them where the
files of `mailboxes.template` cannot be read.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from milterd.admin.doveadm import Doveadm
from milterd.core.delivery import Delivery
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.history.entry import Entry
from milterd.history.identifiers import STAND_IN, message_id_of
from milterd.mailboxes.lookup import Filed, find_messages, move_message
from milterd.mailboxes.roles import Role
from milterd.scoring.reading import read_deliveries

Search = Callable[[str, str], list[Filed]]


def message_of(settings: Settings, entry: Entry) -> Filed:
    """Raises a MilterdError that says why it cannot be had."""
    _require_delivered(entry)
    if settings.imap.server:
        return _find(settings, entry, partial(find_messages, settings, entry.mailbox), Role.JUNK)
    if settings.mailboxes.template:
        with suppress(MilterdError, OSError):
            return _find(settings, entry, partial(find_messages, settings, entry.mailbox), Role.JUNK)
    return _find(settings, entry, Doveadm(settings, entry.mailbox).find, Role.JUNK)


def refile(settings: Settings, entry: Entry, into_junk: bool) -> tuple[Filed, bool]:
    """Moves it into Junk, or from there to the inbox. Returns it as it was found, and whether it moved."""
    _require_delivered(entry)
    search: Search
    move: Callable[[Filed, Role], None]
    if settings.imap.server:
        search, move = (
            partial(find_messages, settings, entry.mailbox),
            partial(move_message, settings, entry.mailbox),
        )
    else:
        doveadm = Doveadm(settings, entry.mailbox)
        search, move = doveadm.find, doveadm.move
    filed = _find(settings, entry, search, Role.WANTED if into_junk else Role.JUNK)
    if must_move := (filed.role == Role.JUNK) != into_junk:
        move(filed, Role.JUNK if into_junk else Role.WANTED)
    return filed, must_move


def _require_delivered(entry: Entry) -> None:
    if entry.action == "reject":
        raise MilterdError(
            "the message was rejected, so only its sender has it: allow them, and ask for it again"
        )
    if not entry.mailbox:
        raise MilterdError("the mail server named no recipient for this message")


def _find(settings: Settings, entry: Entry, search: Search, rather_in: Role) -> Filed:
    """A sender can reuse another's Message-ID, so From must agree too, and the queue id settles a tie."""
    if entry.message_id and not entry.message_id.endswith(STAND_IN):
        found = search("Message-ID", entry.message_id)
    elif entry.queue_id:
        found = search("Received", entry.queue_id)
    else:
        found = search("From", entry.author) if entry.author else []
    queue_id = re.compile(rf"\bid\s+{re.escape(entry.queue_id)}\b")
    ranked = []
    for filed in found:
        [reading] = read_deliveries([Delivery(filed.raw)], settings)
        fields = reading.message.fields
        has_queue_id = bool(entry.queue_id) and any(n == "received" and queue_id.search(v) for n, v in fields)
        has_id = message_id_of(fields) == entry.message_id and reading.sender.address == entry.author
        if has_queue_id or has_id:
            rank = (has_queue_id, filed.role == rather_in, -abs(filed.arrived - entry.time))
            ranked.append((rank, filed))
    if ranked:
        return max(ranked)[1]
    if entry.action == "hold":
        raise MilterdError(
            f"the message is in Postfix's hold queue: 'postsuper -H {entry.queue_id}' sends it on"
        )
    raise MilterdError(f"the message is not in the mailbox of {entry.mailbox}: it may have been deleted")
