"""Finds the site's mailboxes: by the [imap] table if it names a server, and else by the path template."""

import os
import subprocess
from collections.abc import Sequence
from typing import TypeVar

from milterd.core.addresses import mailbox_of
from milterd.core.errors import MilterdError
from milterd.core.policy import policy_of
from milterd.core.settings import Imap, Settings
from milterd.mailboxes.disk import PARTS
from milterd.mailboxes.roles import INBOX, Role, role_of
from milterd.mailboxes.source import Location, Report
from milterd.mailboxes.template import MailboxPath, NoMailboxError, paths_matching

COMMAND_SECONDS = 600
NO_SOURCE = "mailboxes.template or imap.server in the config"

Found = TypeVar("Found", bound=Location)


def all_locations(settings: Settings, report: Report, template: str | None = None) -> list[Location]:
    """A `template` comes before the config. Finding none is an error."""
    if not template and settings.imap.server:
        from milterd.mailboxes.imap import ImapAccount

        server, is_from_command = settings.imap.server, bool(settings.imap.users_command)
        return [ImapAccount(login, server, is_from_command) for login in _logins(settings.imap)]
    if not (template := template or settings.mailboxes.template):
        raise MilterdError(f"--all needs --maildirs TEMPLATE, or {NO_SOURCE}")
    if not (found := list[Location](paths_matching(template, report))):
        raise NoMailboxError(f"no mailbox matches {template}; is the mail's file system mounted?")
    return found


def location_of(address: str, settings: Settings, maildir: str | None = None) -> Location:
    """A `maildir` comes before the config."""
    if maildir:
        return MailboxPath(address, maildir)
    mailbox, template = mailbox_of(address, settings), settings.mailboxes.template
    if server := settings.imap.server:
        from milterd.mailboxes.imap import ImapAccount

        # A login may lack the domain that its mailbox has. Only the list of users tells.
        may_differ = settings.addresses.default_domain and (
            settings.imap.users or settings.imap.users_command
        )
        found = all_locations(settings, _ignore) if may_differ else []
        return _of_mailbox(mailbox, found, settings) or ImapAccount(mailbox, server)
    if not template:
        raise MilterdError(f"--user needs that user's MAILDIR, or {NO_SOURCE}")
    if location := _of_mailbox(mailbox, list(paths_matching(template, _ignore)), settings):
        return location
    raise MilterdError(f"{template} leads to no mailbox of {mailbox} that this account can read")


def to_learn_from(locations: Sequence[Found], settings: Settings, warn: Report) -> list[Found]:
    """One for each mailbox whose user has not opted out."""
    chosen: dict[str, Found] = {}
    named = [(mailbox_of(location.address, settings), location) for location in locations]
    for mailbox, location in sorted(named, key=lambda pair: pair[0] != pair[1].address):
        if policy_of(mailbox, settings).enabled and chosen.setdefault(mailbox, location) is not location:
            warn(f"{location.path}: left out, since {chosen[mailbox].path} is the mailbox of {mailbox} too")
    if bare := next((mailbox for mailbox in chosen if "@" not in mailbox), None):
        warn(
            f"'{bare}' has no domain, so mail to {bare}@... will miss its model: set addresses.default_domain"
            + (", or if it is a domain itself, put %d in its place" if "." in bare else "")
        )
    warn_without_inbox(locations, warn)
    return list(chosen.values())


def warn_without_inbox(locations: Sequence[Location], warn: Report) -> None:
    """A path that ends a level too high still leads to mail, but no move counts as a rescue."""
    paths = [location.path for location in locations if isinstance(location, MailboxPath)]
    if paths and not any(map(_may_have_inbox, paths)):
        warn(f"{paths[0]} has no inbox: the path should end at the Maildir, the directory that holds cur/")


def _may_have_inbox(path: str) -> bool:
    try:
        return any(name in PARTS or name.upper() == INBOX for name in os.listdir(path))
    except OSError:
        return True  # an mbox, or trouble that the scan will report


def refuse_single_folder(address: str, maildir: str, settings: Settings) -> None:
    """It would pass for the inbox, and so all that lies in Junk would seem to have been rescued."""
    name = os.path.basename(os.path.abspath(maildir))
    if role_of([name], settings.mailboxes) > Role.WANTED and name.lower() not in address.lower():
        raise MilterdError(
            f"{maildir} is one folder: give the whole mailbox, or teach this folder with 'milterd train'"
        )


def check_server(locations: Sequence[Location], settings: Settings) -> None:
    """Fails at once on a wrong password or certificate, instead of once for each user."""
    if not locations or isinstance(locations[0], MailboxPath):
        return
    from milterd.mailboxes.imap import LoginRefusedError

    refusals = []
    for location in dict.fromkeys([locations[0], locations[len(locations) // 2], locations[-1]]):
        try:
            with location.open(settings, _ignore):
                return
        except LoginRefusedError as error:  # one account may be locked
            refusals.append(error)
    raise refusals[0]


def _of_mailbox(mailbox: str, locations: Sequence[Location], settings: Settings) -> Location | None:
    """An alias may have a directory too."""
    found = (location for location in locations if mailbox_of(location.address, settings) == mailbox)
    return min(found, key=lambda location: location.address != mailbox, default=None)


def _logins(imap: Imap) -> list[str]:
    lines = [*(imap.users or ()), *(_printed_by(imap.users_command) if imap.users_command else ())]
    if logins := list(dict.fromkeys(line.strip() for line in lines if line.strip())):
        return logins
    if imap.users_command:
        raise MilterdError("imap.users_command printed no user")
    raise MilterdError("imap.server needs imap.users or imap.users_command, to know whose mail to read")


def _printed_by(command: Sequence[str]) -> list[str]:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=COMMAND_SECONDS)
    except OSError as error:
        raise MilterdError(f"imap.users_command: cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise MilterdError(f"imap.users_command did not end in {COMMAND_SECONDS} seconds") from None
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())
        raise MilterdError(f"imap.users_command exited with {done.returncode}: {cause}")
    return done.stdout.decode("utf-8-sig", "replace").splitlines()


def _ignore(_: str) -> None:
    pass
