"""Made-up mail on a few topics, written out in each corpus format."""

import random
from zlib import crc32


def text_of(topic, number):
    """Mostly words of the topic, among words that all mail has."""
    chance = random.Random(f"{topic} {number}")
    return " ".join(
        chance.choice([topic, topic, "any"]) + chance.choice("abcdefghijklmnopqrst") for _ in range(24)
    )


def mail_of(topic, number, headers=""):
    return f"{headers}Subject: {text_of(topic, -number)[:30]}\n\n{text_of(topic, number)}\n"


def numbers_of(topic, number):
    return [crc32(word.encode()) % 10_000 for word in text_of(topic, number).split()]


def labelled(each, start=0):
    """(is_spam, topic, number), sorted by class."""
    return [(topic == "pills", topic, n) for topic in ("work", "pills") for n in range(start, start + each)]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


def svmlight(path, each, start=0):
    lines = (
        " ".join(["1" if spam else "-1", *(f"{word}:1" for word in sorted(set(numbers_of(topic, n))))]) + "\n"
        for spam, topic, n in labelled(each, start)
    )
    return write(path, "".join(lines))


def ham_and_spam(folder, each, start=0, headers=lambda is_spam, number: ""):
    for spam, topic, n in labelled(each, start):
        write(folder / ("spam" if spam else "ham") / f"{n:04}.eml", mail_of(topic, n, headers(spam, n)))
    return folder


def pu(folder):
    for spam, topic, n in labelled(30):
        name = f"part{n % 10 + 1}/{n}{'spmsg' if spam else 'legit'}{n}.txt"
        write(folder / name, f"Subject: {n}\n\n{' '.join(map(str, numbers_of(topic, n)))}\n")
    return str(folder)


def genspam(stem, suffix, each, start=0):
    form = (
        "<MESSAGE>\n<MESSAGE_BODY>\n^ {}\n</MESSAGE_BODY>\n</MESSAGE>\n"
        if suffix == "ems"
        else "SUBJECT: {}\n"
    )
    for label, topic in (("GEN", "work"), ("SPAM", "pills")):
        text = "".join(form.format(text_of(topic, n)) for n in range(start, start + each))
        write(stem.with_name(f"{stem.name}_{label}.{suffix}"), text)
