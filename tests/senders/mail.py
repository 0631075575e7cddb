"""Made-up mail with the headers that a server leaves on it."""

from itertools import count

from milterd.core.delivery import Client, Delivery, Envelope
from milterd.core.senders.sender import Sender
from milterd.core.settings import Trust
from milterd.core.text.reading import read_message
from tests.sites import message

ID = "mx.example.com"
CHECKED = Trust(ID, ("example.com",))
BOB = "Bob Miller <bob@partner.example>"
_serial = count()


def hop(name, address, protocol="ESMTPS", by=ID):
    return (
        f"Received: from {name} ({name} [{address}])\n"
        f"\tby {by} (Postfix) with {protocol} id 4F{next(_serial)}\n"
        "\tfor <ann@example.com>; Mon,  5 Jan 2026 10:00:00 +0000 (UTC)\n"
    )


def results(result, domain="partner.example"):
    """As rspamd writes them."""
    dkim = f"dkim=pass header.d={domain}" if result == "pass" else "dkim=none"
    spf = f"spf={result} smtp.mailfrom=x@{domain}"
    return f"Authentication-Results: {ID};\n\t{dkim};\n\t{spf};\n\tdmarc={result} header.from={domain}\n"


HOME = hop("out.partner.example", "203.0.113.5")
ELSEWHERE = hop("vps.evil.example", "198.51.100.66")


def mail(author=BOB, trace=HOME, topic="work", more="", to="ann@example.com", text=None):
    """`topic` picks the words: the `site` fixture has learned that 'pills' is spam."""
    number = 1000 + next(_serial)
    head = f"{trace}From: {author}\nTo: {to}\n{more}"
    if "Message-ID" not in more:
        head += f"Message-ID: <{number}@mail.example>\n"
    return (head + (text or message(topic, number).decode().split("\n", 2)[2])).encode()


def sent(to, more=""):
    return mail("Ann Archer <ann@example.com>", "", more=more, to=to, text=f"\nLetter {next(_serial)}\n")


def sender_of(raw, trust=CHECKED, connection=None, envelope=None):
    raw = raw.encode() if isinstance(raw, str) else raw
    return Sender(Delivery(raw, Envelope(envelope), connection or Client()), read_message(raw).fields, trust)
