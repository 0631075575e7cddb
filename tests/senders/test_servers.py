"""A message's sender is the same on every path, with real MTAs and real checkers."""

import base64
import re
import smtplib
import sys
from contextlib import ExitStack

import pytest

from tests.senders.checkers import dns_server, opendkim, rspamd
from tests.senders.mail import HOME, ID, mail, results, sent
from tests.servers import milterd
from tests.servers.postfix import snippet
from tests.servers.process import PATIENCE, free_address
from tests.servers.sendmail import Sendmail
from tests.signing import _key, _openssl, signed
from tests.sites import ANN
from tests.spamd.clients import spamc
from tests.two_users import values

FRIEND = "friend@example.org"
XCLIENT = "smtpd_authorized_xclient_hosts = 127.0.0.0/8\nrelay_domains = example.com\n"
FROM_HOME, FROM_ELSEWHERE = ("out.example.org", "203.0.113.5"), ("vps.evil.example", "198.51.100.66")


def letter(more=""):
    """In words that the site flags."""
    return mail(FRIEND, "", "pills", "Date: Mon, 5 Jan 2026 10:00:00 +0000\n" + more).replace(b"\n", b"\r\n")


def through(mta, raw, client):
    """As it would be stored. Postfix is told who the client is; for Sendmail, it is on loopback."""
    name, address = client
    source = (address, 0) if isinstance(mta, Sendmail) else None
    with smtplib.SMTP("127.0.0.1", mta.port, name, PATIENCE, source) as smtp:
        if not source:
            assert smtp.docmd("XCLIENT", f"NAME={name} ADDR={address}")[0] == 220
        smtp.sendmail(FRIEND, [ANN], raw)
    return f"Return-Path: <{FRIEND}>\r\n".encode() + mta.delivered()[0].content


def status(stored):
    [value] = values(stored, "X-Spam-Status")
    return value


def verdict(stored):
    return " ".join([status(stored).partition(",")[0], *re.findall(r"tests=(\S+)", status(stored))])


def assert_the_same_when_stored(daemon, stored):
    assert status(spamc(daemon.address["spamd"], stored, "-u", ANN).stdout) == status(stored)
    line = daemon.run("check", "--user", ANN, "-", input=stored.decode()).stdout
    assert re.findall(r"(?:score|probability)=\S+", line) == re.findall(
        r"(?:score|probability)=\S+", status(stored)
    )
    assert re.findall(r"reasons=(\S+)", line) == re.findall(r"tests=(\S+)", status(stored))


def assert_the_usual_way_is_proof(daemon, mtas, home, elsewhere):
    """The lesson is stored mail, so the proof holds only if its headers give what the listener was told."""
    daemon.run("train", "--user", ANN, "--ham", "-", input=through(mtas[0], letter(), home).decode())
    genuine, forged = letter(), HOME.replace("\n", "\r\n").encode() + letter()
    for raw, client, is_proven in ((genuine, home, True), (forged, elsewhere, False)):
        copies = [through(mta, raw, client) for mta in mtas]
        assert len({status(copy) for copy in copies}) == 1
        assert ("correspondent" in verdict(copies[0])) == is_proven
        for copy in copies:
            assert_the_same_when_stored(daemon, copy)


def test_postfix_with_the_milter_and_with_the_content_filter(site, start_daemon, start_postfix):
    back = free_address()
    daemon = start_daemon("--next-hop", back, listeners=("milter", "lmtp", "spamd"), store=site.store)
    by_milter = start_postfix(f"{XCLIENT}smtpd_milters = inet:{daemon.address['milter']}")
    by_filter = start_postfix(
        XCLIENT + snippet("postfix/filter.main.cf", {"127.0.0.1:10025": daemon.address["lmtp"]}),
        snippet("postfix/filter.master.cf", {"127.0.0.1:10026": back}),
    )
    assert_the_usual_way_is_proof(daemon, [by_milter, by_filter], FROM_HOME, FROM_ELSEWHERE)


def test_sendmail(site, start_daemon, monkeypatch):
    """Sendmail has no XCLIENT, so here most of loopback counts as outside the site."""
    start = (
        "import milterd.core.senders.hops as h, milterd.__main__ as m; h.PRIVATE = ('127.0.0.1',); m.main()"
    )
    monkeypatch.setattr(milterd, "MILTERD", (sys.executable, "-c", start))
    daemon = start_daemon(listeners=("milter", "spamd"), store=site.store)
    attach = snippet("sendmail/milterd.mc", {"8895": daemon.address["milter"].partition(":")[2]})
    with Sendmail(f"{attach}\nRELAY_DOMAIN(`example.com')") as sendmail:
        assert_the_usual_way_is_proof(
            daemon, [sendmail], ("a.example.org", "127.0.5.5"), ("b.example", "127.0.6.6")
        )


@pytest.fixture
def behind(site, start_daemon, start_postfix):
    """behind(checker, more of [trust]) -> a function that sends Ann a message and gives its verdict."""
    public = base64.b64encode(_openssl("rsa", "-pubout", "-outform", "DER", input=_key())).decode()
    zone = {
        "test._domainkey.example.org": f"v=DKIM1; k=rsa; p={public}",
        "example.org": f"v=spf1 ip4:{FROM_HOME[1]} -all",
        "_dmarc.example.org": "v=DMARC1; p=reject",
    }
    site.maildir(ANN).add(sent(FRIEND), ".Sent", "S")
    site.night()

    def start(checker, trust):
        address = stack.enter_context(checker(site.path, stack.enter_context(dns_server(zone))))
        config = f'[trust]\nauthserv_id = "{ID}"\n{trust}\n'
        daemon = start_daemon(listeners=("milter", "spamd"), store=site.store, config=config)
        postfix = start_postfix(f"{XCLIENT}smtpd_milters = inet:{address}, inet:{daemon.address['milter']}")

        def send(raw, client):
            assert_the_same_when_stored(daemon, stored := through(postfix, raw, client))
            return verdict(stored)

        return send

    with ExitStack() as stack:
        yield start


FORGED_RESULTS = (
    f"Authentication-Results: {ID}; dkim=pass header.d=example.org; not well = formed (\n"
    + f"Authentication-Results: {ID}; dmarc=pass header.from=example.org\n"
    + results("pass", "example.org")
).replace("\n", "\r\n")


def test_behind_opendkim(behind):
    send = behind(opendkim, 'checks = ["dkim"]')
    assert send(signed(letter()), FROM_ELSEWHERE) == "No correspondent"
    for raw in (letter(), signed(letter()) + b"changed\r\n", b"DKIM-Signature: x\r\n" + letter()):
        assert send(FORGED_RESULTS.encode() + raw, FROM_ELSEWHERE) == "Yes"


def test_behind_rspamd(behind):
    send = behind(rspamd, "upstream = true")
    assert send(letter("X-Unwanted: 1\n"), FROM_HOME) == "No correspondent"
    assert send(signed(letter()), FROM_ELSEWHERE) == "No correspondent"
    assert send(FORGED_RESULTS.encode() + letter(), FROM_ELSEWHERE) == "Yes forged-sender"
    assert send(mail("x@other.example", "", more="X-Unwanted: 1\n"), FROM_ELSEWHERE) == "Yes upstream"
