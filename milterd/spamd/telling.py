"""TELL: learns or forgets one message for one user. Blocks on the store, so it has its own process."""

import os

from milterd.serving.log import escaped, log
from milterd.serving.screener import Screener
from milterd.spamd import replies
from milterd.spamd.requests import RefusalError, Request


def tell(screener: Screener, request: Request) -> bytes:
    # The workers that only score never load these.
    from milterd.learning.examples import examples_of
    from milterd.learning.learner import Learner

    user, label = request.headers.get("user"), request.headers.get("message-class", "").lower()
    learn, forget = _names_local(request, "set"), _names_local(request, "remove")
    if not user:
        raise RefusalError("TELL needs a User")
    if learn == forget:
        raise RefusalError("TELL needs either Set: local or Remove: local")
    if learn and label not in ("spam", "ham"):
        raise RefusalError("Message-class is neither spam nor ham")
    if not request.message.strip():
        raise RefusalError("the message is empty", os.EX_DATAERR)
    try:
        learner = Learner(screener.store, screener.settings)
        examples = examples_of([request.message], screener.settings)
        if learn:
            learner.teach(user, examples * (label == "ham"), examples * (label == "spam"))
        else:
            learner.forget(user, examples)
    except Exception as error:
        screener.error("learn", error)
        raise RefusalError("nothing was learned: see milterd's log", os.EX_TEMPFAIL) from error
    log.line(f"-: listener=spamd user={escaped(user)} action={f'learn_{label}' if learn else 'forget'}")
    return replies.LEARNED if learn else replies.FORGOTTEN


def _names_local(request: Request, header: str) -> bool:
    """The other place, "remote", stands for shared services such as Razor."""
    return "local" in request.headers.get(header, "").lower().replace(",", " ").split()
