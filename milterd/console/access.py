"""Who is logged in, and whether a request really comes from one of the console's own forms.

The cookie only names a session. Sessions live in this process, so logging out, a new password and a
restart each end them.
"""

import hmac
import secrets
import sys
import threading
import time
from collections import deque
from typing import NamedTuple

from flask import Flask, abort, request, session
from flask.sessions import SecureCookieSessionInterface

from milterd.admin.logins import MAX_PASSWORD, Login, read_logins
from milterd.serving.log import escaped

SESSION_SECONDS = 12 * 3600
MAX_FAILURES, FAILURE_SECONDS = 10, 300  # for each name
NOBODY = Login("", "0:0")  # so that an unknown name takes as long as a wrong password


class Session(NamedTuple):
    login: Login
    ends: float


class Cookies(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        """Behind a proxy that adds TLS, the cookie is never sent without it."""
        return bool(session.get("tls"))


class Gate:
    def __init__(self, store: str) -> None:
        self._store = store
        self._sessions: dict[str, Session] = {}
        self._attempts: deque[tuple[float, str]] = deque()  # those that failed, or are being checked
        self._lock = threading.Lock()

    def login(self) -> Login | None:
        found = self._sessions.get(session.get("id", ""))
        if (
            found
            and time.time() < found.ends
            and read_logins(self._store).get(found.login.name) == found.login
        ):
            return found.login
        return None

    def log_in(self, name: str, password: str) -> bool:
        name, now = name.strip().lower()[:100], time.time()
        with self._lock:
            while self._attempts and self._attempts[0][0] < now - FAILURE_SECONDS:
                self._attempts.popleft()
            if sum(tried == name for _, tried in self._attempts) >= MAX_FAILURES:
                abort(429, f"Too many wrong passwords. Try again in {FAILURE_SECONDS // 60} minutes.")
            self._attempts.append((now, name))
        login = read_logins(self._store).get(name, NOBODY)
        is_right = login.accepts(password[: MAX_PASSWORD + 1])
        say(
            name,
            f"client={escaped(request.remote_addr or '')} action={'login' if is_right else 'login_refused'}",
        )
        if is_right:
            session.clear()
            session.update(id=secrets.token_urlsafe(), tls=(request.origin or "").startswith("https:"))
            with self._lock:
                self._attempts = deque(each for each in self._attempts if each[1] != name)
                self._sessions = {key: each for key, each in self._sessions.items() if each.ends > now}
                self._sessions[session["id"]] = Session(login, now + SESSION_SECONDS)
        return is_right

    def log_out(self) -> None:
        with self._lock:
            self._sessions.pop(session.get("id", ""), None)
        session.clear()


def form_token() -> str:
    return str(session.setdefault("token", secrets.token_urlsafe()))


def require_form_token() -> None:
    if not hmac.compare_digest(request.form.get("token", "").encode(errors="replace"), form_token().encode()):
        abort(400, "This form has expired, or came from another site. Nothing was changed: reload the page.")


def say(who: str, fields: str) -> None:
    sys.stderr.write(f"console: login={escaped(who)} {fields}\n")
