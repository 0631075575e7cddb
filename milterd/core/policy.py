"""From an opinion of the words, a finding about the sender and a recipient's thresholds to a verdict."""

import math
from collections.abc import Sequence

from milterd.core.models.types import Opinion
from milterd.core.outcome import ModelName, Outcome, Verdict
from milterd.core.senders.findings import Finding
from milterd.core.settings import DEFAULT_FLAG_AT, Policy, Settings

REQUIRED = 5.0  # SpamAssassin's threshold, which Sieve rules and mail clients assume
CLEAR = 3.0  # points from the threshold
BORROWED_NAME = 2.0  # points. A message at even odds stays below the default threshold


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


def decide(
    opinion: Opinion, finding: Finding, policy: Policy, model: ModelName, may_reject: bool, is_trained: bool
) -> Verdict:
    """A ruling moves the score no further than to a clear verdict. Only words and rules lead to a reject."""
    cut, log_odds = log_odds_of(policy.flag_at), opinion.log_odds
    parts = [("base", REQUIRED - DEFAULT_CUT), *(opinion.parts or [("words", log_odds)])]
    if "borrowed-name" in finding.reasons:
        parts.append(("borrowed-name", BORROWED_NAME))
        log_odds += BORROWED_NAME
    if finding.ruling:
        ruled = min(log_odds, cut - CLEAR) if finding.ruling == "ham" else max(log_odds, cut + CLEAR)
        parts.append((finding.reasons[0], ruled - log_odds))
        log_odds = ruled
    reject = finding.ruling == "reject"
    if policy.reject_at is not None and is_trained and finding.ruling != "ham":
        reject |= _probability_of(opinion.log_odds) >= policy.reject_at
    score, required = score_of(log_odds), score_of(cut)
    is_spam = score >= required
    return Verdict(
        *(score, required, _probability_of(log_odds), is_spam, may_reject and reject, model),
        *(opinion.spam_pool, opinion.ham_pool, parts, (is_spam and policy.subject_tag) or ""),
    )


def held(verdict: Verdict, reject: bool) -> Verdict:
    """For spam that would only be forwarded."""
    return verdict._replace(hold=True, reject=verdict.reject or reject)


def for_all(outcomes: Sequence[Outcome], site_finding: Finding) -> Outcome:
    """One outcome for several mailboxes: the middle verdict, or the milder of two middle ones.

    It rejects, holds or tags only if all of them would. So as to tell none of them about another, its
    reasons are those that the message has for the whole site, if they agree with the verdict.
    """
    verdicts = [outcome.verdict for outcome in outcomes if outcome.verdict]
    if not verdicts:
        return outcomes[0]
    middle = sorted(verdicts, key=lambda verdict: verdict.score - verdict.required)[(len(verdicts) - 1) // 2]
    is_tagged = sum(verdict.subject_tag == middle.subject_tag for verdict in verdicts) == len(outcomes)
    shared = middle._replace(
        reject=sum(verdict.reject for verdict in verdicts) == len(outcomes),
        hold=sum(verdict.hold for verdict in verdicts) == len(outcomes),
        subject_tag=middle.subject_tag if is_tagged else "",
        parts=(),
    )
    agrees = not site_finding.ruling or (site_finding.ruling != "ham") == middle.is_spam
    return Outcome(shared, site_finding.reasons if agrees else ())


def _probability_of(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)
