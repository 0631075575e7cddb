"""From an opinion and a recipient's thresholds to a verdict."""

import math
from collections.abc import Sequence

from milterd.core.settings import DEFAULT_FLAG_AT, Policy, Settings
from milterd.core.types import ModelName, Opinion, Verdict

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


def median_verdict(verdicts: Sequence[Verdict], may_reject: bool) -> Verdict:
    """One verdict for several recipients: the middle one, and of two the milder."""
    ranked = sorted(verdicts, key=lambda verdict: verdict.score - verdict.required)
    return ranked[(len(ranked) - 1) // 2]._replace(reject=may_reject and all(v.reject for v in verdicts))
