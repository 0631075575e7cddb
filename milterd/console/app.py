"""The Flask application. Every request passes one check: a login, and for a change the form's token."""

import re
import secrets
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from urllib.parse import urlencode

from flask import Flask, Response, abort, flash, g, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from milterd.admin.desk import Desk
from milterd.admin.wording import tame
from milterd.console.access import Cookies, Gate, require_form_token, say
from milterd.console.views import Views
from milterd.core.errors import MilterdError
from milterd.history.changes import Change
from milterd.serving.log import escaped

MAX_REQUEST_BYTES = 64 << 10
HUB_SECONDS = 1.0  # then a page makes do with what this host has
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:;"
    " form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
OWN_PAGE = re.compile(r"/(?:[a-z][\w/]*)?(?:\?[!-~]*)?", re.ASCII)


def make_app(desk: Desk, catch_up: Callable[[], None]) -> Flask:
    """`catch_up` fetches the other hosts' latest verdicts."""
    app = Flask(__name__, static_folder=None, template_folder=None)
    app.secret_key, app.session_interface = secrets.token_bytes(), Cookies()
    app.config.update(
        SESSION_COOKIE_NAME="milterd", SESSION_COOKIE_SAMESITE="Lax", MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES
    )
    gate, views = Gate(desk.settings.store), Views(desk._replace(log=_log))
    fetcher, fetching = ThreadPoolExecutor(1), list[Future[None]]()

    app.get("/")(views.overview)
    app.get("/search")(views.search)
    app.get("/verdict/<int:number>")(views.verdict)
    app.get("/mailbox")(views.mailbox)
    app.get("/rules")(views.rules)
    app.post("/verdict/<int:number>")(views.act_on_verdict)
    app.post("/rules")(views.act_on_rule)
    app.post("/rollback")(views.roll_back)

    @app.route("/login", methods=["GET", "POST"])
    def log_in() -> ResponseReturnValue:
        onward = page if OWN_PAGE.fullmatch(page := request.values.get("onward", "")) else "/"
        if request.method != "POST":
            return views.pages().login(onward)
        if gate.log_in(request.form["name"], request.form["password"]):
            return redirect(onward, 303)
        flash("The name or the password is wrong.", "failed")
        return views.pages().login(onward), 401

    @app.post("/logout")
    def log_out() -> ResponseReturnValue:
        gate.log_out()
        return redirect("/login", 303)

    @app.before_request
    def check() -> ResponseReturnValue | None:
        g.login, is_change = gate.login(), request.method not in ("GET", "HEAD")
        if not g.login and request.endpoint != "log_in":
            return redirect("/login?" + urlencode({"onward": "/" if is_change else request.full_path}), 303)
        if is_change:
            require_form_token()
            if request.endpoint not in ("log_in", "log_out") and g.login.read_only:
                abort(403, "This login can only read.")
        elif g.login and desk.settings.hub:
            fetching[:] = [each for each in fetching if not each.done()] or [fetcher.submit(catch_up)]
            wait(fetching, HUB_SECONDS)
        return None

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> ResponseReturnValue:
        return views.pages().refusal(error.name, error.description or ""), error.code or 500

    @app.errorhandler(MilterdError)
    def fail(error: MilterdError) -> ResponseReturnValue:
        say(g.login.name if g.get("login") else "", f"error={tame(str(error))}")
        return views.pages().refusal(
            "Something is wrong", str(error) if g.get("login") else "See the log."
        ), 503

    return app


def _log(change: Change) -> None:
    say(change.who, f"scope={escaped(change.scope)} change={tame(change.what)}")
