"""Shows what the filter sees of each message, as one line of JSON. It needs no store.

PATH is a message file, a directory of them, a Maildir, an mbox, or - for standard input.

  subject, text    what every mail client shows
  doubtful         what only some show; it can raise a score, but never lower it
  links            the hosts that the message links to
  doubtful_links   those of them that only some clients show
  terms            what is scored, named as by `check --explain`

examples:
  milterd read message.eml
  milterd read /var/vmail/example.com/ann/Maildir/.Junk | jq -r '.links[]'
"""

import argparse
import json

from milterd.cli.terminal import Problems
from milterd.core.delivery import Delivery
from milterd.core.settings import Settings
from milterd.core.text.terms import named_terms
from milterd.mailboxes.paths import SourceError, read_paths
from milterd.scoring.reading import read_deliveries


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    problems, count = Problems(), 0
    for mail in read_paths(arguments.paths, problems.report):
        message = read_deliveries([Delivery(mail.raw)], settings)[0].message
        row = {
            "source": mail.source,
            "subject": message.written_subject,
            "text": message.body,
            "doubtful": message.doubtful,
            "links": [*message.links, *message.doubtful_links],
            "doubtful_links": [*message.doubtful_links],
            "terms": [*named_terms(message).values(), *(f"sign:{name}" for name in message.signs or ())],
        }
        print(json.dumps(row))
        count += 1
    if not count and not problems.count:
        raise SourceError(f"no messages in {', '.join(arguments.paths)}")
    return problems.exit_status
