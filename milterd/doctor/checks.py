"""The list of checks, and the short ones."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from milterd.config.endpoint import Endpoint
from milterd.core.errors import MilterdError
from milterd.core.models import method_named
from milterd.core.policy import policy_of
from milterd.doctor.access import check_permissions
from milterd.doctor.findings import Check, Finding, Installation
from milterd.doctor.postfix import check_postfix
from milterd.doctor.probes import RECIPIENT, ProbeError, UnscoredError, probe
from milterd.scoring.models import site_model
from milterd.store.database import StoreError, Table
from milterd.store.faults import open_store
from milterd.store.files import DATA
from milterd.store.state import check_scheme
from milterd.store.summary import summarize

STALE_HOURS = 36  # as in the alert: one missed night, and time for a late one
HUB_LAG_SECONDS = 2
LOW_DISK = 0.05
SHOWN_PROBLEMS = 5
NIGHTLY_LOG = "journalctl -u milterd-nightly"


def check_config(installation: Installation) -> Iterator[Finding]:
    """A file with a mistake has stopped the command before this."""
    yield Finding(
        "ok", f"{installation.config} is valid" if installation.config else "no file: the defaults apply"
    )


def _has_store(installation: Installation) -> bool:
    try:
        return bool(Path(installation.settings.store, DATA).stat())
    except FileNotFoundError:
        return False


def check_store(installation: Installation) -> Iterator[Finding]:
    path = installation.settings.store
    if not _has_store(installation):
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
            rests_on_starter = site_model(transaction).rests_on_starter
    yield Finding("ok", f"{path} is sound, with {summary.mailboxes:,} personal models")
    if rests_on_starter:
        text = "the site still rests on the starter model, which flags only what it is very sure of"
        yield Finding(
            "warn", text, "wait for users' labels to build up, or: milterd train --ham DIR --spam DIR"
        )
    disk = shutil.disk_usage(path)
    if disk.free < max(LOW_DISK * disk.total, summary.store_bytes):
        yield Finding("warn", f"its disk has only {disk.free >> 20:,} MiB free", "free some space there")


def check_hub(installation: Installation) -> Iterator[Finding]:
    if not installation.hub_state or not _has_store(installation):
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


def check_listeners(installation: Installation) -> Iterator[Finding]:
    for name, endpoint in installation.endpoints.items():
        yield _probed(name, endpoint, installation)
    if "lmtp" in installation.endpoints and "next_hop" not in installation.endpoints:
        yield Finding("FAIL", "lmtp has no next hop", 'set listen.next_hop = "127.0.0.1:10026"')


def _probed(name: str, endpoint: Endpoint, installation: Installation) -> Finding:
    what = f"{name} on {endpoint}"
    try:
        return Finding("ok", f"{what} {probe(name, endpoint)}")
    except UnscoredError:
        if not policy_of(RECIPIENT, installation.settings).enabled:
            return Finding("ok", f"{what} passed a probe unscored, as policy.enabled asks")
        return Finding(
            "FAIL", f"{what} passed a probe unscored", "the log has the cause: journalctl -u milterd"
        )
    except (ProbeError, TimeoutError, ConnectionResetError, BrokenPipeError) as error:
        fix = "see whether another program holds that address (ss -lnp), and read: journalctl -u milterd"
        return Finding("FAIL", f"{what}: {error}", fix)
    except OSError as error:
        fix = f"systemctl enable --now milterd-{name.replace('_', '-')}.socket; systemctl restart milterd"
        if name == "next_hop":
            fix = "add /etc/milterd/postfix/filter.master.cf to master.cf, and start or reload Postfix"
        elif isinstance(error, PermissionError):
            fix = "run this as root"
        return Finding("FAIL", f"{what}: {error.strerror}", fix)


def check_mailboxes(installation: Installation) -> Iterator[Finding]:
    template, problems = installation.settings.mailboxes.template, list[str]()
    fix = 'set mailboxes.template, like "/var/vmail/%d/%n/Maildir", and mount the file system'
    if template is None:
        yield Finding("warn", "no template, so the nightly job learns nobody's mail", fix)
        return
    try:
        count = installation.count_mailboxes(template, problems.append)
    except (FileNotFoundError, NotADirectoryError):
        count = 0
    yield (
        Finding("ok", f"{count:,} match {template}")
        if count
        else Finding("FAIL", f"none match {template}", fix)
    )
    for problem in problems[:SHOWN_PROBLEMS]:
        yield Finding("warn", problem, "run this as root" if "Permission denied" in problem else "")


def check_nightly(installation: Installation) -> Iterator[Finding]:
    if not _has_store(installation):
        return
    try:
        with open_store(installation.settings.store) as store:
            night = summarize(store).last_night
    except StoreError:
        return  # the store's own check says why
    start = "systemctl enable --now milterd-nightly.timer; systemctl start milterd-nightly"
    if night is None:
        if installation.settings.mailboxes.template:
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
    ("hub", check_hub),
    ("permissions", check_permissions),
    ("listeners", check_listeners),
    ("postfix", check_postfix),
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
