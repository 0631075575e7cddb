"""Decides what a message's sender means for one recipient. The first of these that applies, wins:

1. a rule
2. a forged sender, or a look-alike domain
3. the user's correction of this sender's mail
4. a proven correspondent, or a true reply
5. the user's junking of a near-copy from someone else
6. another filter's flag

A borrowed name decides nothing, and only adds to the score.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from milterd.core.outcome import SenderReason
from milterd.core.senders.domains import OwnDomains
from milterd.core.senders.impersonation import borrows_name, is_forged, is_look_alike
from milterd.core.senders.known import NOBODY, Known, Role
from milterd.core.senders.record import KEY_BYTES, brand_of, identities_of, identity_of, key_of
from milterd.core.senders.rules import Action
from milterd.core.senders.sender import Sender
from milterd.core.text.domains import registered_domain

MAX_REFERENCES = 4  # the last ones

NearCopies: TypeAlias = Sequence[tuple[bool, bytes]]  # corrected messages: whether spam, and the identity
_UNRECORDED = bytes(KEY_BYTES)  # of a lesson from before senders were recorded


class Finding(NamedTuple):
    reasons: tuple[SenderReason, ...] = ()  # if there is a ruling, the first is its cause
    ruling: Literal["ham", "spam", "reject"] | None = None  # None leaves it to the words
    # The message resembles a correction of someone else's mail, which must not move it this way.
    not_towards: Literal["ham", "spam"] | None = None


class Case(NamedTuple):
    """A message, as it stands with one recipient."""

    sender: Sender
    links: Sequence[str]
    is_flagged_upstream: bool
    rule: Action | None
    near_copies: NearCopies


NOTHING = Finding()


def finding_for(case: Case, known: Known, domains: OwnDomains) -> Finding:
    sender = case.sender
    if case.rule in ("block", "reject"):
        return Finding(("blocked",), "spam" if case.rule == "block" else "reject")
    address = key_of(sender.author) if known is not NOBODY else 0
    is_correspondent = known.has(Role.CORRESPONDENT, address)
    is_wanted = is_correspondent and known.has(Role.WANTED, identity_of(sender))
    if not is_wanted and is_forged(sender, known, domains, address if is_correspondent else None):
        return Finding(("forged-sender",), "spam")
    if case.rule == "allow":
        return Finding(("allowed",), "ham")
    borrowed: tuple[SenderReason, ...] = ()
    if not is_correspondent:
        borrowed = ("borrowed-name",) if borrows_name(sender, known, domains, address) else ()
        if is_look_alike(sender, known, domains):
            return Finding(("look-alike", *borrowed), "spam")
    vouching = () if known is NOBODY else _vouching(sender, known, domains, is_correspondent, is_wanted)
    if case.near_copies and (is_spam := _own_correction(case)) is not None:
        return Finding(("correction",), "spam") if is_spam else Finding(("correction", *vouching), "ham")
    if known is not NOBODY and not is_wanted and _is_junked(sender, known):
        return Finding(("correction",), "spam")
    if vouching:
        return Finding(vouching, "ham")
    finding = _by_others_corrections(case, known, is_wanted) if case.near_copies else NOTHING
    if case.is_flagged_upstream:
        finding = Finding((*finding.reasons, "upstream"), "spam")
    return finding._replace(reasons=finding.reasons + borrowed) if borrowed else finding


def _own_correction(case: Case) -> bool | None:
    """Whether the user has called such words spam, when they came from this sender."""
    identities = (*identities_of(case.sender), _UNRECORDED)
    return next((is_spam for is_spam, identity in case.near_copies if identity in identities), None)


def _is_junked(sender: Sender, known: Known) -> bool:
    """A shop's receipts may come from the address of its offers, so junked bulk mail condemns only bulk."""
    if not known.has(Role.HAS_JUNKED, key_of(sender.domain)):
        return False
    identity = identity_of(sender)
    return known.has(Role.JUNKED, identity) or (
        sender.is_bulk and known.has_any(Role.JUNKED_BULK, (identity, brand_of(sender)))
    )


def _vouching(
    sender: Sender, known: Known, domains: OwnDomains, is_correspondent: bool, is_wanted: bool
) -> tuple[SenderReason, ...]:
    if is_correspondent and not is_wanted and known.has(Role.DISOWNED, identity_of(sender)):
        return ()
    is_proven = is_correspondent and (
        sender.checks.result == "pass"
        or (is_wanted and sender.is_traced)
        or (sender.arrival.has_logged_in and domains.hold(sender.address))
    )
    reasons: tuple[SenderReason, ...] = ("correspondent",) if is_proven else ()
    if ("in-reply-to" in sender.header or "references" in sender.header) and not sender.is_from_list:
        ids = {*sender.ids_in("in-reply-to")[:1], *sender.ids_in("references")[-MAX_REFERENCES:]}
        if known.has_any(Role.SENT_ID, map(key_of, ids)):
            reasons += ("reply",)
    return reasons


def _by_others_corrections(case: Case, known: Known, is_wanted: bool) -> Finding:
    """Phishing copies the words of real mail, so a correction of the one says nothing about the other."""
    sender = case.sender
    is_known = is_wanted or known.has_any(Role.SEEN, (identity_of(sender), brand_of(sender)))
    junked = {identity for is_spam, identity in case.near_copies if is_spam}
    if not junked:
        return NOTHING if is_known else Finding(not_towards="ham")
    # The same words junked from several senders are a campaign, whose next sender may look as sound.
    if is_known or (len(junked) == 1 and _seems_the_original(case)):
        return Finding(not_towards="spam")
    return (
        NOTHING if len(junked) == 1 and sender.checks.result == "pass" else Finding(("correction",), "spam")
    )


def _seems_the_original(case: Case) -> bool:
    """It leads to the domain that it names: mostly, or at least once if it also comes from there."""
    sender = case.sender
    is_from_there = sender.checks.result == "pass" or not sender.hop or sender.hop.owner == sender.domain
    own = [*map(registered_domain, case.links)].count(sender.domain)
    return sender.checks.result != "fail" and (own > 0 if is_from_there else 2 * own > len(case.links))
