"""Who may see and change what."""

import re
import shutil
from pathlib import Path

import pytest

from milterd.admin.logins import NAME, add_login, create_first_login, read_logins, remove_login
from milterd.cli.desk import desk_of
from milterd.cli.terminal import Problems
from milterd.console import access
from milterd.console.app import make_app
from milterd.core.evidence import Evidence
from milterd.core.settings import Mailboxes, Settings
from milterd.history.acts import note_acts
from milterd.store.database import Store
from milterd.store.rules import list_rules
from tests.console.driving import PASSWORD
from tests.history.samples import ANN, BOB, entry, write
from tests.servers.milterd import run_milterd


@pytest.fixture(scope="module")
def logins(tmp_path_factory):
    directory = tmp_path_factory.mktemp("logins")
    for name, domain, read_only in (
        ("all", None, False),
        ("reader", None, True),
        ("com", "Example.com", False),
    ):
        add_login(str(directory), name, PASSWORD, domain, read_only)
    return directory / NAME


class Visitor:
    def __init__(self, directory):
        self.settings = Settings(store=str(directory), mailboxes=Mailboxes(doveadm=("false",)))
        self.ann, self.bob = write(
            self.settings, entry(ANN, "flag"), entry(BOB, "flag", author="x@secret.example")
        )
        self.app = make_app(desk_of(self.settings, Problems()), lambda: None)
        self.client = self.app.test_client()
        self.get = self.client.get

    def post(self, path, **form):
        token = re.search(r'name="token" value="(.*?)"', self.get("/login").text)[1]
        return self.client.post(path, data={"token": token, **form})

    def log_in(self, name, password=PASSWORD, **form):
        return self.post("/login", name=name, password=password, **form)

    def rules(self):
        with Store(self.settings.store) as store, store.read() as transaction:
            return list(list_rules(transaction))


@pytest.fixture
def visitor(tmp_path, logins):
    shutil.copy(logins, tmp_path)
    return Visitor(tmp_path)


def routes(visitor, method):
    rules = [rule for rule in visitor.app.url_map.iter_rules() if method in rule.methods]
    return {rule.rule.replace("<int:number>", str(visitor.ann.id)) for rule in rules} - {"/login"}


def test_every_page_needs_a_login_and_every_change_a_token(visitor):
    form = {"act": "allow", "sender": "a.example", "scope": "", "user": ""}
    answers = [
        *map(visitor.get, routes(visitor, "GET")),
        *(visitor.post(p, **form) for p in routes(visitor, "POST")),
    ]
    assert len(answers) == 9
    assert {answer.location.partition("?")[0] for answer in answers} == {"/login"}
    assert visitor.client.post("/login", data={"name": "all", "password": PASSWORD}).status_code == 400
    visitor.log_in("all")
    for path in routes(visitor, "POST"):
        for token in ({}, {"token": "é"}):
            assert visitor.client.post(path, data=form | token).status_code == 400
    assert visitor.rules() == []
    visitor.post("/rules", **form)
    assert visitor.rules() == [("", "a.example", "allow")]


def test_a_reader_changes_nothing(visitor):
    visitor.log_in("reader")
    assert "Release" not in visitor.get(f"/verdict/{visitor.ann.id}").text
    for path in routes(visitor, "POST") - {"/logout"}:
        assert visitor.post(path, act="allow", sender="a.example", scope="", user="").status_code == 403


def test_a_login_for_one_domain_learns_nothing_of_another(visitor):
    visitor.log_in("all")
    for scope in (BOB, "example.net", ""):
        visitor.post("/rules", act="block", sender="secret.example", scope=scope)
    assert all("secret" in visitor.get(path).text for path in ("/", "/search", "/rules"))
    visitor.log_in("com")
    for path in ("/", "/search", f"/search?user={BOB}", f"/search?id={visitor.bob.queue_id}", "/rules"):
        assert "secret" not in visitor.get(path).text
    assert f"/verdict/{visitor.ann.id}" in visitor.get("/search").text
    refused = [
        visitor.get(f"/verdict/{visitor.bob.id}"),
        visitor.get(f"/mailbox?user={BOB}"),
        visitor.post(f"/verdict/{visitor.bob.id}", act="allow"),
        *(visitor.post("/rollback", user=user) for user in (BOB, "")),
        *(
            visitor.post("/rules", act="remove", sender="secret.example", scope=scope)
            for scope in (BOB, "example.net", "x@sub.example.com")
        ),
    ]
    assert {answer.status_code for answer in refused} == {403, 404}
    visitor.post("/rules", act="remove", sender="secret.example", scope="")
    visitor.post("/rules", act="allow", sender="a.example", scope="")
    assert (len(visitor.rules()), ("@example.com", "a.example", "allow") in visitor.rules()) == (4, True)


def test_a_session_ends_with_logging_out_or_with_its_login(visitor):
    visitor.log_in("all")
    cookie = visitor.client.get_cookie("milterd")
    assert (cookie.http_only, visitor.get("/").status_code) == (True, 200)
    visitor.post("/logout")
    visitor.client.set_cookie("milterd", cookie.value)
    assert visitor.get("/").status_code == 303
    assert visitor.log_in(" All", onward="//elsewhere.example/").location == "/"
    remove_login(visitor.settings.store, "all")
    assert visitor.get("/").status_code == 303


def test_guessing_is_slowed(visitor, monkeypatch):
    monkeypatch.setattr(access, "MAX_FAILURES", 2)
    tries = [visitor.log_in("all", password) for password in ("wrong", "", PASSWORD)]
    assert [answer.status_code for answer in tries] == [401, 401, 429]


def test_search_pages_through_all_and_names_bad_input(visitor):
    write(visitor.settings, *(entry() for _ in range(60)))
    visitor.log_in("all")
    first = visitor.get(f"/search?user={ANN}").text
    second = visitor.get(re.search(r'href="(.*?)">Older', first)[1].replace("&amp;", "&")).text
    shown = re.findall(r"/verdict/\d+", first + second)
    assert len(shown) == len(set(shown)) == 61
    assert "is not a time" in visitor.get(f"/search?since=soon&last={10**30}").text
    assert visitor.get(f"/verdict/{10**30}").status_code == 404
    visitor.post("/rules", act="allow", sender="not an address", scope="")
    assert "is not an address or a domain" in visitor.get("/rules").text


def test_without_the_mailbox_the_history_tells_what_is_perhaps_wanted(visitor):
    close, _, sibling, rescued = write(
        visitor.settings,
        entry(action="flag", score=5.5, author="close@example.org"),
        entry(action="flag", score=20.0, author="plain@example.org"),
        *(entry(action="flag", score=20.0, author="friend@example.org") for _ in range(2)),
    )
    note_acts(visitor.settings, ANN, [(rescued.message_id, Evidence.RESCUED, rescued.time)])
    visitor.log_in("all")
    listed = re.findall(r"/verdict/(\d+)", visitor.get(f"/mailbox?user={ANN}").text)
    assert list(map(int, listed)) == [sibling.id, close.id]


def test_the_first_login_is_made_once_and_the_console_never_runs_without(tmp_path):
    store = str(tmp_path / "store")
    assert "always needs a login" in run_milterd("console", "--store", store, check=False).stderr
    password = create_first_login(store)
    assert create_first_login(store) is None
    assert read_logins(store)["admin"].accepts(password)
    file = Path(store, NAME)
    assert (password in file.read_text(), file.stat().st_mode & 0o777) == (False, 0o600)
