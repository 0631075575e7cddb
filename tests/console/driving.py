"""`milterd console` as a subprocess, and the system's Chromium to drive it."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.servers.milterd import MILTERD, run_milterd
from tests.servers.process import PATIENCE, Process, free_address, require_program

PASSWORD = "correct horse battery"


@contextmanager
def chromium():
    """It can reach nothing but loopback."""
    program = require_program("chromium", "apt install chromium")
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[rules])
        yield browser
        browser.close()


class Console(Process):
    """With the login "desk"."""

    def __init__(self, directory, *arguments):
        run_milterd("console", *arguments, "--add-login", "desk", "--password-stdin", input=PASSWORD + "\r\n")
        self.url = f"http://{(address := free_address())}"
        super().__init__([*MILTERD, "console", *arguments, "--listen", address], directory / "console.log")
        self.wait_for_log("is ready")

    def visit(self, browser, **options):
        """A page that has logged in."""
        page = browser.new_page(base_url=self.url, **options)
        page.set_default_timeout(PATIENCE * 1000)
        page.goto("/")
        page.get_by_label("Name").fill("desk")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url(lambda url: "/login" not in url)
        return page
