"""A trained store in which Alice wants the sailing newsletter and Bob does not."""

import atexit
import random
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

from tests.servers.milterd import run_milterd

ALICE, BOB, CAROL = "alice@example.com", "bob@example.com", "carol@example.com"  # Carol has no model
TOPICS = {
    "work": "agenda budget meeting minutes quarter review draft schedule office report deadline project",
    "pills": "cheap pills pharmacy discount winner prize casino bonus unsubscribe miracle cure bargain",
    "sailing": "regatta harbour spinnaker mooring skipper keel tide anchor dinghy marina rudder buoy",
    "garden": "compost seedling trellis mulch pruning orchard tulip greenhouse spade hedge bulb sprout",
}


def mail(topic, number=0):
    words = random.Random(f"{topic}{number}").sample(TOPICS[topic].split(), 10)
    return (
        f"From: {topic}@{topic}.example\r\nTo: list@example.com\r\nSubject: {' '.join(words[:3])}\r\n"
        f"Date: Mon, 5 Jan 2026 10:00:00 +0000\r\nMessage-ID: <{number}@{topic}.example>\r\n\r\n"
        f"{' '.join(words)} item{number}\r\n"
    ).encode()


HAM, SPAM, NEWSLETTER = mail("work", 999), mail("pills", 999), mail("sailing", 999)


def values(message, name):
    """Of the headers of this name."""
    head = re.split(rb"\n\r?\n", message, maxsplit=1)[0].decode(errors="replace")
    return [value.strip() for value in re.findall(rf"(?im)^{name}[ \t]*:(.*)", head)]


def is_flagged(message):
    return values(message, "X-Spam-Flag") == ["YES"]


def copy_of_store(directory):
    return shutil.copytree(_trained_store(), directory / "store")


@cache
def _trained_store():
    directory = Path(tempfile.mkdtemp(prefix="milterd-"))
    atexit.register(shutil.rmtree, directory)
    for topic in TOPICS:
        (directory / topic).mkdir()
        for number in range(60):
            (directory / topic / f"{number}.eml").write_bytes(mail(topic, number))
    for lessons in (
        "--ham work --spam pills",
        f"--user {ALICE} --ham work sailing --spam pills",
        f"--user {BOB} --ham work --spam pills sailing",
    ):
        run_milterd("train", "--store", "store", *lessons.split(), cwd=directory)
    return directory / "store"
