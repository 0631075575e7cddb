"""A past verdict in sentences that the helpdesk can pass on to the user.

All of it comes from the verdict as it was given. Only the words need the message and today's models.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from milterd.admin.wording import later, moment, shown_score, tame
from milterd.core.delivery import Delivery, Envelope
from milterd.core.headers import shown_scores
from milterd.core.models.types import TermWeight
from milterd.core.outcome import Verdict
from milterd.core.settings import Settings
from milterd.history.entry import Case, Entry
from milterd.scoring.pipeline import explain, judge
from milterd.scoring.reading import read_deliveries
from milterd.store.database import Store

SHOWN_WORDS = 8  # on each side
CLOSE_CALL = 2.0  # points
MAX_WORD = 40

FATES = {
    "accept": "was let through as wanted mail",
    "flag": "was marked as spam, which normally files it in Junk",
    "hold": "was marked as spam and put in the mail server's hold queue, since it would be forwarded",
    "reject": "was refused as spam, so it never reached the mailbox and the sending server was told",
    "pass": "was let through without a check",
}
MODELS = {
    "starter": "milterd's built-in knowledge, since too little had been learned from this site's mail",
    "site": "what had been learned from the whole site's mail",
    "personal": "what had been learned from this mailbox and from the whole site",
}
REASONS = {
    "allowed": "A rule allows this sender.",
    "blocked": "A rule blocks this sender.",
    "correction": "The recipient had corrected mail from this sender, or a message almost the same, before.",
    "correspondent": "The recipient has written to this sender, or has wanted their mail before.",
    "reply": "It answers a message that the recipient sent.",
    "forged-sender": "It did not come the way that this sender's mail does, so the address may be forged.",
    "look-alike": "The sender's domain looks like one that the recipient knows, but is a different one.",
    "borrowed-name": "It bears the name of someone the recipient knows, but comes from another address.",
    "upstream": "Another spam filter had already marked it as spam.",
    "authenticated": "It was sent by one of this site's own users or programs.",
    "opted_out": "The filter is switched off for this recipient.",
    "error": "The filter failed on it. The log has the cause.",
    "store": "The filter could not open its models at the time.",
    "too_large": "It was too large to check.",
}
START = "Starting point"
PARTS = {
    "base": START,
    "baseline": START,
    "words": "Its words",
    "site": "What the site's mail has taught",
    "mailbox": "What this mailbox has taught",
    "pools": "The balance of its words",
    "first screen": "Its opening lines",
    "doubtful text": "Text that may be hidden",
    "signs": "What is odd about it",
    "allowed": "An allowed sender",
    "blocked": "A blocked sender",
    "correction": "An earlier correction",
    "correspondent": "A known correspondent",
    "reply": "Its being a reply",
    "forged-sender": "A forged sender",
    "look-alike": "A look-alike domain",
    "borrowed-name": "A borrowed name",
    "upstream": "Another filter's mark",
}


class Words(NamedTuple):
    """By today's models."""

    for_spam: Sequence[TermWeight]
    for_ham: Sequence[TermWeight]
    verdict: Verdict | None
    is_same_model: bool  # as the one that judged


def named_parts(entry: Entry) -> list[tuple[str, float]]:
    """Without those that played no part."""
    shares = defaultdict[str, float](float)
    for name, share in entry.parts:
        if share:
            shares[PARTS.get(name) or tame(name).capitalize()] += share
    return list(shares.items())


def is_suspect(entry: Entry) -> bool:
    """Whether allowing its sender could let an impostor in."""
    return not {"forged-sender", "look-alike", "borrowed-name"}.isdisjoint(entry.reasons)


def sentences(case: Case) -> Iterator[str]:
    entry = case.entry
    sender = f" from {tame(author)}" if (author := entry.author or entry.sender) else ""
    recipient = f" to {tame(entry.recipient)}" if entry.recipient else ""
    yield f"The message{sender}{recipient} arrived at {moment(entry.time)} and {FATES[entry.action]}."
    if entry.score is not None:
        yield from _on_the_score(entry)
    for reason in entry.reasons:
        yield REASONS.get(reason, f"Another reason was: {tame(reason)}.")
    if case.act:
        by = f" by {tame(case.act.by)}" if case.act.by else ""
        yield f"It was {later(case)}{by} at {moment(case.act.time)}, and the filter has learned from that."


def _on_the_score(entry: Entry) -> Iterator[str]:
    score, required = shown_score(entry), entry.required or 0.0
    close = " That was a close call." if abs(score - required) < CLOSE_CALL else ""
    yield f"It scored {score:.1f} points, and mail counts as spam from {required:.1f}.{close}"
    if entry.shared_by > 1:
        own = "" if entry.own_score is None else f" Alone, this recipient's would be {entry.own_score:.1f}."
        yield f"Its {entry.shared_by} recipients shared one copy, which got their middle score.{own}"
    if entry.model in MODELS:
        yield f"The score rests on {MODELS[entry.model]}."
    side = 1 if entry.verdict == "spam" else -1
    pushing = [
        (share * side, name) for name, share in named_parts(entry) if name != START and share * side > 0
    ]
    if pushing:
        share, name = max(pushing)
        fate = "spam" if side > 0 else "wanted mail"
        yield f"The largest push towards {fate} came from {name.lower()} ({share * side:+.1f} points)."


def deciding_words(store: Store, settings: Settings, entry: Entry, raw: bytes) -> Words:
    envelope = Envelope(entry.sender, (entry.mailbox,))
    [reading] = read_deliveries([Delivery(raw, envelope)], settings)
    [outcome] = judge(store, settings, [reading])
    weights = [
        w._replace(term=tame(w.term, MAX_WORD)) for w in explain(store, settings, reading, entry.mailbox)
    ]
    return Words(
        [each for each in weights if each.weight > 0][:SHOWN_WORDS],
        [each for each in weights if each.weight < 0][:SHOWN_WORDS],
        outcome.verdict,
        outcome.model_version == entry.model_version,
    )


def on_the_models(words: Words) -> str:
    if words.is_same_model:
        return "These come from the same model that judged it."
    if not words.verdict:
        return "These are today's weights."
    fate = "flag it" if words.verdict.is_spam else "let it through"
    return (
        "The model has changed since, so these are today's weights. Today the filter would score the message"
        f" {shown_scores(words.verdict)[0]:.1f} and {fate}."
    )
