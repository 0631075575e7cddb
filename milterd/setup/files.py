"""The shipped config, units and snippets, fitted to a host and written to it."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from milterd.admin.logins import create_first_login
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.setup.dovecot import dovecot_files
from milterd.setup.places import CONFIG, CONFIG_DIRECTORY, SHIPPED
from milterd.setup.plan import Plan
from milterd.setup.postfix import beside_other_milters
from milterd.setup.survey import Host

UNIT_DIRECTORY = Path("/etc/systemd/system")
# The printed steps copy these into the mail server's own files, so they have to fit the host as it is now.
REWRITTEN = (CONFIG_DIRECTORY / "postfix", CONFIG_DIRECTORY / "dovecot")


def write_files(plan: Plan, root: Path) -> Iterator[tuple[str, Path]]:
    """What became of each file, and its path."""
    os.umask(0o022)  # the service must be able to read these, whatever root's umask is
    for path, text in _fitted_files(plan).items():
        target = root / path.relative_to("/")
        try:
            yield (
                _write(
                    target, text.encode(errors="surrogateescape"), path == CONFIG or path.parent in REWRITTEN
                ),
                target,
            )
        except PermissionError as error:
            raise MilterdError(
                f"cannot write {target}: run this as root, or look first with --root DIR"
            ) from error


def make_console_login(plan: Plan, root: Path) -> str | None:
    """Its password, unless there is a login already."""
    store = root / (plan.store or Settings().store).lstrip("/")
    store.mkdir(0o700, parents=True, exist_ok=True)
    return create_first_login(str(store))


def _write(target: Path, content: bytes, may_update: bool) -> str:
    outcome = "wrote"
    if os.path.lexists(target):
        if target.is_file() and target.read_bytes() == content:
            return "unchanged"
        if not may_update:
            return "kept"
        outcome, old = "updated", target.with_name(target.name + ".old")
        old.touch(0o600)  # a config may hold a password
        old.write_bytes(target.read_bytes())
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)
    if content.startswith(b"#!"):
        target.chmod(0o755)
    return outcome


def _fitted_files(plan: Plan) -> dict[Path, str]:
    """By the path where each belongs."""
    files = {
        CONFIG_DIRECTORY / path.relative_to(SHIPPED / "conf"): path.read_text("utf-8")
        for path in sorted((SHIPPED / "conf").rglob("*"))
        if path.is_file()
    }
    files[CONFIG] = plan.config
    milter, dovecot = CONFIG_DIRECTORY / "postfix/milter.main.cf", CONFIG_DIRECTORY / "dovecot"
    if plan.postfix and plan.postfix.other_milters:
        files[milter] = beside_other_milters(files[milter], plan.postfix.other_milters)
    shipped = {path.name: files.pop(path) for path in list(files) if path.parent == dovecot}
    for name, text in dovecot_files(shipped, plan.host.dovecot, plan.mailboxes).items():
        files[dovecot / name] = text
    for path in sorted((SHIPPED / "systemd").iterdir()):
        if path.suffix == ".sysusers":
            files[Path("/etc/sysusers.d/milterd.conf")] = path.read_text("utf-8")
        else:
            files[UNIT_DIRECTORY / path.name] = _unit(path.read_text("utf-8"), plan.host, plan.store)
    return files


def _unit(text: str, host: Host, store: str | None) -> str:
    text = text.replace("/usr/bin/env milterd", f"{_quoted(sys.executable)} -P -m milterd")
    if host.mail_group:
        text = text.replace("SocketGroup=vmail", f"SocketGroup={host.mail_group}")
    if store:
        text = text.replace(
            "StateDirectory=milterd\nStateDirectoryMode=0700", f"ReadWritePaths={_quoted(store)}"
        )
    return text


def _quoted(path: str) -> str:
    """As systemd.syntax(7) has it."""
    return json.dumps(path.replace("%", "%%"), ensure_ascii=False)
