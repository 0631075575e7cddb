"""Checks that the nightly job finds the mailboxes and can read them, from files or over IMAP."""

from collections.abc import Iterator, Sequence

from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.doctor.findings import Finding, Installation
from milterd.mailboxes.finding import all_locations, check_server, to_learn_from
from milterd.mailboxes.source import Location, Report
from milterd.mailboxes.template import NoMailboxError

OPENED_MAILBOXES = 10
SHOWN_PROBLEMS = 5
TEMPLATE_FIX = 'set mailboxes.template, like "/var/vmail/%d/%n/Maildir", and mount the file system'
IMAP_FIX = "correct the [imap] table, as docs/mailboxes.md shows"


def check_mailboxes(installation: Installation) -> Iterator[Finding]:
    settings, problems = installation.settings, list[str]()
    server, template = settings.imap.server, settings.mailboxes.template
    if not server and not template:
        yield Finding("warn", "no template, so the nightly job learns nobody's mail", TEMPLATE_FIX)
        return
    try:
        locations = to_learn_from(all_locations(settings, problems.append), settings, problems.append)
        check_server(locations, settings)
        _try_reading(locations[:OPENED_MAILBOXES], settings, problems.append)
        yield Finding("ok", f"{len(locations):,} {f'on {server}' if server else f'match {template}'}")
    except NoMailboxError as error:
        is_denied = isinstance(error.__cause__, PermissionError)
        yield Finding("FAIL", f"none match {template}", "run this as root" if is_denied else TEMPLATE_FIX)
    except MilterdError as error:
        yield Finding("FAIL", str(error), IMAP_FIX if server else "")
    for problem in problems[:SHOWN_PROBLEMS]:
        yield Finding("warn", problem, "run this as root" if "Permission denied" in problem else "")


def _try_reading(locations: Sequence[Location], settings: Settings, report: Report) -> None:
    """One message of each, which shows a format that the nightly job cannot read. It fails if all do."""
    problems: list[str] = []
    is_readable = False
    for location in locations:
        known = len(problems)
        try:
            with location.open(settings, problems.append) as mailbox:
                folders = list(mailbox.folders())
                for folder in folders:
                    if first := next(folder.describe(folder.names()), None):
                        list(folder.read([first.name]))
                        break
            if not folders:
                problems.append(f"{location.path} holds no Maildir and no mbox: correct mailboxes.template")
        except MilterdError as error:
            problems.append(str(error))
        is_readable |= len(problems) == known
    if problems and not is_readable:
        raise MilterdError(problems[0])
    for problem in problems:
        report(problem)
