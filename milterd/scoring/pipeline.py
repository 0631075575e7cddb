"""A Delivery in, an Outcome out: `judge(store, settings, read_deliveries(deliveries, settings))`.

The two steps are apart so that a listener can read large mail on another thread.
"""

from collections.abc import Sequence
from typing import NamedTuple

from milterd.core.addresses import mailbox_of, only_forwards, policy_name_of
from milterd.core.arrays import Terms
from milterd.core.models import method_named
from milterd.core.models.types import TermWeight
from milterd.core.outcome import Outcome
from milterd.core.policy import decide, for_all, held, policy_of
from milterd.core.scorer import Scorer
from milterd.core.settings import Settings
from milterd.scoring.models import scorer_for, scorer_with, stored_model
from milterd.scoring.reading import Reading
from milterd.scoring.senders import findings_for
from milterd.store.database import Store, Transaction


class Recipient(NamedTuple):
    """All addresses that are the same in this get the same outcome. None stands for the site."""

    mailbox: str | None = None
    policy_name: str | None = None


def judge(store: Store, settings: Settings, readings: Sequence[Reading]) -> list[Outcome]:
    """The deliveries must all be for the same recipients. Many at once take less time each."""
    addresses = readings[0].delivery.envelope.recipients
    if len(addresses) <= 1:
        recipient = _recipient(addresses[0], settings) if addresses else Recipient()
        with store.read() as transaction:
            return _judge_for(recipient, transaction, settings, readings)
    recipients = {address: _recipient(address, settings) for address in addresses}
    with store.read() as transaction:
        own = {
            recipient: _judge_for(recipient, transaction, settings, readings)
            for recipient in dict.fromkeys(recipients.values())
        }
        if len(own) == 1:
            [shared] = own.values()
        else:
            site_findings = findings_for(None, None, transaction, settings, readings, [()] * len(readings))
            shared = list(map(for_all, zip(*own.values(), strict=True), site_findings))
    return [
        Outcome(verdict, reasons, version, {address: own[to][index] for address, to in recipients.items()})
        for index, (verdict, reasons, version, _) in enumerate(shared)
    ]


def explain(store: Store, settings: Settings, reading: Reading, address: str | None) -> list[TermWeight]:
    """The message's terms that have a weight for this recipient, strongest first."""
    with store.read() as transaction:
        return scorer_for(transaction, address and mailbox_of(address, settings)).explain(reading.message)


def _recipient(address: str, settings: Settings) -> Recipient:
    mailbox = mailbox_of(address, settings)
    return Recipient(mailbox, policy_name_of(address, settings) if settings.policy_for else mailbox)


def _judge_for(
    recipient: Recipient, transaction: Transaction, settings: Settings, readings: Sequence[Reading]
) -> list[Outcome]:
    mailbox, policy = recipient.mailbox, policy_of(recipient.policy_name, settings)
    if not policy.enabled:
        return [Outcome(None, ("opted_out",))] * len(readings)
    scorer = scorer_with(transaction, stored := stored_model(transaction, mailbox))
    terms = _terms(readings, scorer, settings)
    opinions = scorer.opinions(terms)
    near_copies = [each.corrections for each in opinions]
    findings = findings_for(mailbox, stored, transaction, settings, readings, near_copies)
    name, version, is_trained, outcomes = scorer.name, scorer.version, scorer.may_reject, []
    may_hold = settings.forwarded_spam != "deliver"
    for index, finding in enumerate(findings):
        opinion = opinions[index]
        if finding.not_towards:
            [impersonal] = Scorer(scorer.site).opinions([terms[index]])
            choose = max if finding.not_towards == "ham" else min
            opinion = choose(opinion, impersonal, key=lambda each: each.log_odds)
        may_reject = readings[index].delivery.envelope.may_reject
        verdict = decide(opinion, finding, policy, name, may_reject, is_trained)
        if verdict.is_spam and may_hold and mailbox and only_forwards(mailbox, settings):
            verdict = held(verdict, may_reject and settings.forwarded_spam == "reject")
        outcomes.append(Outcome(verdict, finding.reasons, version))
    return outcomes


def _terms(readings: Sequence[Reading], scorer: Scorer, settings: Settings) -> list[Terms]:
    """Until the site has a model of the configured method, another may serve that needs other terms."""
    name = scorer.site.method
    if name == settings.method or method_named(name).SCHEME == method_named(settings.method).SCHEME:
        return [reading.terms for reading in readings]
    return method_named(name).terms_of_each([reading.message for reading in readings])
