"""How the commands and the console put things."""

import time
import unicodedata

from milterd.core.evidence import Evidence
from milterd.core.headers import shown_scores
from milterd.core.outcome import Verdict
from milterd.history.entry import Case, Entry
from milterd.history.identifiers import shown_id

MAX_SHOWN = 320

EVIDENCE = {
    Evidence.NONE: "without a label",
    Evidence.FILTERED: "filed in Junk by a filter",
    Evidence.KEPT: "read and long kept",
    Evidence.ENGAGED: "answered or starred",
    Evidence.SENT: "sent by the user",
    Evidence.RESCUED: "rescued from Junk",
    Evidence.JUNKED: "moved into Junk",
    Evidence.TAUGHT_HAM: "taught as ham",
    Evidence.TAUGHT_SPAM: "taught as spam",
    Evidence.READ: "read, and not yet long kept",
    Evidence.DELETED: "deleted, which is no label",
}
ACTIONS = {"accept": "passed", "flag": "flagged", "hold": "held", "reject": "rejected", "pass": "unscored"}
UNNOTICED = "Only corrected mistakes are in these rates. Those that nobody noticed are not."


def tame(text: str, limit: int = MAX_SHOWN) -> str:
    """Short, and without the control characters that would hide or reverse what stands beside it."""
    short = " ".join(text.split())
    short = short if len(short) <= limit else short[:limit] + "…"
    if short.isprintable():
        return short
    return "".join(c for c in short if unicodedata.category(c) not in ("Cc", "Cf", "Cs"))


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def percent(rate: float | None) -> str:
    if rate is None:
        return "n/a"
    return f"{rate:.{2 if 0 < rate < 0.01 else 1}%}"


def shown_score(entry: Entry) -> float:
    """As the headers had it: never rounded across the threshold."""
    score, required = entry.score or 0.0, entry.required or 0.0
    return shown_scores(Verdict(score, required, 0.0, score >= required, False, "site", 0.0, 0.0))[0]


def details(entry: Entry) -> list[tuple[str, str]]:
    """What an administrator would look up in the log."""
    facts = (
        ("Subject", entry.subject),
        ("From", entry.author),
        ("Envelope sender", "<>" if entry.sender == "" else entry.sender),
        ("Recipient", entry.recipient),
        ("Queue id", entry.queue_id),
        ("Message-ID", shown_id(entry.message_id)),
        ("Client", entry.client_address and f"{entry.client_name} [{entry.client_address}]"),
        ("Judged on", entry.host),
        ("Model", entry.model and f"{entry.model} {entry.model_version}"),
        ("Reason codes", ", ".join(entry.reasons)),
    )
    return [(label, tame(text)) for label, text in facts if text]


def later(case: Case) -> str:
    """What became of the message, in a word or two."""
    if not (act := case.act):
        return ""
    if act.by:
        return "marked as spam" if act.is_spam else "released"
    words = {Evidence.RESCUED: "rescued", Evidence.JUNKED: "junked"}
    return words.get(Evidence(act.evidence), EVIDENCE[Evidence(act.evidence)])
