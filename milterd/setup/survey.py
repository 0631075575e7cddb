"""What `setup` finds out about the host."""

import grp
import re
from glob import glob
from pathlib import Path
from typing import NamedTuple

from milterd.admin.mail_host import dovecot_settings, postfix_settings

USUAL_TEMPLATES = (
    "/var/vmail/%d/%n/Maildir",
    "/srv/vmail/%d/%n/Maildir",
    "/var/mail/vhosts/%d/%n/Maildir",
    "/var/mail/vhosts/%d/%n",
    "/var/vmail/%d/%n",
    "/home/%n/Maildir",
)
POSTFIX_NAMES = ("recipient_delimiter", "mydomain", "virtual_alias_maps", "smtpd_milters")


class Host(NamedTuple):
    mta: str | None
    has_dovecot: bool
    template: str | None
    mail_group: str | None  # the one group that owns all Maildirs
    delimiters: str | None
    default_domain: str | None
    alias_file: str | None
    other_milters: str


def survey(root: Path, template: str | None) -> Host:
    postfix = postfix_settings(root / "etc/postfix", POSTFIX_NAMES) or {}
    dovecot = dovecot_settings(root / "etc/dovecot", ("mail_location", "mail_home"))
    candidates = [*(_dovecot_template(dovecot) if dovecot else ()), *USUAL_TEMPLATES]
    template = template or next((t for t in candidates if _maildirs(root, t)), None)
    bare_logins = template is not None and "%d" not in template
    return Host(
        mta="postfix" if postfix else _other_mta(root),
        has_dovecot=dovecot is not None,
        template=template,
        mail_group=_mail_group(_maildirs(root, template)) if template else None,
        delimiters=postfix.get("recipient_delimiter"),
        default_domain=postfix.get("mydomain") if bare_logins else None,
        alias_file=_alias_file(root, postfix.get("virtual_alias_maps", "")),
        other_milters=postfix.get("smtpd_milters", ""),
    )


def _other_mta(root: Path) -> str | None:
    signs = {"sendmail": ("etc/mail/sendmail.cf",), "exim": ("etc/exim4", "etc/exim")}
    return next((mta for mta, paths in signs.items() if any((root / p).exists() for p in paths)), None)


def _dovecot_template(dovecot: dict[str, str]) -> list[str]:
    kind, path, *_ = [*dovecot["mail_location"].split(":"), ""]
    path = re.sub(r"^~|%h", lambda _: dovecot["mail_home"] or "/home/%n", path)
    return [re.sub(r"%L([dnu])", r"%\1", path)] if kind == "maildir" and "%" in path else []


def _maildirs(root: Path, template: str) -> list[Path]:
    pattern = re.sub(r"%[dnu]", "*", template).lstrip("/")
    return [(root / cur).parent for cur in glob(f"{pattern}/cur", root_dir=root)]


def _mail_group(maildirs: list[Path]) -> str | None:
    """Where users have accounts of their own, a shared group would let each teach the others' models."""
    owners = {(status.st_uid, status.st_gid) for status in map(Path.stat, maildirs)}
    if len(owners) != 1:
        return None
    [(_, gid)] = owners
    return next((group.gr_name for group in grp.getgrall() if group.gr_gid == gid), None)


def _alias_file(root: Path, maps: str) -> str | None:
    """The first table that has a text source which the service may read."""
    for path in re.findall(r"\b(?:hash|btree|lmdb|cdb|dbm|texthash):(/[^\s,]+)", maps):
        source = root / path.lstrip("/")
        if source.is_file() and source.stat().st_mode & 0o004:
            return str(path)
    return None
