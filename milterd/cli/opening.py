"""Opens the store for a command that reads models."""

from contextlib import ExitStack

from milterd.cli.terminal import warn
from milterd.core.addresses import mailbox_of
from milterd.core.settings import Settings
from milterd.store.database import SITE, Store, Table, key_of
from milterd.store.faults import open_store


def open_upgraded(settings: Settings, *addresses: str | None, and_others: bool = False) -> Store:
    """After an upgrade, it first refits the site's model and those of these recipients.

    With `and_others`, it spends a few seconds on the rest.
    """
    owners = [key_of(mailbox_of(address, settings)) for address in addresses if address is not None]
    with ExitStack() as opened:
        store = opened.enter_context(open_store(settings.store))
        with store.read() as transaction:
            is_due = any(transaction.has(Table.OUTDATED, owner) for owner in (SITE, *owners))
            is_due |= and_others and transaction.count(Table.OUTDATED) > 0
        if is_due:
            _refit(store, settings, owners, and_others)
        opened.pop_all()
    return store


def _refit(store: Store, settings: Settings, owners: list[bytes], and_others: bool) -> None:
    """Its imports would slow the start of every `check`."""
    from milterd.cli.hosts import UPGRADE_SECONDS, peers_of
    from milterd.learning.learner import Learner
    from milterd.upgrading.refitting import Refitter

    with peers_of(learner := Learner(store, settings)) as peers:
        refitter = Refitter(learner, peers, warn)
        if refitter.refit(owners) and and_others:
            refitter.refit_all(UPGRADE_SECONDS)
    if peers.problem:
        warn(f"{peers.problem}; a model of the earlier release is not used until it has been refitted")
