"""Finds and moves one user's messages with Dovecot's doveadm, 2.3 or 2.4: see doveadm-search-query(7).

Text from a message only ever follows `--`, as an argument of its own, and no shell is involved.
"""

import json
import os
import subprocess

from milterd.admin.wording import tame
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.mailboxes.lookup import RECEIVED, Filed
from milterd.mailboxes.roles import INBOX, Role, role_of

SECONDS = 60
MAX_FOUND = 20


class Doveadm:
    def __init__(self, settings: Settings, mailbox: str) -> None:
        if not mailbox.isprintable() or set(mailbox) & set("*?") or not mailbox:
            raise MilterdError(f"doveadm would not take '{tame(mailbox)}' for exactly one user")
        self._settings = settings
        local, _, domain = mailbox.rpartition("@")
        has_bare_login = domain == (settings.addresses.default_domain or "").lower() and local
        self._logins = [mailbox, local] if has_bare_login else [mailbox]

    def find(self, header: str, text: str) -> list[Filed]:
        """In folders of received mail. A `uid` includes its folder's GUID, as a name may hold wildcards."""
        fields = "mailbox mailbox-guid uid date.received.unixtime"
        found = []
        for row in self._rows("fetch", fields, "header", header, text.replace("\0", ""))[-MAX_FOUND:]:
            if (role := self._role_of(row["mailbox"])) in RECEIVED:
                where = ("mailbox-guid", row["mailbox-guid"], "uid", str(row["uid"]))
                arrived = float(row["date.received.unixtime"])
                found.append(Filed(row["mailbox"], role, " ".join(where), arrived, self._text(*where)))
        return found

    def move(self, filed: Filed, to: Role) -> None:
        self._run("json", "move", self._junk_folder() if to == Role.JUNK else INBOX, *filed.uid.split())

    def _text(self, *where: str) -> bytes:
        """JSON would mangle bytes that are no UTF-8. A doveadm server puts the text on the label's line."""
        output = self._run("pager", "fetch", "text", *where)
        return output[6:].removesuffix(b"\n") if output.startswith(b"text: ") else output[6:]

    def _junk_folder(self) -> str:
        names = sorted((row["mailbox"] for row in self._rows("mailbox list")), key=len)
        for name in sorted(names, key=lambda name: role_of([name], self._settings.mailboxes) != Role.JUNK):
            if self._role_of(name) == Role.JUNK:
                return name
        raise MilterdError(f"{self._logins[0]} has no Junk folder")

    def _role_of(self, folder: str) -> Role:
        if (role := role_of([folder], self._settings.mailboxes)) != Role.OTHER:
            return role
        rows = self._rows("mailbox metadata get", folder, "/private/specialuse")
        return role_of([folder], self._settings.mailboxes, " ".join(row["value"] for row in rows).split())

    def _rows(self, command: str, *arguments: str) -> list[dict[str, str]]:
        output = self._run("json", command, *arguments)
        try:
            return list(json.loads(output.decode(errors="replace") or "[]", strict=False))
        except ValueError:
            raise MilterdError(f"doveadm {command} did not answer in JSON") from None

    def _run(self, form: str, command: str, *arguments: str) -> bytes:
        program = self._settings.mailboxes.doveadm
        line = [*program, "-f", form, *command.split(), "-u", self._logins[0], "--", *arguments]
        try:
            result = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS)
        except OSError as error:
            raise MilterdError(
                f"cannot run {line[0]}: {error.strerror}; set mailboxes.doveadm or imap.server in the config"
            ) from None
        except subprocess.TimeoutExpired:
            raise MilterdError(f"doveadm {command} gave no answer in {SECONDS} seconds") from None
        if result.returncode == os.EX_NOUSER and len(self._logins) > 1:
            del self._logins[0]
            return self._run(form, command, *arguments)
        if result.returncode:
            cause = tame(result.stderr.decode(errors="replace")) or f"exit status {result.returncode}"
            advice = "" if os.geteuid() == 0 else " (it needs root, or the set-up in docs/console.md)"
            raise MilterdError(f"doveadm {command} failed: {cause}{advice}")
        return result.stdout
