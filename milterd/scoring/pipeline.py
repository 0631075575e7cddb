"""A Delivery in, an Outcome out: `judge(store, settings, read_deliveries(deliveries, settings))`.

The two steps are apart so that a listener can read large mail on another thread.
"""

from collections.abc import Sequence

from milterd.core.addresses import mailbox_of
from milterd.core.arrays import Terms
from milterd.core.models import method_named
from milterd.core.models.types import TermWeight
from milterd.core.outcome import Outcome
from milterd.core.policy import decide, for_all, policy_of
from milterd.core.scorer import Scorer
from milterd.core.settings import Settings
from milterd.scoring.models import scorer_for
from milterd.scoring.reading import Reading
from milterd.store.database import Store, Transaction


def judge(store: Store, settings: Settings, readings: Sequence[Reading]) -> list[Outcome]:
    """The deliveries must all be for the same recipients. Many at once take less time each."""
    recipients = readings[0].delivery.envelope.recipients
    mailboxes = {address: mailbox_of(address, settings) for address in recipients}
    with store.read() as transaction:
        by_mailbox = {
            mailbox: _judge_for(mailbox, transaction, settings, readings)
            for mailbox in dict.fromkeys(mailboxes.values() or [None])
        }
    return [
        for_all([outcomes[index] for outcomes in by_mailbox.values()])._replace(
            each={address: by_mailbox[mailbox][index] for address, mailbox in mailboxes.items()}
        )
        for index in range(len(readings))
    ]


def explain(store: Store, settings: Settings, reading: Reading, address: str | None) -> list[TermWeight]:
    """The message's terms that have a weight for this recipient, strongest first."""
    with store.read() as transaction:
        return scorer_for(transaction, address and mailbox_of(address, settings)).explain(reading.message)


def _judge_for(
    mailbox: str | None, transaction: Transaction, settings: Settings, readings: Sequence[Reading]
) -> list[Outcome]:
    policy = policy_of(mailbox, settings)
    if not policy.enabled:
        return [Outcome(None, ("opted_out",))] * len(readings)
    scorer = scorer_for(transaction, mailbox)
    outcomes = []
    for reading, opinion in zip(readings, scorer.opinions(_terms(readings, scorer, settings)), strict=True):
        may_reject = scorer.may_reject and reading.delivery.envelope.may_reject
        verdict = decide(opinion, policy, scorer.name, may_reject)
        outcomes.append(
            Outcome(verdict, () if opinion.correction is None else ("correction",), scorer.version)
        )
    return outcomes


def _terms(readings: Sequence[Reading], scorer: Scorer, settings: Settings) -> list[Terms]:
    """Until the site has a model of the configured method, another may serve that needs other terms."""
    method = method_named(scorer.site.method)
    if method_named(settings.method).SCHEME == method.SCHEME:
        return [reading.terms for reading in readings]
    return method.terms_of_each([reading.message for reading in readings])
