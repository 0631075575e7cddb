"""Connects the helpdesk's commands to the store, and to the hub if the site has one."""

from functools import partial

from milterd.admin.desk import Desk
from milterd.cli.hosts import learning
from milterd.cli.opening import open_upgraded
from milterd.cli.terminal import Problems
from milterd.core.settings import Settings


def desk_of(settings: Settings, problems: Problems) -> Desk:
    return Desk(settings, partial(open_upgraded, settings), partial(learning, settings, problems))
