"""A small site whose mail is all generated: Maildirs with a month of ham and spam."""

import os
import random
import time

from tests.servers.milterd import run_milterd

DAY = 86400
COMMON = "the a to and of you for is on this with your please today new our we have now time"
WORK = "meeting agenda draft budget review minutes patch release schedule lunch report thanks notes"
SELLING = "winner cheap pills casino loan offer unsubscribe prize free guaranteed click million"


def message(chance, is_spam, subject=None, sender=None):
    """Some of each class borrow many words from the other."""
    own, other = map(str.split, (SELLING, WORK) if is_spam else (WORK, SELLING))
    words = chance.sample(own, chance.randint(3, 8)) + chance.sample(other, int(chance.expovariate(0.9)) % 6)
    words += [*chance.choices(COMMON.split(), k=20), f"ref{chance.randrange(10**6)}"]
    subject = subject or " ".join(words[:2])
    sender = sender or f"sender{chance.randrange(50)}@example.org"
    chance.shuffle(words)
    return f"From: {sender}\nSubject: {subject}\n\n{' '.join(words)}\n".encode()


def deliver(maildir, raw, folder="", flags="", days_ago=0.0):
    for part in ("cur", "new", "tmp"):
        (maildir / folder / part).mkdir(parents=True, exist_ok=True)
    arrived = time.time() - days_ago * DAY
    path = maildir / folder / "cur" / f"{arrived:.6f}.{os.urandom(4).hex()}.mx:2,{flags}"
    path.write_bytes(raw)
    os.utime(path, (arrived, arrived))
    return path


def make_site(directory, users=2, messages=60):
    """Trains directory/store, fills the Maildirs, and returns their template."""
    chance = random.Random(0)
    for label in ("ham", "spam"):
        for _ in range(100):
            deliver(directory / label, message(chance, label == "spam"))
    run_milterd(
        "train", "--store", directory / "store", "--ham", directory / "ham", "--spam", directory / "spam"
    )
    for user in range(users):
        maildir = directory / f"mail/example.com/user{user}"
        for _ in range(int(messages * chance.uniform(0.7, 1.3) ** 2)):
            is_spam, age = chance.random() < 0.35, chance.uniform(0, 30)
            if is_spam:
                flag = b"X-Spam-Flag: YES\n" if chance.random() < 0.97 else b""
                deliver(maildir, flag + message(chance, True), ".Junk", days_ago=age)
            else:
                deliver(
                    maildir, message(chance, False), flags=chance.choice(["", "S", "S", "RS"]), days_ago=age
                )
    return f"{directory}/mail/%d/%n"
