"""The benchmarks' mail: corpora split into a part to learn and a part to time, and made-up mail."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from email.message import EmailMessage
from email.policy import SMTP
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import NamedTuple

from bench.measuring import BenchError
from milterd.core.text.reading import read_message

CORPORA = {  # name: where its ham and its spam are
    "old": ("spamassassin/*/ham", "spamassassin/*/spam"),
    "modern": ("modern-ham", "modern-spam"),
    "today": ("today/**/ham", "today/**/spam"),
}
SIZES = {"1KB": 1000, "100KB": 100_000, "10MB": 10_000_000}
MAX_TEXT = 15_000  # of a made-up message; the rest is its HTML and an attachment
PARAGRAPH = '<tr><td style="padding:8px 24px;font:14px Arial,sans-serif;color:#333"><p>{}</p></td></tr>\n'


class Mail(NamedTuple):
    raw: bytes  # with CRLF
    is_spam: bool


Feed = Iterator[list[Mail]]  # the mail of one round after another


class Corpus(NamedTuple):
    to_learn: list[Mail]
    to_time: list[Mail]


def load(directory: Path, name: str, learned: int) -> Corpus:
    """`name` is one of CORPORA, or a directory with ham/ and spam/. At most half is to be learned."""
    root, places = (directory, CORPORA[name]) if name in CORPORA else (Path(name), ("ham", "spam"))
    classes = [sorted(p for p in root.glob(f"{place}/**/*") if p.is_file()) for place in places]
    for place, paths in zip(places, classes, strict=True):
        if len(paths) < 2:
            raise BenchError(f"found too few messages in {root / place}")
        Random(0).shuffle(paths)
    if name == "modern":  # two separate collections, whose sizes say nothing about a real mix
        classes = [paths[: min(map(len, classes))] for paths in classes]
    spread = sorted(
        (n / len(paths), kind, p) for kind, paths in enumerate(classes) for n, p in enumerate(paths)
    )
    mails = [Mail(_for_wire(path.read_bytes()), bool(kind)) for _, kind, path in spread]
    cut = min(learned, len(mails) // 2)
    return Corpus(mails[:cut], mails[cut:])


def _for_wire(raw: bytes) -> bytes:
    """Without what an earlier filter said, which would pass for this one's verdict."""
    lines = re.sub(rb"\AFrom .*\n", b"", raw).replace(b"\r\n", b"\n").removesuffix(b"\n") + b"\n"
    head, gap, body = lines.partition(b"\n\n")
    head = re.sub(rb"(?i)\nX-Spam[\w-]*:.*(\n[ \t].*)*", b"", b"\n" + head)[1:]
    return (head + gap + body).replace(b"\n", b"\r\n")


def repeated(mails: Sequence[Mail], count: int) -> list[Mail]:
    """So many. A repeat gets a word of its own in its Subject, so that no learner skips it as known."""
    return [
        mail._replace(raw=_with_word(mail.raw, b"copy%d" % number)) if number >= len(mails) else mail
        for number, mail in enumerate(islice(cycle(mails), count))
    ]


def feed_of(mails: Sequence[Mail], count: int) -> Feed:
    """So many a round. None comes again before all have come."""
    endless = cycle(mails)
    while True:
        yield list(islice(endless, count))


def _with_word(raw: bytes, word: bytes) -> bytes:
    marked, found = re.subn(rb"(?im)^Subject:", b"Subject: " + word, raw, count=1)
    return marked if found else b"Subject: %b\r\n%b" % (word, raw)


def made_up(source: Sequence[Mail], size: int, count: int) -> Feed:
    """So many new messages a round, of about `size` bytes: ham and spam in turn, in real ones' words."""
    chance, words = Random(size), {False: [], True: []}
    for mail in source[:600]:
        words[mail.is_spam] += re.findall(r"\b[A-Za-z]{1,15}\b", read_message(mail.raw).body)[:300]
    while True:
        kinds = islice(cycle((False, True)), count)
        yield [Mail(_composed(chance, words[is_spam], size), is_spam) for is_spam in kinds]


def _composed(chance: Random, words: list[str], size: int) -> bytes:
    """Plain text below 5 KB; above it also HTML, and from 50 KB an attachment that makes up the size."""

    running_text = islice(cycle(words), chance.randrange(len(words)), None)

    def phrase(length: int) -> str:
        return " ".join(islice(running_text, length))

    message = EmailMessage(SMTP.clone(max_line_length=200))
    message["From"], message["To"] = f"sender{chance.getrandbits(32)}@example.org", "user@example.com"
    message["Subject"], message["Date"] = phrase(5), "Mon, 06 Jan 2025 10:00:00 +0000"
    message["Message-ID"] = f"<{chance.getrandbits(64):x}@example.org>"
    text, length = "", size - 320 if size < 5000 else min(size * 0.3, MAX_TEXT)
    while len(text) < length:
        text += phrase(12) + "\n"
    message.set_content(text[: int(length)])
    if size >= 5000:
        rows = "".join(map(PARAGRAPH.format, text.splitlines()))
        link = '<a href="https://www.example.org/more">More</a>'
        message.add_alternative(f"<html><body><table>{rows}</table>{link}</body></html>", "html")
    if size >= 50_000:
        message.policy = SMTP
        filling = chance.randbytes((size - len(message.as_bytes())) * 57 // 78)
        message.add_attachment(filling, "image", "jpeg", filename="photo.jpg")
    return message.as_bytes()


def write_files(directory: Path, mails: Iterable[Mail]) -> list[Path]:
    """Into ham/ and spam/, with LF as in a Maildir. Returns the files, in order."""
    paths = []
    for name in ("ham", "spam"):
        os.makedirs(directory / name)
    for number, mail in enumerate(mails):
        paths.append(directory / ("spam" if mail.is_spam else "ham") / f"{number:06}")
        paths[-1].write_bytes(mail.raw.replace(b"\r\n", b"\n"))
    return paths
