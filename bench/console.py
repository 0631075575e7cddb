"""Times the console's pages on a large site, over HTTP and with a login.

Every mailbox has a copy of one real mailbox's status. Only that one has mail on disk.

example: python -m bench.console CORPUS_DIR
"""

import re
import time
from argparse import Namespace
from functools import partial
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, OpenerDirector, ProxyHandler, build_opener

import msgpack

from bench import history, mail, stores
from bench.measuring import BenchError, exit_after, interleaved, parser_of, print_head, print_row, spread
from bench.scale_nights import site_store
from bench.stores import USER, address
from milterd.config import load_settings
from milterd.core.evidence import Evidence
from milterd.core.senders.rules import Rule
from milterd.store.database import Store, Table, key_of
from milterd.store.rules import set_rules
from milterd.store.state import read_status
from tests.console.driving import PASSWORD, Console
from tests.servers.process import open_directory


def make_site(directory: Path, options: Namespace) -> Path:
    """Returns its config file."""
    corpus, root = mail.load(options.corpora, options.mail, options.learn), directory / "mail"
    store, maildir = site_store(directory, corpus), stores.maildir_of(root, 0)
    stores.fill(maildir, stores.delivered_files(directory / "files", corpus.to_time[:1000]))
    stores.milterd("personalize", store, "--user", USER, maildir)
    with Store(str(store)) as opened:
        with opened.read() as transaction:
            status = read_status(transaction, key_of(USER))
        counts = [count + (evidence == Evidence.RESCUED) for evidence, count in enumerate(status.fit.counts)]
        record = msgpack.packb(status._replace(fit=status.fit._replace(counts=counts)))
        others = [address(number) for number in range(1, options.mailboxes)]
        opened.write(lambda transaction: [transaction.put(Table.STATUSES, key_of(x), record) for x in others])
        set_rules(opened, [Rule(other, "nuisance.example", "block") for other in others])
    (config := directory / "milterd.toml").write_text(
        f'store = "{store}"\n[mailboxes]\ntemplate = "{stores.template_of(root)}"\ndoveadm = ["false"]\n'
    )
    history.fill(load_settings(str(config), None), options.verdicts)
    return config


def logged_in(url: str) -> OpenerDirector:
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    token = re.search(r'name="token" value="([^"]+)"', browser.open(f"{url}/login").read().decode())[1]
    browser.open(f"{url}/login", urlencode({"token": token, "name": "desk", "password": PASSWORD}).encode())
    return browser


def milliseconds(browser: OpenerDirector, url: str, expected: str) -> float:
    started = time.perf_counter()
    if expected not in browser.open(url).read().decode():
        raise BenchError(f"{url} does not show {expected!r}")
    return 1000 * (time.perf_counter() - started)


def main(options: Namespace) -> None:
    with (
        open_directory() as directory,
        Console(directory, "--config", make_site(directory, options)) as console,
    ):
        browser = logged_in(console.url)
        verdict = re.search(r"/verdict/\d+", browser.open(f"{console.url}/search").read().decode())[0]
        pages = {  # with what each must show
            "the overview": ("/", "/mailbox?user="),
            "a search by user": ("/search?user=sought0@example.com", "/verdict/"),
            "a verdict": (verdict, "/mailbox?user="),
            "a mailbox, with its latest mail scored": (f"/mailbox?user={USER}", "messages in the mailbox"),
            "the rules": ("/rules", "nuisance"),
            "a search in the rules": (f"/rules?find={address(options.mailboxes - 1)}", "nuisance"),
        }
        trials = {
            name: partial(milliseconds, browser, console.url + path, shown)
            for name, (path, shown) in pages.items()
        }
        times = interleaved(options.rounds, trials)
    print_head(f"{options.mailboxes:,} mailboxes, {options.verdicts:,} verdicts", "wall ms: median (range)")
    for name, values in times.items():
        print_row(name, spread(values))


if __name__ == "__main__":
    parser = parser_of(
        __doc__,
        rounds=(5, "loads of each page"),
        mailboxes=(100_000, "mailboxes, each with a rule"),
        verdicts=(300_000, "verdicts in the history"),
        learn=(600, "messages that the site learns"),
    )
    parser.add_argument("corpora", type=Path, metavar="CORPUS_DIR")
    parser.add_argument("--mail", default="old", help="old (the default), modern, today, or a directory")
    exit_after(lambda: main(parser.parse_args()))
