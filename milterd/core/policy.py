"""From an opinion and a recipient's thresholds to a verdict."""

import math
from collections.abc import Sequence

from milterd.core.models.types import Opinion
from milterd.core.outcome import ModelName, Outcome, Verdict
from milterd.core.settings import DEFAULT_FLAG_AT, Policy, Settings

REQUIRED = 5.0  # SpamAssassin's threshold, which Sieve rules and mail clients assume


def log_odds_of(probability: float) -> float:
    return math.log(probability / (1 - probability))


DEFAULT_CUT = log_odds_of(DEFAULT_FLAG_AT)


def score_of(log_odds: float) -> float:
    """One point is one unit of log odds, and the default threshold lies at 5."""
    return REQUIRED + (log_odds - DEFAULT_CUT)


def policy_of(mailbox: str | None, settings: Settings) -> Policy:
    """The site's policy, changed by the domain's, changed by the user's."""
    if mailbox is None or not settings.policy_for:
        return settings.policy
    domain = mailbox.rpartition("@")[2]
    changes = {**settings.policy_for.get(domain, {}), **settings.policy_for.get(mailbox, {})}
    return settings.policy._replace(**changes)  # type: ignore[arg-type]


def decide(opinion: Opinion, policy: Policy, model: ModelName, may_reject: bool) -> Verdict:
    score, required = score_of(opinion.log_odds), score_of(log_odds_of(policy.flag_at))
    probability = 0.5 + 0.5 * math.tanh(opinion.log_odds / 2)
    reject = may_reject and policy.reject_at is not None and probability >= policy.reject_at
    return Verdict(
        score, required, probability, score >= required, reject, model, opinion.spam_pool, opinion.ham_pool
    )


def for_all(outcomes: Sequence[Outcome]) -> Outcome:
    """One outcome for several mailboxes: the middle verdict, or the milder of two middle ones.

    It rejects only if all of them would, and gives no reason that could tell one of another.
    """
    verdicts = [outcome.verdict for outcome in outcomes if outcome.verdict]
    if len(outcomes) == 1 or not verdicts:
        return outcomes[0]
    ranked = sorted(verdicts, key=lambda verdict: verdict.score - verdict.required)
    reject = sum(verdict.reject for verdict in verdicts) == len(outcomes)
    return Outcome(ranked[(len(ranked) - 1) // 2]._replace(reject=reject, parts=()))
