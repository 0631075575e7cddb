"""Builds milterd's stores and Maildirs for the benchmarks."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.mail import Mail, write_files
from bench.measuring import BenchError, Run, run
from milterd.core.settings import Learning
from milterd.store.database import Store, Table, key_of
from milterd.store.records import unpack_model

FULL_SIZE = 0.9 * Learning().overlay_bytes
RULES = 100
CONFIG = '[trust]\nauthserv_id = "mx.example.com"\ndomains = ["example.com"]\n'  # for the daemon
RECORDS_A_COMMIT = 2000
ONE_CORE = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)))  # to put `before` a command
MILTERD = Path(sys.executable).with_name("milterd")


def address(number: int) -> str:
    return f"user{number}@example.com"


USER = address(0)


def milterd(command: str, store: Path, *arguments: object, before: Sequence[object] = ()) -> Run:
    """With default settings, whatever this host's config says."""
    return run(*before, MILTERD, command, "--config", os.devnull, "--store", store, *arguments)


def train(store: Path, mail_directory: Path, *arguments: object) -> Run:
    return milterd(
        "train", store, *arguments, "--ham", mail_directory / "ham", "--spam", mail_directory / "spam"
    )


def read_into_cache(store: Path) -> None:
    """Some virtual machines drop idle pages within seconds, and reading them back would be timed."""
    os.sync()
    with open(store / "data.mdb", "rb", buffering=0) as file:
        buffer = bytearray(1 << 20)
        while file.readinto(buffer):
            pass


def model_of(store: Path, user: str = USER) -> bytes:
    with Store(str(store)) as opened, opened.read() as transaction:
        return bytes(transaction.get(Table.MODELS, key_of(user)) or b"")


def personal_store(store: Path, mail_directory: Path, mailboxes: int = 1) -> Path:
    """The site and USER learn the mail. The other mailboxes each get their own copy of USER's model.

    There are rules and correspondents too.
    """
    train(store, mail_directory)
    train(store, mail_directory, "--user", USER)
    milterd("allow", store, *(f"partner{number}.example" for number in range(RULES)))
    milterd("block", store, "--user", USER, "nuisance.example")
    model = model_of(store)
    senders = len(unpack_model(model).senders) if model else 0
    if len(model) - senders < FULL_SIZE or not senders:
        raise BenchError(f"the personal model has {len(model)} bytes, {senders} for senders: learn more mail")
    with Store(str(store)) as opened:
        for start in range(1, mailboxes, RECORDS_A_COMMIT):
            keys = [key_of(address(n)) for n in range(start, min(start + RECORDS_A_COMMIT, mailboxes))]
            opened.write(
                lambda transaction, keys=keys: [transaction.put(Table.MODELS, k, model) for k in keys]
            )
    return store


def delivered_files(directory: Path, mails: Iterable[Mail]) -> list[Path]:
    """As a mailbox holds them, the spam with a filter's flag."""
    flagged = (m._replace(raw=b"X-Spam-Flag: YES\r\n" + m.raw) if m.is_spam else m for m in mails)
    return write_files(directory, flagged)


def template_of(root: Path) -> str:
    return f"{root}/%d/%n"


def maildir_of(root: Path, number: int) -> Path:
    return root / "example.com" / f"user{number}"


def fill(maildir: Path, files: Iterable[Path], part: str = "cur") -> None:
    """With hard links. Spam goes to Junk. Of the ham in cur/, all is read and one in ten is answered."""
    for folder in ("", ".Junk", ".Sent", ".Trash"):
        for each in ("cur", "new", "tmp"):
            os.makedirs(f"{maildir}/{folder}/{each}", exist_ok=True)
    for number, file in enumerate(map(str, files)):
        is_spam = os.path.dirname(file).endswith("/spam")
        flags = "" if part == "new" else ":2," if is_spam else ":2,S" if number % 10 else ":2,RS"
        os.link(file, f"{maildir}/{'.Junk' * is_spam}/{part}/{part}{number}.M1P1.mx.example.com{flags}")
