import random
import subprocess
from typing import NamedTuple

import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.made_up_site import deliver, make_site, message
from tests.servers.milterd import run_milterd
from tests.servers.process import require_program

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


def in_browser(path):
    command = [
        require_program("chromium", "apt install chromium"),
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
    ]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={path.parent}/profile"]
    shown = subprocess.run(
        [*command, "--dump-dom", path.as_uri()], capture_output=True, check=True, timeout=60
    )
    document = LexborHTMLParser(shown.stdout.decode())
    assert not document.css("script, img, link, iframe, [src], [onload], [onerror]")
    assert (len(document.css("h1")), len(document.css("svg"))) == (1, 2)
    return document


def rows_after(document, title):
    [heading] = [node for node in document.css("h2") if node.text() == title]
    table = heading.next
    while table.tag != "div":
        table = table.next
    return [[cell.text() for cell in row.css("td")] for row in table.css("tr")[1:]]


def test_the_sites_page_names_no_message(site, tmp_path):
    site.report(cwd=tmp_path)
    document = in_browser(tmp_path / "milterd-report.html")
    assert "zebra" not in document.html.lower()
    assert rows_after(document, "Who corrects most")[0][0] == ADDRESS
    assert ["taught as spam", "100", "0"] in rows_after(document, "What the models rest on")


def test_a_users_page_shows_doubtful_mail_as_text(site, tmp_path):
    page = tmp_path / "page.html"
    page.write_text("")
    page.chmod(0o644)
    site.report("--user", ADDRESS.upper(), "--output", page)
    assert page.stat().st_mode & 0o777 == 0o600
    document = in_browser(page)
    assert document.css_first("title").text() == f"milterd: {ADDRESS}"
    _, sender, subject, words, _ = rows_after(document, "Kept, but perhaps spam")[0]
    assert (sender, subject[:43], len(subject) < 100, bool(words)) == (SENDER, SUBJECT[:43], True, True)
    assert rows_after(document, "In Junk, but perhaps wanted")[0][2] == "Misfiled"
    assert [word for word in ("\u202e", "\x1b", "Deleted", "Linked") if word in document.html] == []


def test_an_empty_store_and_an_empty_mailbox(tmp_path):
    (tmp_path / "mail/cur").mkdir(parents=True)
    report = ("report", "--store", tmp_path / "store", "--output", "-")
    assert "nothing to plot" in run_milterd(*report).stdout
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
