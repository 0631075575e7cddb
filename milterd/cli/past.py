"""Brings this host's history up to date with the other hosts', for the commands that read it."""

from contextlib import closing, suppress

from milterd.cli.missing_store import warn_without_store
from milterd.cli.terminal import warn
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.history.database import exists
from milterd.store.files import make_directory


def warn_without_history(settings: Settings) -> None:
    with suppress(OSError):  # opening it names the cause
        if not settings.hub and not exists(settings):
            warn_without_store(settings, "there is no history")


def catch_up_history(settings: Settings) -> None:
    """Where a daemon runs, it has done nearly all of this."""
    if not settings.hub:
        return
    from milterd.hub.connection import Hub
    from milterd.hub.history import exchange

    make_directory(settings.store)
    try:
        with closing(Hub(settings.hub)) as hub:
            while exchange(hub, settings):
                pass
    except MilterdError as error:
        warn(f"{error}; the other hosts' latest verdicts may be missing")
