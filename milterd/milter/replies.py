"""Turns an outcome into the packets that answer the end of a message: edits first, then the verdict."""

from milterd.core.headers import spam_headers
from milterd.core.outcome import Outcome
from milterd.milter import wire
from milterd.milter.assembly import Mail


def verdict_reply(mail: Mail, outcome: Outcome, prefix: str, actions: int) -> bytes:
    """Makes only the edits that the MTA has allowed in `actions`."""
    verdict, edits = outcome.verdict, b""
    if verdict and verdict.reject:
        return wire.REJECT
    if mail.forged and actions & wire.CHANGE_HEADERS:
        edits += wire.deletions(mail.forged)
    if actions & wire.ADD_HEADERS:
        edits += wire.insertions(spam_headers(outcome, prefix))
    return edits + wire.CONTINUE
