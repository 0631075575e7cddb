"""TELL: learns or forgets one message for one user. Blocks on the store, so it has its own process.

The lesson is in the store and in the model before the reply. Dovecot's hook is the exception, since it calls
once for each message that a user moves, while the mail client waits. It puts MOVE before the user's name,
and gets its reply once the lesson is stored. One refit follows the last move. If the daemon ends before
that, the nightly job refits.
"""

import asyncio
import os
from functools import cache
from typing import TYPE_CHECKING

from milterd.admin.dovecot_probe import PROBE_USER, note_probe
from milterd.core.addresses import mailbox_of
from milterd.core.policy import policy_of
from milterd.serving.log import escaped, log
from milterd.serving.screener import Screener
from milterd.spamd import replies
from milterd.spamd.requests import RefusalError, Request

if TYPE_CHECKING:
    from milterd.learning.learner import Learner

MOVE = "move:"
PAUSE_SECONDS = 0.3  # after which no more messages of the same move are expected

_refits: dict[str, asyncio.TimerHandle] = {}  # by mailbox: those that are waiting for the pause


def tell(screener: Screener, request: Request) -> bytes:
    named, label = request.headers.get("user", ""), request.headers.get("message-class", "").lower()
    learn, forget = _names_local(request, "set"), _names_local(request, "remove")
    if not (user := named.removeprefix(MOVE)):
        raise RefusalError("TELL needs a User")
    if learn == forget:
        raise RefusalError("TELL needs either Set: local or Remove: local")
    if learn and label not in ("spam", "ham"):
        raise RefusalError("Message-class is neither spam nor ham")
    if not request.message.strip():
        raise RefusalError("the message is empty", os.EX_DATAERR)
    try:
        action, reply = _carry_out(screener, user, request.message, label if learn else None, named != user)
    except Exception as error:
        screener.error("learn", error)
        raise RefusalError("nothing was learned: see milterd's log", os.EX_TEMPFAIL) from error
    log.line(f"-: listener=spamd user={escaped(user)} action={action}")
    return reply


def _carry_out(
    screener: Screener, user: str, message: bytes, label: str | None, is_move: bool
) -> tuple[str, bytes]:
    """Returns the action for the log, and the reply. A `label` of None means to forget."""
    from milterd.learning.examples import examples_of

    learner, mailbox = _learner(screener), mailbox_of(user, screener.settings)
    [example], is_spam = examples_of([message], screener.settings), label == "spam"
    if user == PROBE_USER:
        note_probe(screener.store, example.message_id, is_spam)
        return "probe", replies.LEARNED
    if not policy_of(mailbox, screener.settings).enabled and (label or not learner.knows(user)):
        return "none reason=opted_out", replies.OK + b"\r\n"
    if label is None:
        learner.forget(user, [example])
        return "forget", replies.FORGOTTEN
    if is_move:
        learner.note_move(user, example, into_junk=is_spam)
        _refit_after_pause(screener, mailbox)
    else:
        learner.teach(user, [] if is_spam else [example], [example] if is_spam else [])
    return f"learn_{label}", replies.LEARNED


def _refit_after_pause(screener: Screener, mailbox: str) -> None:
    if earlier := _refits.get(mailbox):
        earlier.cancel()
    _refits[mailbox] = asyncio.get_running_loop().call_later(PAUSE_SECONDS, _refit, screener, mailbox)


def _refit(screener: Screener, mailbox: str) -> None:
    del _refits[mailbox]
    try:
        learner = _learner(screener)
        learner.refit_if_due([learner.owner_of(mailbox)])
    except Exception as error:
        screener.error("learn", error)


def _learner(screener: Screener) -> "Learner":
    from milterd.learning.learner import Learner  # the workers that only score never load it

    _keep_freed_memory()
    return Learner(screener.store, screener.settings)


@cache
def _keep_freed_memory() -> None:
    """As in __main__.py, for a fit's arrays. Getting their pages anew took a sixth of a lesson's time."""
    bytes(31 << 20)


def _names_local(request: Request, header: str) -> bool:
    """The other place, "remote", stands for shared services such as Razor."""
    return "local" in request.headers.get(header, "").lower().replace(",", " ").split()
