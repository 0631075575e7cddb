"""Writes spamd replies, in the exact shapes that spamc, Exim and Haraka expect. No I/O."""

from milterd.core.headers import SUFFIXES, shown_scores, spam_headers
from milterd.core.outcome import Outcome
from milterd.core.policy import REQUIRED
from milterd.core.rewriting import head_end, own_names_in, unmark
from milterd.spamd.requests import RefusalError, Request

OK = b"SPAMD/1.1 0 EX_OK\r\n"
PONG = b"SPAMD/1.5 0 PONG\r\n"
LEARNED = OK + b"DidSet: local\r\n\r\n"
FORGOTTEN = OK + b"DidRemove: local\r\n\r\n"


def refusal(error: RefusalError) -> bytes:
    return f"SPAMD/1.0 {error.code} {error}\r\n".encode()


def verdict_reply(request: Request, outcome: Outcome, prefix: str) -> list[bytes | memoryview]:
    """In pieces, to spare a copy of the message. Unscored mail is reported as ham."""
    verdict = outcome.verdict
    score, required = shown_scores(verdict) if verdict else (0.0, REQUIRED)
    spam = f"Spam: {bool(verdict and verdict.is_spam)} ; {score:.1f} / {required:.1f}\r\n\r\n".encode()
    body = _body(request, outcome, prefix)
    # Exim says 1.2, and needs Spam directly after the status line. spamc needs the length.
    if request.verb == "CHECK" or request.minor_version < 3:
        return [OK + spam, *body]
    return [OK + b"Content-length: %d\r\n" % sum(map(len, body)) + spam, *body]


def _body(request: Request, outcome: Outcome, prefix: str) -> list[bytes | memoryview]:
    if request.verb in ("PROCESS", "HEADERS"):
        message = unmark(request.message, prefix)
        headers = spam_headers(outcome, prefix)
        if request.verb == "HEADERS" and "content-length" not in request.headers:
            headers += _blanks(request, headers, prefix)
        head = message.marked_head(headers, outcome.verdict.subject_tag if outcome.verdict else "")
        return [head, message.body] if request.verb == "PROCESS" else [head]
    if not (verdict := outcome.verdict):
        return []
    if request.verb == "SYMBOLS":
        names = ("spam" if verdict.is_spam else "ham", verdict.model, *outcome.reasons)
        return [",".join(f"MILTERD_{name.upper().replace('-', '_')}" for name in names).encode()]
    if request.verb == "REPORT" or (request.verb == "REPORT_IFSPAM" and verdict.is_spam):
        # Anyone may ask in any user's name, so a report names no words.
        return [dict(spam_headers(outcome, prefix))[f"{prefix}-Status"].encode() + b"\n"]
    return []


def _blanks(request: Request, headers: list[tuple[str, str]], prefix: str) -> list[tuple[str, str]]:
    """Haraka, which sends no length, removes only those forged headers that our reply names too.

    It adds none that is empty.
    """
    forged = own_names_in(request.message[: head_end(request.message)], prefix)
    names = (f"{prefix}-{suffix}" for suffix in SUFFIXES)
    return [(name, "") for name in names if name.lower().encode() in forged and name not in dict(headers)]
