"""Finds what the store knows of each message's sender: the rule for it, and the mailbox's table."""

from collections.abc import Sequence

from milterd.core.senders.domains import own_domains
from milterd.core.senders.findings import Case, Finding, NearCopies, finding_for
from milterd.core.senders.known import NOBODY, Known
from milterd.core.senders.rules import patterns_for, scopes_for
from milterd.core.senders.upstream import is_flagged_upstream
from milterd.core.settings import Settings
from milterd.scoring.reading import Reading
from milterd.store.database import Table, Transaction, key_of
from milterd.store.rules import action_for


def findings_for(
    mailbox: str | None,
    transaction: Transaction,
    settings: Settings,
    readings: Sequence[Reading],
    near_copies: Sequence[NearCopies],
) -> list[Finding]:
    """For None, only what holds for the whole site."""
    model = None if mailbox is None else transaction.model(key_of(mailbox))
    known = Known(model.senders) if model and model.senders else NOBODY
    domains = own_domains(settings.trust.domains, mailbox)
    scopes = scopes_for(mailbox) if transaction.count(Table.RULES) else ()
    findings = []
    for (delivery, message, sender, _), copies in zip(readings, near_copies, strict=True):
        rule = action_for(transaction, scopes, patterns_for(sender)) if scopes else None
        upstream = settings.trust.upstream and is_flagged_upstream(sender, not delivery.connection.address)
        findings.append(finding_for(Case(sender, message.links, upstream, rule, copies), known, domains))
    return findings
