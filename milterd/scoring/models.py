"""Finds the models that serve a mailbox."""

from milterd.core.models.types import Model
from milterd.core.scorer import Scorer
from milterd.store.database import SITE, Transaction, key_of
from milterd.store.starter import starter_model


def site_model(transaction: Transaction) -> Model:
    return transaction.model(SITE) or starter_model()


def stored_model(transaction: Transaction, mailbox: str | None) -> Model | None:
    return None if mailbox is None else transaction.model(key_of(mailbox))


def scorer_with(transaction: Transaction, stored: Model | None) -> Scorer:
    """A model of another method than the site's does not score. The next night replaces it."""
    site = site_model(transaction)
    return Scorer(site, stored if stored and stored.method == site.method else None)


def scorer_for(transaction: Transaction, mailbox: str | None) -> Scorer:
    """For None, the site's. Its arrays die with the transaction."""
    return scorer_with(transaction, stored_model(transaction, mailbox))
