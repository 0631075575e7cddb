"""What the content filter learns of a message's origin."""

import pytest

from milterd.core.delivery import Client, Envelope
from milterd.core.settings import Settings, Trust
from milterd.lmtp.origin import delivery_of
from milterd.lmtp.wire import Path

XFORWARD = {"ADDR": "IPV6:2001:DB8::1", "NAME": "[UNAVAILABLE]", "HELO": "a+2Bb", "IDENT": "4AB"}
SETTINGS = Settings(trust=Trust(domains=("example.com",)))


def trace(protocol, queue_id="4AB", helo="a"):
    text = f"Received: from {helo} (b [::1])\r\n\t(using TLSv1.3)\r\n"
    return f"{text}\tby mx (Postfix) with {protocol} id {queue_id}\r\n\tfor <c>; today\r\n".encode()


def delivery(raw, sender="a@example.org", recipient="b@example.net", parameters=()):
    return delivery_of(XFORWARD, Path(sender, []), [Path(recipient, list(parameters))], raw, SETTINGS)


def test_the_client_and_the_envelope_come_from_xforward():
    found = delivery(trace("ESMTP"))
    assert found.connection == Client("2001:db8::1", "", "a+b", False, "mx")
    assert found.envelope == Envelope("a@example.org", ("b@example.net",), "4AB")


@pytest.mark.parametrize(
    ("raw", "is_ours"),
    [
        (trace("ESMTPSA"), True),
        (b"DKIM-Signature: v=1;\r\n\tb=x\r\n" + trace("UTF8SMTPA"), True),
        (b"Received: by mx (Postfix, from userid 33)\r\n\tid 4AB; today\r\n", True),
        (trace("ESMTPS"), False),
        (trace("ESMTPSA", "4AC"), False),
        (trace("ESMTP") + trace("ESMTPSA"), False),
        (trace("ESMTP", helo="by mx (Postfix) with ESMTPSA id 4AB"), False),
        (b"Subject: in the body\r\n\r\n" + trace("ESMTPSA"), False),
    ],
)
def test_only_postfixs_own_header_shows_a_login(raw, is_ours):
    assert delivery(raw).connection.is_ours == is_ours


@pytest.mark.parametrize("raw", [b"Subject: removed\r\n", b"Received: by mx (Postfix) id 4AB; today\r\n"])
def test_where_that_header_is_hidden_the_addresses_decide(raw):
    assert delivery(raw, "ann@example.com").connection.is_ours
    assert not delivery(raw).connection.is_ours
    assert not delivery(raw, "ann@example.com", "bob@example.com").connection.is_ours
    assert not delivery(raw, "ann@example.com", parameters=["ORCPT=rfc822;to@example.com"]).connection.is_ours
