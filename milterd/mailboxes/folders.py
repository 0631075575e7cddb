"""Earlier names, until their callers have moved to lookup.py and source.py."""

from milterd.core.settings import Mailboxes, Settings
from milterd.mailboxes.disk import DiskMailbox
from milterd.mailboxes.source import Folder, Report

__all__ = ["Folder", "Tree"]


class Tree(DiskMailbox):
    def __init__(self, root: int, name: str, seconds: int, report: Report) -> None:
        super().__init__(root, name, Settings(mailboxes=Mailboxes(seconds_each=seconds)), report)
