"""What each address of the console does. `app.py` has checked the login and the form's token before.

A login that is limited to a domain gets "not found" for all else, whether it exists or not.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from itertools import islice
from urllib.parse import urlencode

from flask import abort, flash, g, get_flashed_messages, redirect, request
from flask.typing import ResponseReturnValue

from milterd.admin.desk import Desk
from milterd.admin.doubts import doubts_in_mailbox
from milterd.admin.explanation import deciding_words
from milterd.admin.lookup import id_named, mailbox_named, sender_named, time_of
from milterd.admin.messages import message_of
from milterd.admin.wording import tame
from milterd.console.access import form_token
from milterd.console.pages import Pages, Viewer
from milterd.core.errors import MilterdError
from milterd.core.senders.rule_text import scope_of
from milterd.core.senders.rules import Action, scopes_for
from milterd.history.database import opened
from milterd.history.entry import LAST_ID, VERDICTS, Case, domain_of
from milterd.history.search import Query, id_at, search
from milterd.mailboxes.lookup import latest_messages
from milterd.store.rules import list_rules

PAGE_ROWS = 50
MAX_RULES = 200
READ_MESSAGES = 500  # the latest of a mailbox
SEARCH_FIELDS = ("user", "sender", "id", "verdict", "since")


class Views:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._settings = desk, desk.settings
        self._store_lock = threading.Lock()  # LMDB allows a process one handle

    def pages(self) -> Pages:
        notices = get_flashed_messages(with_categories=True)
        return Pages(self._settings, Viewer(g.get("login"), form_token(), notices))  # type: ignore[arg-type]

    def overview(self) -> str:
        with self._store_lock, self._desk.reading(None) as store:
            return self.pages().overview(store)

    def search(self) -> str:
        form = {name: request.args.get(name, "").strip() for name in SEARCH_FIELDS}
        try:
            with opened(self._settings) as database:
                cases = list(islice(search(database, self._query(form)), PAGE_ROWS + 1))
        except MilterdError as error:
            flash(tame(str(error)), "failed")
            cases = []
        older = f"/search?{urlencode({**form, 'last': cases.pop().entry.id})}" if cases[PAGE_ROWS:] else None
        return self.pages().search(form, cases, older)

    def verdict(self, number: int) -> str:
        case = self._case(number)
        try:
            filed = message_of(self._settings, case.entry)
            with self._store_lock, self._desk.reading(case.entry.mailbox) as store:
                words = deciding_words(store, self._settings, case.entry, filed.raw)
        except MilterdError as error:
            return self.pages().verdict(case, None, f"They cannot be shown: {tame(str(error))}")
        return self.pages().verdict(case, filed.folder, words)

    def mailbox(self) -> str:
        mailbox, doubts = self._mailbox(request.args.get("user", "")), None
        with self._store_lock, self._desk.reading(mailbox) as store:
            with suppress(MilterdError, OSError):  # then the page says that it rests on the history
                mail = latest_messages(self._settings, mailbox, READ_MESSAGES)
                doubts = doubts_in_mailbox(store, self._settings, mailbox, mail)
            return self.pages().mailbox(store, mailbox, doubts)

    def rules(self) -> str:
        wanted = request.args.get("find", "").strip().lower()
        with self._store_lock, self._desk.reading(None) as store, store.read() as transaction:
            found = (rule for rule in list_rules(transaction) if wanted in f"{rule.scope} {rule.sender}")
            rules = list(islice((rule for rule in found if self._sees(rule.scope)), MAX_RULES + 1))
        return self.pages().rules(rules[:MAX_RULES], wanted, len(rules) > MAX_RULES)

    def act_on_verdict(self, number: int) -> ResponseReturnValue:
        entry, act, desk = self._case(number).entry, request.form["act"], self._desk
        if act in ("release", "spam"):
            self._change(lambda who: desk.correct(who, entry, is_spam=act == "spam"))
        else:
            entry = entry._replace(mailbox=self._mailbox(entry.mailbox))
            self._change(lambda who: desk.set_rule_on_author(who, entry, _action(act)))
        return redirect(f"/verdict/{number}", 303)

    def act_on_rule(self) -> ResponseReturnValue:
        act, sender = request.form["act"], request.form["sender"]

        def change(who: str) -> str:
            scope = self._scope(request.form["scope"].strip())
            if act == "remove":
                return self._desk.remove_rule(who, scope, sender)
            return self._desk.set_rule(who, scope, sender, _action(act))

        self._change(change)
        return redirect("/rules", 303)

    def roll_back(self) -> ResponseReturnValue:
        mailbox = self._mailbox(user) if (user := request.form["user"]) else None
        if mailbox is None and g.login.domain:
            abort(403, "This login cannot change the site's model.")
        self._change(lambda who: self._desk.roll_back(who, mailbox))
        return redirect(f"/mailbox?{urlencode({'user': mailbox})}" if mailbox else "/", 303)

    def _change(self, change: Callable[[str], str]) -> None:
        try:
            with self._store_lock:
                flash(tame(change(g.login.name)), "done")
        except MilterdError as error:
            flash(tame(str(error)), "failed")

    def _query(self, form: dict[str, str]) -> Query:
        return Query(
            mailbox_named(form["user"] or None, self._settings),
            g.login.domain,
            sender_named(form["sender"] or None),
            id_named(form["id"]) or None,
            form["verdict"] if form["verdict"] in VERDICTS else None,
            id_at(time_of(form["since"], datetime.now())) if form["since"] else 0,
            max(0, min(request.args.get("last", LAST_ID, int), LAST_ID)),
        )

    def _case(self, number: int) -> Case:
        with opened(self._settings) as database:
            case = (
                next(search(database, Query(first=number, last=number)), None) if number <= LAST_ID else None
            )
        if case is None or g.login.domain not in (None, case.entry.domain):
            abort(404, "The history has no such verdict. It may have expired.")
        return case

    def _mailbox(self, user: str) -> str:
        mailbox = mailbox_named(user, self._settings)
        if not mailbox or mailbox.startswith("@") or g.login.domain not in (None, domain_of(mailbox)):
            abort(404, "There is no such mailbox.")
        return mailbox

    def _scope(self, text: str) -> str:
        """A mailbox, a domain, or nothing for all that the login covers."""
        is_mailbox = "@" in text[1:] or text.endswith("@")
        domain = None if is_mailbox else text or g.login.domain
        scope = scope_of(text.removesuffix("@") if is_mailbox else None, domain, self._settings)
        if not self._sees(scope):
            abort(403, f"This login can change only the rules of {g.login.domain}.")
        return scope

    def _sees(self, scope: str) -> bool:
        return not g.login.domain or scope_of(None, g.login.domain, self._settings) in scopes_for(scope)


def _action(text: str) -> Action:
    if text not in ("allow", "block"):
        abort(400, "That is no button of the console.")
    return "allow" if text == "allow" else "block"
