"""What the helpdesk can change. Each change is recorded with who made it, and answered with a sentence."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from milterd.admin.messages import refile
from milterd.admin.wording import tame
from milterd.core.errors import MilterdError
from milterd.core.evidence import Evidence
from milterd.core.policy import policy_of
from milterd.core.senders.rule_text import is_one_address, sender_pattern, typed_pattern
from milterd.core.senders.rules import Action, Rule
from milterd.core.settings import Settings
from milterd.history.acts import note_acts
from milterd.history.changes import Change, note_change
from milterd.history.entry import Entry
from milterd.learning.examples import examples_of
from milterd.learning.learner import Learner
from milterd.learning.peers import Peers
from milterd.store.database import Store
from milterd.store.rules import remove_rule, set_rules

RULE_WORDS = {"allow": "Allowed", "block": "Blocked", "reject": "Blocked"}


class Desk(NamedTuple):
    """A command wires it to the store and the hub. Its methods must not run at the same time."""

    settings: Settings
    reading: Callable[[str | None], AbstractContextManager[Store]]  # for this mailbox's models
    learning: Callable[[], AbstractContextManager[tuple[Learner, Peers]]]
    log: Callable[[Change], None] = lambda _: None

    def correct(self, who: str, entry: Entry, is_spam: bool) -> str:
        """Moves the message into or out of Junk, and teaches the user's model."""
        filed, has_moved = refile(self.settings, entry, into_junk=is_spam)
        message = f"message {tame(entry.queue_id or entry.message_id)}"
        if has_moved:
            done = f"Moved {message} from {tame(filed.folder)} to {'Junk' if is_spam else 'the inbox'}"
        else:
            done = f"Found {message} in {tame(filed.folder)} already"
        if not policy_of(entry.mailbox, self.settings).enabled:
            return self._done(
                who, entry.mailbox, f"{done}. The filter is off for this user, and learned nothing."
            )
        try:
            self._teach(entry.mailbox, filed.raw, is_spam)
        except MilterdError as error:
            raise MilterdError(
                self._done(who, entry.mailbox, f"{done}, but learned nothing: {error}")
            ) from error
        act = (entry.message_id, Evidence.JUNKED if is_spam else Evidence.RESCUED, time.time())
        note_acts(self.settings, entry.mailbox, [act], by=who)
        return self._done(who, entry.mailbox, f"{done}, and learned it as {'spam' if is_spam else 'wanted'}.")

    def set_rule(self, who: str, scope: str, sender: str, action: Action) -> str:
        rule = Rule(scope, typed_pattern(sender), action)
        with self.learning() as (learner, _):
            set_rules(learner.store, [rule])
        return self._done(who, scope, f"{RULE_WORDS[action]} {rule.sender} for {scope_name(scope)}.")

    def set_rule_on_author(self, who: str, entry: Entry, action: Action) -> str:
        if not is_one_address(entry.author):
            raise MilterdError(f"'{tame(entry.author)}' is no address that a rule can name")
        return self.set_rule(who, entry.mailbox, entry.author, action)

    def remove_rule(self, who: str, scope: str, sender: str) -> str:
        pattern = sender_pattern(sender)
        with self.learning() as (learner, _):
            if not remove_rule(learner.store, scope, pattern):
                raise MilterdError(f"{scope_name(scope)} has no rule on {pattern}")
        return self._done(who, scope, f"Removed the rule on {pattern} for {scope_name(scope)}.")

    def roll_back(self, who: str, mailbox: str | None) -> str:
        with self.learning() as (learner, peers):
            peers.fetch([learner.owner_of(mailbox)])
            learner.roll_back(mailbox)
        return self._done(
            who, mailbox or "", f"Went back to the previous model for {scope_name(mailbox or '')}."
        )

    def _teach(self, mailbox: str, raw: bytes, is_spam: bool) -> None:
        [example] = examples_of([raw], self.settings)
        with self.learning() as (learner, peers):
            peers.fetch([owner := learner.owner_of(mailbox)])
            learner.note_move(mailbox, example, into_junk=is_spam)
            learner.refit_if_due([owner])

    def _done(self, who: str, scope: str, what: str) -> str:
        self.log(change := Change(time.time(), who, scope, what))
        note_change(self.settings, change)
        return what


def scope_name(scope: str) -> str:
    return f"everyone at {scope[1:]}" if scope.startswith("@") else scope or "the whole site"
