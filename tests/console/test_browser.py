"""The console in Chromium, in front of a real Postfix and Dovecot."""

from playwright.sync_api import expect

from milterd.core.settings import Settings
from tests.admin.tickets import ANN, SUPPLIER, from_supplier, office_in
from tests.console.driving import Console
from tests.history.samples import entry, write
from tests.servers.postfix import Postfix, snippet
from tests.servers.process import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)
MARKUP = '"><img src=x onerror=alert(1)><a href="http://spam.example/">http://spam.example/</a>\u202e'


def press(page, name):
    """Returns what the console answers."""
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()
    return " ".join(page.get_by_role("status").all_inner_texts())


def test_a_false_positive_is_found_understood_and_released(open_path, browser):
    with office_in(open_path) as office:
        daemon = office.daemon
        milter = snippet("postfix/milter.main.cf", {"127.0.0.1:8895": daemon.address["milter"]})
        with (
            Postfix(milter) as postfix,
            Console(open_path, "--config", daemon.config, "--store", daemon.store) as console,
        ):
            office.dovecot.deliver(ANN, postfix.relay(from_supplier(1), ANN))
            assert office.counts(ANN) == (0, 1)
            daemon.wait_until(office.history, "the verdict")

            page = console.visit(browser)
            page.get_by_role("link", name="Search").click()
            page.get_by_label("Sender").fill("Supplier.example")
            press(page, "Search")
            page.get_by_role("link", name="billing").click()
            expect(page.locator(".story")).to_contain_text("was marked as spam")
            expect(page.locator(".waterfall .total")).to_contain_text(f"{office.history()[0]['score']:.1f}")
            expect(page.locator(".word.spam").first).to_be_visible()

            assert "to the inbox" in press(page, "Release")
            assert office.counts(ANN) == (1, 0)
            assert press(page, "Allow sender") == f"Allowed {SUPPLIER} for {ANN}."
            expect(page.locator(".story")).to_contain_text("released by desk")
            office.dovecot.deliver(ANN, postfix.relay(from_supplier(2), ANN))
            assert office.counts(ANN) == (2, 0)
            assert f"login=desk scope={ANN} change=Moved message" in console.log()

            assert "to Junk, and learned it as spam" in press(page, "Mark as spam")
            assert office.counts(ANN) == (1, 1)
            page.locator(".byline a").click()
            page.get_by_text("Roll back").click()
            assert "Went back" in press(page, "Go back to the previous model")
            page.goto("/rules")
            assert "Removed the rule" in press(page, "Remove")
            page.goto("/")
            expect(page.locator("section", has_text="Latest changes").locator("tbody tr")).to_have_count(5)


def test_text_from_mail_stays_text_and_fits_a_phone(tmp_path, browser):
    store, long = tmp_path / "store", "w" * 200 + "@example.com"
    (config := tmp_path / "milterd.toml").write_text(
        '[mailboxes]\ndoveadm = ["false"]\n[history]\nsubjects = true'
    )
    with Console(tmp_path, "--store", store, "--config", config) as console:
        texts = dict.fromkeys(("author", "subject", "queue_id", "message_id", "client_address"), MARKUP)
        hostile, wide = write(
            Settings(store=str(store)),
            entry(MARKUP + "@example.com", "flag", **texts, parts=((MARKUP, 8.0),)),
            entry(long, "flag", author=long, subject=long, score=6.0),
        )
        page, fetched = console.visit(browser, viewport={"width": 340, "height": 700}), []
        page.on("request", lambda request: fetched.append(request.url))
        paths = [
            "/",
            "/search",
            f"/verdict/{hostile.id}",
            f"/verdict/{wide.id}",
            f"/mailbox?user={long}",
            "/rules",
        ]
        for path in [*paths, f"/search?sender={MARKUP}&since={MARKUP}"]:
            assert page.goto(path).ok
            assert page.evaluate("document.documentElement.scrollWidth") == 340, path
            assert page.locator("img, script, a:not([href^='/'])").count() == 0
            assert "\u202e" not in page.inner_text("main")
        assert len(fetched) == len(paths) + 1
        page.goto(f"/verdict/{hostile.id}")
        assert page.inner_text("h1") == MARKUP[:-1]
