"""The papers' methods on real mail: through train, personalize, check and the daemon."""

import json

import pytest

from tests.evaluation import samples
from tests.servers.process import connect

USER = "ann@example.com"


def spamd_says_spam(daemon, mail):
    with connect(daemon.address["spamd"]) as peer, peer.makefile("rb") as reply:
        peer.sendall(f"CHECK SPAMC/1.5\r\nUser: {USER}\r\nContent-length: {len(mail)}\r\n\r\n{mail}".encode())
        return {b"True": True, b"False": False}[reply.read().partition(b"Spam: ")[2].split()[0]]


def checked(daemon, mail):
    line = json.loads(daemon.run("check", "--json", "--user", USER, "-", input=mail).stdout)
    assert spamd_says_spam(daemon, mail) == (line["verdict"] == "spam")
    return line["verdict"], line["model"]


@pytest.mark.parametrize("method", ["dtwc", "pssf1", "pssf2", "ilm"])
def test_a_paper_method_serves_mail(start_daemon, tmp_path, method):
    daemon = start_daemon(listeners=("spamd",), config=f'method = "{method}"\n')
    spam, ham = samples.mail_of("pills", 900), samples.mail_of("work", 900)
    for each, model in ((10, "starter"), (60, "site")):
        site = samples.ham_and_spam(tmp_path / "site", each)
        daemon.run("train", "--ham", site / "ham", "--spam", site / "spam")
        assert checked(daemon, ham) == ("ham", model)
    assert checked(daemon, spam) == ("spam", "site")

    # This user's spam also speaks of loans. Only ILM is given labels.
    maildir = tmp_path / "Maildir"
    for folder in ("cur", "new", "tmp", ".Junk/cur", ".Junk/new", ".Junk/tmp"):
        (maildir / folder).mkdir(parents=True)
    for is_spam, topic, n in samples.labelled(40, 100):
        filed = f".Junk/cur/{n}:2,S" if is_spam else f"cur/{n}:2,RS"
        mail = samples.mail_of(topic, n) + samples.text_of("loans" if is_spam else "home", n)
        samples.write(maildir / (filed if method == "ilm" else f"new/{topic}{n}"), mail)
    daemon.run("personalize", "--user", USER, maildir)
    model = "site" if method == "dtwc" else "personal"
    assert (checked(daemon, spam), checked(daemon, ham)) == (("spam", model), ("ham", model))
    if method.startswith("pssf"):
        assert checked(daemon, samples.mail_of("loans", 900)) == ("spam", "personal")
    assert "pills" in daemon.run("check", "--explain", "--user", USER, "-", input=spam).stdout
