"""Keeps the allow and block rules. They belong to no model, so `rollback` and the night leave them alone.

    "r" scope NUL sender -> action, when it was set, whether on this host
    "u" scope NUL sender -> nothing: the hub may lack this change

With a hub, the later of two changes to a rule wins. So a removed rule leaves a record without an
action, and a forgotten user one without a sender, which voids all of their earlier rules.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgpack

from milterd.core.senders.rules import Action, Rule
from milterd.store.database import Store, Table, Transaction
from milterd.store.versions import HUB_PROGRESS

RULE, UNSENT = b"r", b"u"
TAKEN = b"rules_taken"  # in Table.META: the number of the last of the hub's rows that this store has


class RuleChange(NamedTuple):
    key: bytes  # scope NUL sender
    action: Action | None
    at: float


def has_any_rule(transaction: Transaction, scopes: Sequence[str], senders: Sequence[str]) -> bool:
    """Far quicker than `action_for`, and false for nearly all mail. A removed rule may still count."""
    keys = [f"r{scope}\0{sender}".encode("utf-8", "replace") for scope in scopes for sender in senders]
    return transaction.has_any(Table.RULES, keys)


def action_for(
    transaction: Transaction, scopes: Sequence[str], patterns: Sequence[tuple[str, bool]]
) -> Action | None:
    """The first rule in this order. Each pattern comes with whether an allow may name it."""
    for scope in scopes:
        for pattern, may_allow in patterns:
            if (record := transaction.get(Table.RULES, RULE + _key(scope, pattern))) is not None:
                action: Action | None = msgpack.unpackb(record)[0]
                if action and (may_allow or action != "allow"):
                    return action
    return None


def list_rules(transaction: Transaction, scope: str | None = None) -> Iterator[Rule]:
    """In the order of scopes, and then of senders."""
    for key, record in transaction.items(Table.RULES, RULE + (b"" if scope is None else _key(scope, ""))):
        if action := msgpack.unpackb(record)[0]:
            its_scope, _, sender = key.removeprefix(RULE).decode().partition("\0")
            yield Rule(its_scope, sender, action)


def set_rules(store: Store, rules: Sequence[Rule]) -> None:
    """Each replaces the rule for its sender in its scope."""

    def set_all(transaction: Transaction) -> None:
        for scope, sender, action in rules:
            _change(transaction, _key(scope, sender), action)

    store.write(set_all)


def remove_rule(store: Store, scope: str, sender: str) -> bool:
    """False if there was none."""

    def remove(transaction: Transaction) -> bool:
        if found := action_for(transaction, (scope,), ((sender, True),)):
            _change(transaction, _key(scope, sender), None)
        return bool(found)

    return store.write(remove)


def erase_rules(transaction: Transaction, owner: bytes) -> None:
    """All of a mailbox's own, here and on every other host."""
    if len(owner) < 500:  # or it can have none
        _change(transaction, owner + b"\0", None)


def has_unsent(transaction: Transaction) -> bool:
    return next(transaction.items(Table.RULES, UNSENT), None) is not None


def unsent_changes(transaction: Transaction) -> Iterator[RuleChange]:
    for mark, _ in transaction.items(Table.RULES, UNSENT):
        if change := _stored(transaction, mark.removeprefix(UNSENT)):
            yield change


def note_sent(transaction: Transaction, changes: Iterable[RuleChange]) -> None:
    for change in changes:
        if _stored(transaction, change.key) == change:
            transaction.delete(Table.RULES, UNSENT + change.key)


def last_taken(transaction: Transaction) -> int:
    return int.from_bytes(transaction.get(Table.META, TAKEN) or b"")


def take_changes(transaction: Transaction, changes: Iterable[RuleChange], reached: int) -> None:
    """The hub's changes, except those that this host knows to be outdated."""
    for change in changes:
        if change.at > _last_change(transaction, change.key):
            _put(transaction, change, is_local=False)
    transaction.put(Table.META, TAKEN, reached.to_bytes(8))


def start_over(transaction: Transaction) -> None:
    """For a hub that is new to this store: take all of its rules, and offer all that were set here."""
    transaction.delete(Table.META, TAKEN)
    for key in [key for key, record in transaction.items(Table.RULES, RULE) if msgpack.unpackb(record)[2]]:
        transaction.put(Table.RULES, UNSENT + key.removeprefix(RULE), b"")


def _change(transaction: Transaction, key: bytes, action: Action | None) -> None:
    at = max(time.time(), _last_change(transaction, key) + 0.001)  # whatever another host's clock said
    _put(transaction, RuleChange(key, action, at), is_local=True)
    if transaction.has(Table.META, HUB_PROGRESS.encode()):
        transaction.put(Table.RULES, UNSENT + key, b"")
    elif not action:
        transaction.delete(Table.RULES, RULE + key)


def _put(transaction: Transaction, change: RuleChange, is_local: bool) -> None:
    voided = [change.key]
    if change.key.endswith(b"\0"):
        records = transaction.items(Table.RULES, RULE + change.key)
        voided = [
            key.removeprefix(RULE) for key, record in records if msgpack.unpackb(record)[1] <= change.at
        ]
    for key in voided:
        transaction.delete(Table.RULES, RULE + key)
        transaction.delete(Table.RULES, UNSENT + key)
    transaction.put(Table.RULES, RULE + change.key, msgpack.packb((change.action, change.at, is_local)))


def _last_change(transaction: Transaction, key: bytes) -> float:
    """To this rule, or to all of its scope."""
    changes = (_stored(transaction, each) for each in (key, key[: key.rindex(b"\0") + 1]))
    return max((change.at for change in changes if change), default=0.0)


def _stored(transaction: Transaction, key: bytes) -> RuleChange | None:
    record = transaction.get(Table.RULES, RULE + key)
    return None if record is None else RuleChange(key, *msgpack.unpackb(record)[:2])


def _key(scope: str, sender: str) -> bytes:
    """A message's sender may be longer than any rule's, and than LMDB allows."""
    return f"{scope}\0{sender}".encode(errors="replace")[:510]
