"""Keeps a directory that is given as ham from teaching its Junk, and one given as spam its inbox.

It goes by the names of the folders that lie side by side. A PATH that is named alone is always read.
"""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from milterd.core.settings import Mailboxes
from milterd.mailboxes.roles import INBOX, Role, role_of

# Roles go by the parts between dots, and a message's name may have its subject or a host's name there.
MESSAGE_NAME = re.compile(r"\d{5}|^\d+$|:2,|\.(?:emlx?|txt)\b", re.IGNORECASE)


class Sorter(NamedTuple):
    is_spam: bool
    settings: Mailboxes
    warn: Callable[[str], object]

    def unfit(self, directory: str, names: list[str]) -> set[str]:
        """Those that must not be read. It warns of them."""
        roles = {name: self._role(name) for name in names}
        if not self.is_spam:
            unfit = {name for name, role in roles.items() if role in (Role.JUNK, Role.TRASH)}
        elif _is_whole_mailbox(roles):
            unfit = {name for name, role in roles.items() if role != Role.JUNK}
        else:
            unfit = set()
            self._warn_of_inbox(directory, names)
        if unfit:
            shown = ", ".join(sorted(unfit)[:10]) + (", ..." if len(unfit) > 10 else "")
            why = "of a whole mailbox, only Junk is spam" if self.is_spam else "Junk and Trash are not ham"
            self.warn(f"{directory or '.'}: left out {shown}, since {why}; to take one, name it alone")
        return unfit

    def _role(self, name: str) -> Role:
        return Role.OTHER if MESSAGE_NAME.search(name) else role_of([name], self.settings)

    def _warn_of_inbox(self, directory: str, names: list[str]) -> None:
        """It is read all the same: a spam trap's Maildir looks like anyone's."""
        for name in os.listdir(directory or ".") if "cur" in names else ():
            if self._role(name) == Role.JUNK:
                junk = os.path.join(directory, name)
                self.warn(f"taking the inbox of {directory or '.'} as spam; its Junk folder is {junk}")


def _is_whole_mailbox(roles: dict[str, Role]) -> bool:
    """An archive alone does not show it, since a collection of spam may have one."""
    found = set(roles.values())
    return (
        any(name.partition(".")[0].upper() == INBOX and not MESSAGE_NAME.search(name) for name in roles)
        or bool(found & {Role.SENT, Role.DRAFTS})
        or found >= {Role.WANTED, Role.JUNK}
    )
