"""Proves Dovecot's part with one probe: it is filed into Junk, rescued, junked and deleted.

The probe goes through a trial Dovecot, the installed scripts and the running daemon, into the store.
"""

import grp
import imaplib
import os
import pwd
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from milterd.admin.dovecot import Dovecot, find_dovecot
from milterd.admin.dovecot_probe import lesson_of_probe
from milterd.admin.dovecot_sieve import learning_script, quoted
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.doctor.dovecot_trial import Trial, trial_of
from milterd.doctor.findings import Finding, Installation
from milterd.mailboxes.roles import INBOX, USUAL, Role, role_of, role_of_flags
from milterd.mailboxes.template import paths_matching
from milterd.store.faults import open_store

INSTALL = "run 'milterd setup', and follow its step for Dovecot"
UNKNOWN_FOLDER = "milterd-doctor"  # stands for a Trash in a language that we do not know
NOBODY = 65534


def check_dovecot(installation: Installation) -> Iterator[Finding]:
    if (dovecot := find_dovecot(installation.dovecot_directory)) is None:
        return
    settings, socket = installation.settings, installation.endpoints.get("spamd_tell")
    yield from _check_folder_names(dovecot, settings)
    if not any(value.endswith(("file-spam.sieve", "learn.sieve")) for value in dovecot.values.values()):
        yield Finding("warn", "it has none of milterd's scripts, so it reports no moves", INSTALL)
    elif os.geteuid():
        yield Finding("warn", "only root can try it out", "run this as root")
    else:
        yield from _check_script(dovecot, settings)
        with trial_of(dovecot, *_mail_account(dovecot, settings, socket and socket.path)) as trial:
            yield from _try_out(trial, dovecot, settings, can_learn=socket is not None)


def _check_folder_names(dovecot: Dovecot, settings: Settings) -> Iterator[Finding]:
    """Files show no special-use flags."""
    for name, flags in dovecot.special_use.items() if not settings.imap.server else ():
        if (role := role_of_flags(flags)) is not None and role != role_of([name], settings.mailboxes):
            problem = f"its folder {name} is {' '.join(flags)}, which the nightly job cannot tell by the name"
            yield Finding("warn", problem, f'set mailboxes.{role.name.lower()} = ["{USUAL}", {quoted(name)}]')


def _check_script(dovecot: Dovecot, settings: Settings) -> Iterator[Finding]:
    for value in dovecot.values.values():
        path = Path(value.removeprefix("file:"))
        if path.name == "learn.sieve" and path.is_file():
            if path.read_text("utf-8", "replace") != learning_script(settings.mailboxes):
                yield Finding("warn", f"{path} has other folder names than the nightly job", INSTALL)
            return


def _try_out(trial: Trial, dovecot: Dovecot, settings: Settings, can_learn: bool) -> Iterator[Finding]:
    message_id = f"<{secrets.token_hex(8)}@milterd.invalid>"
    trial.deliver(
        f"X-Spam-Flag: YES\r\nMessage-ID: {message_id}\r\nSubject: doctor\r\n\r\nA probe.\r\n".encode()
    )
    with trial.imap() as imap:
        folder, flags = _folder_with_mail(imap)
        if role_of([folder], settings.mailboxes, flags) != Role.JUNK:
            yield Finding("FAIL", f"spam is filed into {folder}, not Junk{trial.last_error()}", INSTALL)
            return
        yield Finding("ok", f"Dovecot {dovecot.version} files spam into {folder}")
        if not can_learn:
            fix = "set listen.spamd_tell, as docs/dovecot.md shows"
            yield Finding(
                "warn", "moves are learned only at night, since milterd has no socket for them", fix
            )
            return
        unknown = dovecot.prefix + UNKNOWN_FOLDER
        imap.create(quoted(unknown))
        for source, target, is_spam in (
            (folder, INBOX, False),
            (INBOX, folder, True),
            (folder, unknown, True),
        ):
            imap.select(quoted(source))
            imap.uid("MOVE", "1:*", quoted(target))
            with open_store(settings.store) as store:
                if lesson_of_probe(store, message_id) is not is_spam:
                    yield _failed_move(trial, source, target, target == unknown, settings)
                    return
    yield Finding(
        "ok", "moves into and out of Junk reach the daemon and its store, and deleting is no rescue"
    )


def _failed_move(trial: Trial, source: str, target: str, is_deletion: bool, settings: Settings) -> Finding:
    if is_deletion:
        return Finding("FAIL", "deleting spam into an unknown folder teaches it as wanted mail", INSTALL)
    error = trial.last_error()
    problem = f"a move from {source} to {target} did not reach the store {settings.store}{error}"
    fix = "see that spamc is installed, and that listen.tell_group is a group of Dovecot's mail processes"
    return Finding("FAIL", problem, fix if error else f"{INSTALL}; is that the daemon's store?")


def _folder_with_mail(imap: imaplib.IMAP4) -> tuple[str, list[str]]:
    """Its name and its flags."""
    for line in imap.list()[1]:
        if isinstance(line, bytes) and (found := re.fullmatch(r'\((.*?)\) \S+ "?(.*?)"?', line.decode())):
            outcome, [count] = imap.select(quoted(found[2]))
            if outcome == "OK" and count != b"0":
                return found[2], found[1].split()
    return "no folder", []


def _mail_account(dovecot: Dovecot, settings: Settings, socket: str | None) -> tuple[int, int]:
    """The user and group of Dovecot's mail processes: by its config, or by who owns a mailbox.

    Where only a user database knows them, the socket's group is taken to be right.
    """
    user, group = (dovecot.of_users(name) for name in ("uid", "gid"))
    with suppress(KeyError):
        uid = int(user) if user.isdigit() else pwd.getpwnam(user).pw_uid
        return uid, int(group) if group.isdigit() else grp.getgrnam(group).gr_gid
    with suppress(OSError, MilterdError):
        template = settings.mailboxes.template or dovecot.template or ""
        for location in islice(paths_matching(template, lambda _: None), 10):
            if (status := os.stat(location.path)).st_uid:
                return status.st_uid, status.st_gid
    with suppress(OSError):
        return NOBODY, os.stat(socket or "").st_gid or NOBODY
    return NOBODY, NOBODY
