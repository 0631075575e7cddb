"""False alarms of the impersonation checks on real ham, and what the work on senders costs a message.

    python -m bench.senders CORPUS_DIR [--show]

Each stream of ham is one mailbox, read in the order of arrival. Its user keeps everything, and answers
every twelfth message. The table is rebuilt after every 20 messages. A list's mail is
counted twice: as its subscriber gets it, and as the list's own server got it, with that server's checks.
"""

import argparse
import email.utils
import time
from collections import Counter
from pathlib import Path

import numpy as np

from milterd.core.delivery import Delivery
from milterd.core.evidence import Evidence
from milterd.core.models.types import Lesson
from milterd.core.senders.domains import own_domains
from milterd.core.senders.findings import Case, finding_for
from milterd.core.senders.known import Known
from milterd.core.senders.origin import origin_names
from milterd.core.senders.record import record_of
from milterd.core.senders.sender import Sender
from milterd.core.senders.table import table_of
from milterd.core.settings import Learning, Trust
from milterd.core.text.reading import read_message

A_DAY = 20
ALARMS = ("forged-sender", "look-alike", "borrowed-name")
OZLABS = ("112.213.38.117", "203.11.71.2", "2404:9400::/32", "2401:3900:2:1::3")
STREAMS = {
    "SpamAssassin corpus": (
        "spamassassin/*/ham",
        Trust(domains=("jmason.org", "taint.org", "slashnull.org")),
    ),
    "server": ("today/server/ham", Trust("hotel.baddomain.com", ("baddomain.com",), ("23.95.222.152",))),
    "server, relay not named": ("today/server/ham", Trust("juliett.baddomain.com", ("baddomain.com",))),
    "erofs, subscriber": ("today/lists/erofs/ham", Trust(domains=("lfdr.de",))),
    "erofs, list server": ("today/lists/erofs/ham", Trust("lists.ozlabs.org", ("lists.ozlabs.org",), OZLABS)),
    "nvdimm, subscriber": ("today/lists/nvdimm/ham", Trust(domains=("lfdr.de",))),
    "nvdimm, list server": (
        "today/lists/nvdimm/ham",
        Trust(None, ("lists.01.org",), ("198.145.21.10", "2001:19d0:306:5::1")),
    ),
    "industrypack, subscriber": ("today/lists/industrypack/ham", Trust(domains=("lfdr.de",))),
    "usrp-users, subscriber": ("modern-ham", Trust("mail.lfdr.de", ("lfdr.de",))),
    # Without its domain, which the list wrote into From only after the mail had arrived.
    "usrp-users, list server": ("modern-ham", Trust("mm2.emwd.com", (), ("172.104.30.75",))),
}


def arrival_time(message):
    received = next((value for name, value in message.fields if name == "received"), "")
    date = email.utils.parsedate_tz(received.rpartition(";")[2].strip())
    return email.utils.mktime_tz(date) if date else 0


def live(messages, trust, show):
    """The reasons that the messages get, and the CPU seconds that finding them takes."""
    reasons, lessons, seconds, domains = Counter(), [], 0.0, own_domains(trust.domains)
    for start in range(0, len(messages), A_DAY):
        known = Known(table_of(lessons[-Learning().ledger_messages :]))
        for message in messages[start : start + A_DAY]:
            started = time.process_time()
            sender = Sender(Delivery(b""), message.fields, trust)
            origin_names(sender, message.links)
            finding = finding_for(Case(sender, message.links, False, None, ()), known, domains)
            seconds += time.process_time() - started
            reasons.update(finding.reasons)
            if show and set(finding.reasons) & set(ALARMS):
                print("   ", *finding.reasons, sender.name, sender.address, sender.checks.result, sender.hop)
            lessons.append(
                Lesson(
                    np.empty(0, np.uint32),
                    Evidence.KEPT if len(lessons) % 12 else Evidence.ENGAGED,
                    sender=record_of(sender),
                )
            )
    return reasons, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--show", action="store_true", help="print each alarm")
    arguments = parser.parse_args()
    columns = (*ALARMS, "correspondent")
    print(f"| mailbox | ham | {' | '.join(columns)} | CPU µs a message |\n|---|---|---|---|---|---|---|")
    for name, (pattern, trust) in STREAMS.items():
        messages = [
            read_message(path.read_bytes()) for path in sorted(arguments.corpora.glob(f"{pattern}/*"))
        ]
        reasons, seconds = live(sorted(messages, key=arrival_time), trust, arguments.show)
        counts = " | ".join(str(reasons[column]) for column in columns)
        print(f"| {name} | {len(messages)} | {counts} | {seconds / len(messages) * 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    main()
