"""Turns an outcome into the packets that answer the end of a message: edits first, then the verdict."""

from milterd.core.headers import spam_headers
from milterd.core.outcome import Outcome
from milterd.core.rewriting import SUBJECT, head_end, tagged
from milterd.milter import wire
from milterd.milter.assembly import Mail


def verdict_reply(mail: Mail, outcome: Outcome, prefix: str, actions: int) -> bytes:
    """Makes only the edits that the MTA has allowed in `actions`."""
    verdict, edits = outcome.verdict, b""
    if verdict and verdict.reject:
        return wire.REJECT
    if mail.forged and actions & wire.CHANGE_HEADERS:
        edits += wire.deletions(mail.forged)
    headers = spam_headers(outcome, prefix)
    if verdict and verdict.subject_tag and mail.has_all_headers:
        content = mail.delivery.content
        if not (subject := SUBJECT.search(content, 0, head_end(content))):
            headers.append(("Subject", verdict.subject_tag))
        elif actions & wire.CHANGE_HEADERS and len(subject[1]) < wire.MAX_VALUE:
            edits += wire.change(b"Subject", tagged(subject[1], verdict.subject_tag))
    if verdict and verdict.hold and actions & wire.QUARANTINE:
        edits += wire.HOLD
    if actions & wire.ADD_HEADERS:
        edits += wire.insertions(headers)
    return edits + wire.CONTINUE
