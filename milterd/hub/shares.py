"""Copies the labels that other hosts' users offer the site, and the terms of those that count."""

from functools import partial

from milterd.hub.connection import Hub, Row
from milterd.hub.merging import fetch_terms
from milterd.hub.progress import checked_progress, note_progress, read_progress
from milterd.learning.learner import Learner
from milterd.store.database import Table, Transaction
from milterd.store.state import read_ledger, terms_key, unpack
from milterd.store.versions import read_versions

PAGE = 5000
ROWS = f"""
    SELECT seq, owner, changed, shares FROM milterd_models JOIN milterd_states USING (owner)
    WHERE seq > %s ORDER BY seq LIMIT {PAGE}
"""


def fetch_shares(hub: Hub, learner: Learner) -> None:
    store = learner.store
    while rows := hub.run(ROWS, start := checked_progress(hub, store).shares):
        store.write(partial(_take, rows, start))
    chosen = learner.shared_labels()
    with store.read() as transaction:
        owners = {terms_key(mailbox, label.content): mailbox for mailbox, label, _ in chosen}
        missing = [key for key in owners if not transaction.has(Table.TERMS, key)]

    def keep(transaction: Transaction) -> None:
        for key, terms in found.items():
            if transaction.has(Table.SHARES, owners[key]):  # or the user has just been forgotten
                transaction.put(Table.TERMS, key, terms)

    if found := fetch_terms(hub, missing):
        store.write(keep)


def _take(rows: list[Row], start: int, transaction: Transaction) -> None:
    if read_progress(transaction).shares != start:
        return
    for _, owner, changed, shares in rows:
        old = transaction.get(Table.SHARES, owner)
        outdated = transaction.has(Table.UNSENT, owner) or changed < read_versions(transaction, owner).erased
        if old == shares or outdated:
            continue
        for content in _contents(old) - _contents(shares) - read_ledger(transaction, owner).needed_terms():
            transaction.delete(Table.TERMS, terms_key(owner, content))
        if shares is None:
            transaction.delete(Table.SHARES, owner)
        else:
            transaction.put(Table.SHARES, owner, shares)
    note_progress(transaction, shares=rows[-1][0])


def _contents(shares: bytes | memoryview | None) -> set[int]:
    return {content for content, *_ in unpack(shares)} if shares else set()
