"""This host's Dovecot, 2.3 or 2.4: what its config says.

`find_dovecot` reads the output of `doveconf -n`, which leaves out passwords and whatever has its default.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from milterd.core.errors import MilterdError
from milterd.mailboxes.template import short_form

SECONDS = 30


class Dovecot(NamedTuple):
    config: Path
    # By the blocks around each and its name, like ("namespace inbox", "mailbox Junk", "special_use").
    values: Mapping[tuple[str, ...], str]

    def value(self, *path: str) -> str:
        return self.values.get(path, "")

    @property
    def version(self) -> str:
        """Of the config's syntax."""
        return "2.4" if self.value("dovecot_config_version") else "2.3"

    @property
    def namespace(self) -> str:
        """The block of the namespace that has the inbox."""
        blocks = (path[0] for path, value in self.values.items() if path[1:] == ("inbox",) and value == "yes")
        return next(blocks, "namespace inbox")

    @property
    def prefix(self) -> str:
        return self.value(self.namespace, "prefix")

    @property
    def special_use(self) -> dict[str, list[str]]:
        """The flags of folders, by their names without the prefix."""
        return {
            _unquoted(path[-2].removeprefix("mailbox ")): value.split()
            for path, value in self.values.items()
            if path[-1] in ("special_use", "mailbox_special_use")
            and path[:-2] in ((), (self.namespace,))
            and len(path) > 1
        }

    @property
    def template(self) -> str | None:
        """Where the Maildirs lie, with %d, %n and %u. None if the config does not tell."""
        (driver, path), home = self._storage(), self.of_users("home") or "/home/%n"
        path = short_form(re.sub(r"^~|%h|%\{home\}", lambda _: home, path))
        return re.sub(r"%L([dnu])", r"%\1", path) if driver == "maildir" and "%" in path else None

    @property
    def needs_imap(self) -> bool:
        """Whether mail lies in files that only Dovecot can read, or the inbox apart from the folders."""
        plugins = self.value("mail_plugins").split() + [
            p[-1] for p in self.values if "mail_plugins" in p[:-1]
        ]
        compression = self.value("plugin", "zlib_save") or self.value("mail_compress_write_method")
        driver, path = self._storage()
        inbox = self.value("mail_inbox_path") or self.value("mail_location").partition(":INBOX=")[2]
        is_apart = inbox.startswith(("/", "~", "%")) and not inbox.startswith(path)
        return driver.endswith("dbox") or "mail_crypt" in plugins or compression == "lz4" or is_apart

    def of_users(self, field: str) -> str:
        """Users' "home", "uid" or "gid". Of user databases, which come first, only a static one shows."""
        for path, value in self.values.items():
            if path[0].startswith("userdb"):
                if path[1:] == ("fields", field):
                    return value
                if path[-1] in ("args", "override_fields") and (
                    found := re.search(rf"\b{field}=(\S+)", value)
                ):
                    return found[1]
        return self.value(f"mail_{field}")

    def _storage(self) -> tuple[str, str]:
        if self.version == "2.4":
            return self.value("mail_driver"), self.value("mail_path") or "~/Maildir"
        driver, path, *_ = [*self.value("mail_location").split(":"), ""]
        return driver, path


def find_dovecot(directory: Path) -> Dovecot | None:
    """None if there is no Dovecot."""
    config = directory / "dovecot.conf"
    if not config.exists() or not path_of("doveconf"):
        return None
    return Dovecot(config, parse_values(_output("doveconf", "-c", str(config), "-n")))


def parse_values(text: str) -> dict[tuple[str, ...], str]:
    values: dict[tuple[str, ...], str] = {}
    blocks: list[str] = []
    for line in map(str.strip, text.split("\n")):
        if assignment := re.fullmatch(r"([^\s#]+) = ?(.*)", line):
            values[(*blocks, assignment[1])] = _unquoted(assignment[2]).strip()
        elif line.endswith(" {"):
            blocks.append(line.removesuffix(" {"))
        elif line == "}":
            del blocks[-1:]
    return values


def path_of(program: str) -> str | None:
    return shutil.which(program, path=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/usr/local/sbin")


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(r'".*"', text) else text


def _output(program: str, *arguments: str) -> str:
    command = [path_of(program) or program, *arguments]
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=SECONDS)
    except subprocess.TimeoutExpired:
        raise MilterdError(f"{program} gave no answer in {SECONDS} seconds") from None
    if result.returncode:
        raise MilterdError(f"{program} failed: {result.stderr.strip()}")
    return result.stdout
