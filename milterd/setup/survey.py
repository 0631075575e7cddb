"""What `setup` finds out about the host."""

import grp
import re
from glob import glob
from pathlib import Path
from typing import NamedTuple

from milterd.admin.dovecot import Dovecot, find_dovecot
from milterd.admin.mail_host import postfix_settings
from milterd.core.settings import Trust
from milterd.mailboxes.template import short_form
from milterd.setup.trust import find_trust

USUAL_TEMPLATES = (
    "/var/vmail/%d/%n/Maildir",
    "/srv/vmail/%d/%n/Maildir",
    "/var/mail/vhosts/%d/%n/Maildir",
    "/var/mail/vhosts/%d/%n",
    "/var/vmail/%d/%n",
    "/home/%n/Maildir",
)
POSTFIX_NAMES = ("recipient_delimiter", "myorigin", "mydestination", "virtual_alias_maps")


class Host(NamedTuple):
    mta: str | None
    dovecot: Dovecot | None
    template: str | None
    mail_group: str | None  # the one group that owns all Maildirs
    delimiters: str | None
    default_domain: str | None
    local_domains: list[str]
    alias_file: str | None
    trust: Trust


def survey(root: Path, template: str | None) -> Host:
    postfix = postfix_settings(root / "etc/postfix", POSTFIX_NAMES) or {}
    dovecot = find_dovecot(root / "etc/dovecot")
    candidates = filter(None, (dovecot and dovecot.template, *USUAL_TEMPLATES))
    template = short_form(template) if template else next((t for t in candidates if _maildirs(root, t)), None)
    # Postfix completes a bare login with myorigin, as in the target of an alias.
    has_bare_logins = template is not None and "%d" not in template
    origin = next(iter(_domains(root, postfix.get("myorigin", ""))), None) if has_bare_logins else None
    return Host(
        mta="postfix" if postfix else _other_mta(root),
        dovecot=dovecot,
        template=template,
        mail_group=_mail_group(_maildirs(root, template)) if template else None,
        delimiters=postfix.get("recipient_delimiter"),
        default_domain=origin,
        local_domains=[each for each in _domains(root, postfix["mydestination"]) if each != origin]
        if origin
        else [],
        alias_file=_alias_file(root, postfix.get("virtual_alias_maps", "")),
        trust=find_trust(root),
    )


def _other_mta(root: Path) -> str | None:
    signs = {"sendmail": ("etc/mail/sendmail.cf",), "exim": ("etc/exim4", "etc/exim")}
    return next((mta for mta, paths in signs.items() if any((root / p).exists() for p in paths)), None)


def _domains(root: Path, value: str) -> list[str]:
    """A path stands for the names in that file, like Debian's /etc/mailname. Tables cannot be listed."""
    names = []
    for word in value.replace(",", " ").split():
        path = root / word.lstrip("/")
        names += (
            re.sub("#.*", "", path.read_text(errors="replace")).split()
            if word[0] == "/" and path.is_file()
            else [word]
        )
    return list(dict.fromkeys(name.lower() for name in names if re.fullmatch(r"\w[\w.-]*", name)))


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
