"""Finds what the store knows of each message's sender: the rule for it, and the mailbox's table."""

from collections.abc import Sequence

from milterd.core.models.types import Model
from milterd.core.senders.domains import own_domains
from milterd.core.senders.findings import Case, Finding, NearCopies, finding_for
from milterd.core.senders.known import NOBODY, Known
from milterd.core.senders.rules import names_of, patterns_for, scopes_for
from milterd.core.senders.upstream import is_flagged_upstream
from milterd.core.settings import Settings
from milterd.scoring.reading import Reading
from milterd.store.database import Transaction
from milterd.store.rules import action_for, has_any_rule


def findings_for(
    mailbox: str | None,
    model: Model | None,
    transaction: Transaction,
    settings: Settings,
    readings: Sequence[Reading],
    near_copies: Sequence[NearCopies],
) -> list[Finding]:
    """`model` is the mailbox's, of whatever method. For no mailbox, only what holds for the whole site."""
    known = Known(model.senders) if model and model.senders else NOBODY
    trust, scopes, findings = settings.trust, scopes_for(mailbox), []
    domains = own_domains(trust.domains, mailbox)
    for index, (delivery, message, sender, _) in enumerate(readings):
        has_rule = has_any_rule(transaction, scopes, names_of(sender))
        rule = action_for(transaction, scopes, patterns_for(sender)) if has_rule else None
        upstream = trust.upstream and is_flagged_upstream(sender, not delivery.connection.address)
        findings.append(
            finding_for(Case(sender, message.links, upstream, rule, near_copies[index]), known, domains)
        )
    return findings
