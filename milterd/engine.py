"""Scores mail: the one path that every command and listener shares."""

from collections.abc import Sequence
from typing import NamedTuple

from milterd.core.addresses import mailbox_of
from milterd.core.models import method_named
from milterd.core.policy import decide, median_verdict, policy_of
from milterd.core.settings import Settings
from milterd.core.text.mime import Headers
from milterd.core.text.reading import read_message
from milterd.core.types import Message, Model, ModelName, Reason, Terms, Verdict
from milterd.store.database import SITE, Store, Transaction, key_of
from milterd.store.starter import starter_model

MAX_SCORED_RECIPIENTS = 64  # above Postfix's 50 a delivery; keeps one message's cost bounded


class Reading(NamedTuple):
    """A parsed message. Its terms are made once, however many recipients it is scored for."""

    message: Message
    terms: dict[str, Terms]  # by term scheme


def read_mail(raw: bytes, settings: Settings, headers: Headers | None = None) -> Reading:
    """The costly half of scoring. It touches no store, so any thread may call it."""
    message, method = read_message(raw, headers), method_named(settings.method)
    return Reading(message, {method.SCHEME: method.terms(message)})


class Engine:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.settings = store, settings

    def score(self, messages: Sequence[Message], address: str | None) -> list[Verdict]:
        """The verdicts for one recipient, or the site's for None, even if they have opted out."""
        with self.store.read() as transaction:
            site, mailbox = site_model(transaction), self._mailbox(address)
            method, personal = method_named(site.method), personal_model(transaction, site, mailbox)
            opinions = method.opinions(site, personal, method.terms_of_each(messages))
        policy, (name, may_reject) = policy_of(mailbox, self.settings), _standing(site, personal)
        return [decide(opinion, policy, name, may_reject) for opinion in opinions]

    def judge(self, reading: Reading, addresses: Sequence[str]) -> Verdict | None:
        """The one verdict for a message to these recipients. None if all of them have opted out."""
        mailboxes = dict.fromkeys(map(self._mailbox, addresses)) or {None: None}
        wanted = [mailbox for mailbox in mailboxes if policy_of(mailbox, self.settings).enabled]
        if not wanted:
            return None
        with self.store.read() as transaction:
            site = site_model(transaction)
            verdicts = [self._verdict(transaction, site, reading, m) for m in wanted[:MAX_SCORED_RECIPIENTS]]
        if len(mailboxes) == 1:
            return verdicts[0]
        return median_verdict(verdicts, may_reject=len(verdicts) == len(mailboxes))

    def explain(self, message: Message, address: str | None) -> list[Reason]:
        """The message's terms that have a weight, strongest first."""
        with self.store.read() as transaction:
            site = site_model(transaction)
            personal = personal_model(transaction, site, self._mailbox(address))
            reasons = method_named(site.method).explain(site, personal, message)
        return sorted(reasons, key=lambda reason: -abs(reason.weight))

    def _mailbox(self, address: str | None) -> str | None:
        return None if address is None else mailbox_of(address, self.settings)

    def _verdict(
        self, transaction: Transaction, site: Model, reading: Reading, mailbox: str | None
    ) -> Verdict:
        method = method_named(site.method)
        if method.SCHEME not in reading.terms:
            reading.terms[method.SCHEME] = method.terms(reading.message)
        personal = personal_model(transaction, site, mailbox)
        opinion = method.opinion(site, personal, reading.terms[method.SCHEME])
        return decide(opinion, policy_of(mailbox, self.settings), *_standing(site, personal))


def _standing(site: Model, personal: Model | None) -> tuple[ModelName, bool]:
    """The name of what scores, and whether enough labels stand behind it to reject mail."""
    name: ModelName = "personal" if personal else "starter" if site.rests_on_starter else "site"
    return name, not (site.rests_on_starter and (personal or site).rests_on_starter)


def site_model(transaction: Transaction) -> Model:
    return transaction.model(SITE) or starter_model()


def personal_model(transaction: Transaction, site: Model, mailbox: str | None) -> Model | None:
    """None also for a model of another method than the site's, which the next night replaces."""
    model = None if mailbox is None else transaction.model(key_of(mailbox))
    return model if model and model.method == site.method else None
