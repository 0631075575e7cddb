"""Finds the models that serve a mailbox."""

from milterd.core.models.types import Model
from milterd.core.scorer import Scorer
from milterd.store.database import SITE, Transaction, key_of
from milterd.store.starter import starter_model


def site_model(transaction: Transaction) -> Model:
    return transaction.model(SITE) or starter_model()


def personal_model(transaction: Transaction, site: Model, mailbox: str | None) -> Model | None:
    """None also for a model of another method than the site's, which the next night replaces."""
    model = None if mailbox is None else transaction.model(key_of(mailbox))
    return model if model and model.method == site.method else None


def scorer_for(transaction: Transaction, mailbox: str | None) -> Scorer:
    """For None, the site's. Its arrays die with the transaction."""
    site = site_model(transaction)
    return Scorer(site, personal_model(transaction, site, mailbox))
