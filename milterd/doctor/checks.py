"""The list of checks, and the short ones."""

import os
import shutil
import time
from collections.abc import Iterator

from milterd.admin.logins import read_logins
from milterd.config.aliases import read_aliases
from milterd.core.errors import MilterdError
from milterd.core.models import method_named
from milterd.doctor.access import check_permissions
from milterd.doctor.dovecot import check_dovecot
from milterd.doctor.findings import Check, Finding, Installation
from milterd.doctor.listeners import check_listeners
from milterd.doctor.mailboxes import check_mailboxes
from milterd.doctor.postfix import check_postfix
from milterd.doctor.trust import check_trust
from milterd.history.database import path_of, problem_with
from milterd.scoring.models import site_model
from milterd.store.database import StoreError, Table
from milterd.store.faults import open_store
from milterd.store.files import has_store
from milterd.store.state import check_scheme
from milterd.store.summary import summarize

STALE_HOURS = 36  # as in the alert: one missed night, and time for a late one
HUB_LAG_SECONDS = 2
LOW_DISK = 0.05
NIGHTLY_LOG = "journalctl -u milterd-nightly"


def check_config(installation: Installation) -> Iterator[Finding]:
    """A file with a mistake has stopped the command before this."""
    yield Finding(
        "ok", f"{installation.config} is valid" if installation.config else "no file: the defaults apply"
    )
    problems: list[str] = []
    read_aliases(installation.settings.addresses, warn=problems.append)
    yield from (Finding("warn", problem) for problem in problems)


def check_store(installation: Installation) -> Iterator[Finding]:
    path = installation.settings.store
    if not has_store(installation.settings.store):
        yield Finding(
            "warn", f"there is none in {path} yet", "start the service, or name the right one with --store"
        )
        return
    with open_store(path) as store:
        store.check()
        summary = summarize(store)
        with store.read() as transaction:
            check_scheme(transaction, method_named(installation.settings.method).SCHEME)
            for _ in transaction.items(Table.MODELS):  # reading one tests its checksum
                pass
            outdated = transaction.count(Table.OUTDATED)
            rests_on_starter = site_model(transaction).rests_on_starter
    yield Finding("ok", f"{path} is sound, with {summary.mailboxes:,} personal models")
    if outdated:
        yield Finding(
            "warn",
            f"{outdated:,} models await their refit after an upgrade",
            "the daemon refits them; start it",
        )
    elif rests_on_starter:
        text = "the site still rests on the starter model, which flags only what it is very sure of"
        yield Finding(
            "warn", text, "wait for users' labels to build up, or: milterd train --ham DIR --spam DIR"
        )
    disk = shutil.disk_usage(path)
    if disk.free < max(LOW_DISK * disk.total, summary.store_bytes):
        yield Finding("warn", f"its disk has only {disk.free >> 20:,} MiB free", "free some space there")


def check_helpdesk(installation: Installation) -> Iterator[Finding]:
    settings = installation.settings
    read_logins(settings.store)  # it raises if they are damaged
    if settings.history.days and os.path.exists(path_of(settings)):
        problem = problem_with(settings)
        yield Finding("FAIL", problem) if problem else Finding("ok", "the history opens")


def check_hub(installation: Installation) -> Iterator[Finding]:
    if not installation.hub_state or not has_store(installation.settings.store):
        return
    with open_store(installation.settings.store) as store:
        hub = installation.hub_state(store)
    if hub.problem:
        age = f"{(time.time() - hub.last_exchange) / 60:,.0f} minutes ago" if hub.last_exchange else "never"
        text = f"{hub.problem}; this host's last exchange with it: {age}"
        yield Finding("FAIL", text, "check the URL, the role and the server; mail is filtered meanwhile")
    elif hub.is_empty:
        yield Finding("warn", "it has no tables yet", "run 'train' or 'personalize' on a host that has mail")
    elif hub.lag > HUB_LAG_SECONDS:
        text = f"this host is behind by {hub.behind:,} of its models, with a lag of {hub.lag:,.0f} seconds"
        yield Finding("warn", text, "'serve' follows the hub; if it runs here, read: journalctl -u milterd")
    else:
        yield Finding("ok", f"it answers, with a lag of {hub.lag:.0f} seconds")
    if hub.unsent:
        text = f"it may lack this host's changes to {hub.unsent:,} of the models"
        yield Finding("warn", text, "any 'train' or 'personalize' here sends them, given a role that writes")


def check_nightly(installation: Installation) -> Iterator[Finding]:
    if not has_store(installation.settings.store):
        return
    try:
        with open_store(installation.settings.store) as store:
            night = summarize(store).last_night
    except StoreError:
        return  # the store's own check says why
    start = "systemctl enable --now milterd-nightly.timer; systemctl start milterd-nightly"
    if night is None:
        if installation.settings.mailboxes.template or installation.settings.imap.server:
            yield Finding("warn", "it has not run yet", start)
        return
    hours = (time.time() - night.finished) / 3600
    text = f"it last finished {hours:.0f} hours ago, with {night.mailboxes:,} mailboxes"
    yield Finding("ok", text) if hours < STALE_HOURS else Finding("FAIL", text, f"{NIGHTLY_LOG}; {start}")
    if night.failures:
        yield Finding("FAIL", f"it could not read {night.failures:,} of them", f"see why: {NIGHTLY_LOG}")
    if night.held_back:
        yield Finding("warn", f"it held back {night.held_back:,} new models", f"see why: {NIGHTLY_LOG}")


CHECKS: list[tuple[str, Check]] = [
    ("config", check_config),
    ("store", check_store),
    ("history", check_helpdesk),
    ("hub", check_hub),
    ("permissions", check_permissions),
    ("listeners", check_listeners),
    ("postfix", check_postfix),
    ("trust", check_trust),
    ("dovecot", check_dovecot),
    ("mailboxes", check_mailboxes),
    ("nightly", check_nightly),
]


def examine(installation: Installation) -> Iterator[tuple[str, Finding]]:
    """A check that fails does not stop the others."""
    for topic, check in CHECKS:
        try:
            for finding in check(installation):
                yield topic, finding
        except (MilterdError, OSError) as error:  # our own errors name their fix
            yield (
                topic,
                Finding("FAIL", str(error), "run this as root" if "Permission denied" in str(error) else ""),
            )
