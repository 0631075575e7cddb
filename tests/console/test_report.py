import random
from typing import NamedTuple

import pytest
from selectolax.lexbor import LexborHTMLParser

from milterd.core.settings import Settings
from tests.history.samples import entry, write
from tests.made_up_site import deliver, make_site, message
from tests.servers.milterd import run_milterd

ADDRESS = "a<img src=x onerror=alert(1)>&amp;$x$@example.com"
SENDER = '"</td><script>document.title=1</script>" <a@example.org>'
SUBJECT = "</table><h1>Zebra</h1><svg onload=alert(1)> \u202egnp.exe \x1b[2J " + "W" * 5000


class Site(NamedTuple):
    store: str
    template: str

    def report(self, *arguments, **options):
        return run_milterd(
            "report", "--store", self.store, "--maildirs", self.template, *arguments, **options
        )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The hostile messages come after the learning, and lie in the wrong folders."""
    directory, chance = tmp_path_factory.mktemp("site"), random.Random(2)
    site = Site(directory / "store", make_site(directory, users=1))
    maildir = directory / "mail/example.com" / ADDRESS.partition("@")[0]
    (directory / "mail/example.com/user0").rename(maildir)
    deliver(maildir, message(chance, True, "Zebra in the ledger"), ".Junk")
    run_milterd("personalize", "--store", site.store, "--all", "--maildirs", site.template)
    deliver(maildir, message(chance, True, SUBJECT, SENDER))
    deliver(maildir, message(chance, False, "Misfiled"), ".Junk")
    deliver(maildir, message(chance, True, "Deleted"), ".Trash")
    outside = deliver(directory / "another", message(chance, True, "Linked"))
    (maildir / "cur/link:2,").symlink_to(outside)
    return site


def in_browser(browser, path):
    page, fetched = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(path.as_uri())
    assert fetched == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    document = LexborHTMLParser(page.content())
    assert not document.css("script, img, svg, iframe, a, form, [src], [onload], [onerror]")
    assert len(document.css("h1")) == 1
    return document


def rows_after(document, title):
    [heading] = [node for node in document.css("h2") if node.text() == title]
    return [[cell.text().strip() for cell in row.css("td")] for row in heading.parent.css("tbody tr")]


def test_the_sites_page_names_no_message(site, browser, tmp_path):
    write(Settings(store=str(site.store)), entry(action="flag", subject="Zebra", author="zebra@example.org"))
    site.report(cwd=tmp_path)
    document = in_browser(browser, tmp_path / "milterd-report.html")
    assert "zebra" not in document.html.lower()
    assert [tile.text() for tile in document.css(".tiles b")] == ["1", "0", "1", "0"]
    assert rows_after(document, "Who corrects most")[0][0] == ADDRESS
    assert ["Taught as spam", "", "100"] in rows_after(document, "What the site's model rests on")


def test_a_users_page_shows_doubtful_mail_as_text(site, browser, tmp_path):
    page = tmp_path / "page.html"
    page.write_text("")
    page.chmod(0o644)
    site.report("--user", ADDRESS.upper(), "--output", page)
    assert page.stat().st_mode & 0o777 == 0o600
    document = in_browser(browser, page)
    assert document.css_first("h1").text() == ADDRESS
    [row] = [row for row in rows_after(document, "Kept, but perhaps spam") if "a@example.org" in row[1]]
    assert (SUBJECT[:43] in row[1], len(row[1]) < 130, bool(row[2])) == (True, True, True)
    assert any("Misfiled" in row[1] for row in rows_after(document, "In Junk, but perhaps wanted"))
    assert [word for word in ("\u202e", "\x1b", "Deleted", "Linked") if word in document.html] == []


def test_an_empty_store_and_an_empty_mailbox(tmp_path):
    (tmp_path / "mail/cur").mkdir(parents=True)
    report = ("report", "--store", tmp_path / "store", "--output", "-")
    assert "No mail has been judged" in run_milterd(*report).stdout
    assert "holds no received mail" in run_milterd(*report, "--user", "ann", tmp_path / "mail").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--user", "nobody@example.com"], "no mailbox of nobody@example.com"),
        (["--user", "ann", "."], "holds no Maildir"),
        (["page.html"], "name the page with --output"),
        (["--output", "."], "not a regular file"),
        (["--output", "missing/page.html"], "cannot write missing/page.html"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_file(site, tmp_path, arguments, cause):
    result = site.report(*arguments, cwd=tmp_path, check=False)
    assert (result.returncode, cause in result.stderr, list(tmp_path.iterdir())) == (1, True, [])
