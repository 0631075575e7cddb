"""Finds mailboxes from a path template, with Dovecot's variables: %d, %n and %u, or their long forms."""

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from milterd.core.errors import MilterdError
from milterd.core.settings import Settings, bare_template
from milterd.mailboxes.disk import FILE, DiskMailbox
from milterd.mailboxes.files import is_bookkeeping
from milterd.mailboxes.source import Report

# A width or a hash, as in %1n or %2Mu, only spreads mailboxes over directories.
VARIABLE = re.compile(r"%(?:L?([dnu])|[0-9.]+[A-Z]*[dnu]|(%))")
LONG_VARIABLE = re.compile(r"%L?\{\s*(user|username|domain)\s*((?:\|[^|}]*)*)\}")
LETTERS = {"user": "u", "username": "n", "domain": "d"}


class NoMailboxError(MilterdError):
    pass


class MailboxPath(NamedTuple):
    """Where a mailbox lies."""

    address: str
    base: str  # chosen by the administrator, so links in it are followed
    below: tuple[str, ...] = ()  # may be under a user's control
    listed_in: str = ""  # the directory that holds this user's name among others

    @property
    def path(self) -> str:
        return os.path.join(self.base, *self.below)

    @contextmanager
    def open(self, settings: Settings, report: Report) -> Iterator[DiskMailbox]:
        try:
            root = _open_root(self)
        except OSError as error:
            raise MilterdError(f"{self.path}: {error.strerror}") from error
        try:
            yield DiskMailbox(root, self.path, settings, report)
        finally:
            os.close(root)


def _open_root(location: MailboxPath) -> int:
    """Below the base, follows a link only if it is root's or has the owner of what it leads to."""
    descriptor = os.open(location.base, FILE & ~os.O_NOFOLLOW)
    for name in location.below:
        try:
            below = _open_step(name, descriptor, location)
        finally:
            os.close(descriptor)
        descriptor = below
    return descriptor


def _open_step(name: str, directory: int, location: MailboxPath) -> int:
    link = os.lstat(name, dir_fd=directory)
    if not stat.S_ISLNK(link.st_mode):
        return os.open(name, FILE, dir_fd=directory)
    descriptor = os.open(name, FILE & ~os.O_NOFOLLOW, dir_fd=directory)
    if link.st_uid in (0, os.fstat(descriptor).st_uid):
        return descriptor
    os.close(descriptor)
    raise MilterdError(f"{location.path}: not read, since '{name}' is a link to another account's files")


def short_form(template: str) -> str:
    """With %d for Dovecot 2.4's %{user | domain}, and so on, and without `maildir:`."""

    def short(variable: re.Match[str]) -> str:
        steps = [variable[1], *(step.strip() for step in variable[2].split("|")[1:])]
        letters = [LETTERS.get(step) for step in steps if step != "lower"]
        return f"%{letters[-1]}" if all(letters) else "%1u"

    return LONG_VARIABLE.sub(short, bare_template(template))


def paths_matching(template: str, report: Report) -> Iterator[MailboxPath]:
    given, template = template, short_form(template)
    if "%" in VARIABLE.sub("", template) or not {"n", "u"} & {v[1] for v in VARIABLE.finditer(template)}:
        raise MilterdError(
            f"the template {given} must have %n or %u, and may have %d: like /var/vmail/%d/%n/Maildir"
        )
    steps = os.path.abspath(template).split("/")
    first = next(index for index, step in enumerate(steps) if "%" in step)
    base = "/".join(steps[:first]) or "/"
    try:
        os.listdir(base)
    except OSError as error:
        raise NoMailboxError(f"{base}: {error.strerror}") from error
    return _matches(MailboxPath("", base), steps[first:], {}, report)


def _matches(
    location: MailboxPath, steps: list[str], values: dict[str, str], report: Report
) -> Iterator[MailboxPath]:
    if not steps:
        user = values.get("u") or values["n"]
        yield location._replace(
            address=f"{user}@{values['d']}" if "d" in values and "@" not in user else user
        )
        return
    try:
        found = list(_names(location.path, steps[0]))
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR):
            report(f"{error.filename}: {error.strerror}")
        return
    for name, more in found:
        if all(values.get(variable, value) == value for variable, value in more.items()):
            listed_in = location.listed_in or (location.path if more.keys() & {"n", "u"} else "")
            deeper = MailboxPath("", location.base, (*location.below, name), listed_in)
            yield from _matches(deeper, steps[1:], values | more, report)


def _names(directory: str, step: str) -> Iterator[tuple[str, dict[str, str]]]:
    """The entries that match one step of the template, with the variables that each gives."""
    if "%" not in step:
        os.stat(os.path.join(directory, step))
        yield step, {}
        return
    literals, variables = VARIABLE.split(step)[::3], VARIABLE.findall(step)
    parts = ("(%)" if percent else "(.+)" for _, percent in variables)
    pattern = re.compile("".join(re.escape(a) + b for a, b in zip(literals, (*parts, ""), strict=True)))
    for name in sorted(os.listdir(directory)):
        stray = is_bookkeeping(name) and not os.path.isdir(os.path.join(directory, name))
        if (match := pattern.fullmatch(name)) and name[0] != "." and name != "lost+found" and not stray:
            yield name, {v: value for (v, _), value in zip(variables, match.groups(), strict=True) if v}
