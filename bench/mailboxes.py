"""Times the nightly job from files and over IMAP, and corrections through Dovecot and spamc.

One user has a mailbox of real mail in a real Dovecot. The nights are CPU time of milterd alone, beside
what `check` takes on the same new messages. The moves are the time for which the mail client waits.

example: python -m bench.mailboxes CORPUS_DIR
"""

import shutil
import time
from argparse import Namespace
from pathlib import Path
from statistics import median

from bench import mail
from bench.mail import Mail
from bench.measuring import BenchError, exit_after, figure, parser_of, print_head, print_row, run
from bench.stores import ONE_CORE
from tests.servers.dovecot import MAIL_USER, VERSIONS, Dovecot
from tests.servers.milterd import MILTERD, Daemon
from tests.servers.process import open_directory

USER = "ann@example.com"
SINGLE_MOVES, LESSONS = 5, 9


def put(dovecot: Dovecot, mails: list[Mail]) -> None:
    for folder, is_spam in (("INBOX", False), ("Junk", True)):
        with dovecot.imap(USER, folder) as client:
            for each in mails:
                if each.is_spam == is_spam:
                    client.append(folder, "(\\Seen)", None, each.raw)
    time.sleep(1.1)  # until the folders' time stamps can be trusted


def time_nights(directory: Path, dovecot: Dovecot, old: list[Mail], new: list[Mail]) -> None:
    sources = {"files": f'mailboxes.template = "{dovecot.maildirs}"', "imap": dovecot.imap_settings([USER])}
    commands = {
        name: (*MILTERD, "--config", directory / f"{name}.toml", "--store", directory / name)
        for name in sources
    }
    for name, config in sources.items():
        (directory / f"{name}.toml").write_text(config)
    print_head("night", "files, s", "IMAP, s", "check, s")
    for title, mails in (("first", old), ("busy", new), ("quiet", [])):
        put(dovecot, mails)
        nights = [run(*command, "personalize", "--all") for command in commands.values()]
        if len({night.output.split()[1] for night in nights}) > 1:
            raise BenchError(f"the two nights read different mail: {[night.output for night in nights]}")
        mail.write_files(directory / title, mails)
        check = (
            [run(*ONE_CORE, *commands["files"], "check", "--user", USER, directory / title)] if mails else []
        )
        print_row(f"{title}, {len(mails):,} messages", *(figure(each.cpu) for each in (*nights, *check)))


def time_moves(directory: Path, dovecot: Dovecot, many: int, unseen: list[Mail]) -> None:
    arguments = ("--spamd-tell", f"unix:{directory}/tell.sock")
    config, store = (
        f'listen.tell_group = "{MAIL_USER}"',
        shutil.copytree(directory / "files", directory / "served"),
    )
    with Daemon(directory, *arguments, config=config, store=store) as daemon, dovecot.imap(USER) as client:

        def seconds(count: int) -> float:
            time.sleep(0.7)  # ends the run of moves before
            started = time.perf_counter()
            client.xatom("MOVE", f"1:{count}", "Junk")
            return time.perf_counter() - started

        singles = sorted([seconds(1) for _ in range(SINGLE_MOVES + 1)][1:])  # the first loads the learner
        lot = seconds(many)
        daemon.wait_for_log("action=learn_spam", SINGLE_MOVES + 1 + many)
        time.sleep(1.5)  # for the refit that follows
        lessons = [_tell(directory, each.raw) for each in unseen[:LESSONS]]
    print_head("correction", "wait, s")
    print_row("one message moved into Junk (median)", figure(singles[SINGLE_MOVES // 2]))
    print_row(f"{many:,} at once", figure(lot))
    print_row("`spamc -L`, with its refit (median)", figure(median(lessons)))


def _tell(directory: Path, raw: bytes) -> float:
    (file := directory / "lesson").write_bytes(raw)
    with file.open() as message:
        result = run("spamc", "-U", directory / "tell.sock", "-u", USER, "-L", "spam", stdin=message)
    if "successfully" not in result.output:
        raise BenchError(f"spamc says: {result.output}")
    return result.wall


def main(options: Namespace) -> None:
    corpus = mail.load(options.corpora, "old", options.messages)
    with (
        open_directory() as directory,
        Dovecot(tell_socket=directory / "tell.sock", version=options.dovecot, master=True) as dovecot,
    ):
        time_nights(directory, dovecot, corpus.to_learn, corpus.to_time[: options.new])
        time_moves(directory, dovecot, options.moved, corpus.to_time[options.new :])


if __name__ == "__main__":
    parser = parser_of(
        __doc__,
        messages=(2500, "in the mailbox on the first night"),
        new=(500, "messages on the busy night"),
        moved=(500, "messages moved at once"),
    )
    parser.add_argument("corpora", type=Path, metavar="CORPUS_DIR")
    parser.add_argument("--dovecot", choices=VERSIONS, default=VERSIONS[0])
    exit_after(lambda: main(parser.parse_args()))
