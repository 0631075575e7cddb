"""Whether the service can use its files, and others cannot. Judged by owner and mode, without ACLs."""

import os
import pwd
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from milterd.core.settings import Settings
from milterd.doctor.findings import Finding, Installation

SERVICE_ACCOUNT = "milterd"
URL_WITH_PASSWORD = re.compile(r"(?m)^\s*hub\s*=.*(://[^/@]*:[^/]*@|password=)")


def account_named(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def obstacle(account: pwd.struct_passwd, path: Path, wanted: int) -> Path | None:
    """The first step of the path that denies the account `wanted`, a sum of os.R_OK and the like."""
    groups, path = os.getgrouplist(account.pw_name, account.pw_gid), path.resolve()
    for step in [*reversed(path.parents), path] if account.pw_uid else []:
        status, needed = step.stat(), wanted if step == path else os.X_OK
        shift = 6 if status.st_uid == account.pw_uid else 3 if status.st_gid in groups else 0
        if status.st_mode >> shift & needed != needed:
            return step
    return None


def check_permissions(installation: Installation) -> Iterator[Finding]:
    store = Path(installation.settings.store)
    problems = [*_leaks(installation, store)]
    if store.is_dir():
        account = _service_account(store)
        problems += _lockouts(installation, store, account)
        if not problems:
            yield Finding("ok", f"the store is private to {account.pw_name}")
    yield from problems


def _service_account(store: Path) -> pwd.struct_passwd:
    """Elsewhere than in its usual place, the store's owner. In a container that may have no name."""
    if store == Path(Settings().store) and (shipped := account_named(SERVICE_ACCOUNT)):
        return shipped
    status = store.stat()
    try:
        return pwd.getpwuid(status.st_uid)
    except KeyError:
        return pwd.struct_passwd((str(status.st_uid), "", status.st_uid, status.st_gid, "", "", ""))


def _lockouts(installation: Installation, store: Path, account: pwd.struct_passwd) -> Iterator[Finding]:
    name, quoted = account.pw_name, shlex.quote(str(store))
    needs = {store: os.R_OK | os.W_OK | os.X_OK} | dict.fromkeys(store.glob("*.mdb"), os.R_OK | os.W_OK)
    if blocked := next(filter(None, (obstacle(account, *need) for need in needs.items())), None):
        above = blocked in store.resolve().parents
        fix = (
            f"chmod o+x {shlex.quote(str(blocked))}"
            if above
            else f"chown -R {name}: {quoted}; chmod -R u+rwX {quoted}"
        )
        yield Finding("FAIL", f"the account {name} cannot use {blocked}", fix)
    for path in filter(None, (installation.config, installation.settings.addresses.alias_file)):
        if blocked := obstacle(account, Path(path), os.R_OK):
            quoted = shlex.quote(str(blocked))
            fix = f"chgrp {account.pw_gid} {quoted}; chmod g+rX {quoted}"
            yield Finding("FAIL", f"the account {name} cannot read {path}", fix)


def _leaks(installation: Installation, store: Path) -> Iterator[Finding]:
    if any(path.stat().st_mode & 0o066 for path in store.glob("*.mdb")):
        yield Finding(
            "FAIL", "the store's files are open to other accounts", f"chmod -R go= {shlex.quote(str(store))}"
        )
    config = installation.config and Path(installation.config)
    if config and config.stat().st_mode & 0o004 and URL_WITH_PASSWORD.search(config.read_text("utf-8-sig")):
        fix = "move the password to a passfile, as the comment on 'hub' in conf/milterd.toml shows"
        yield Finding("FAIL", f"anyone can read the hub's password in {config}", fix)
    tell = installation.endpoints.get("spamd_tell")
    if tell and tell.path and os.path.exists(tell.path) and os.stat(tell.path).st_mode & 0o002:
        fix = f"chmod 660 {shlex.quote(tell.path)}, and keep SocketMode=0660 in its socket unit"
        yield Finding("FAIL", f"any local user can teach anyone's model through {tell.path}", fix)
