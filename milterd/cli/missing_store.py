"""Says so where a command finds no store, since its path may be mistyped."""

from collections.abc import Iterator
from contextlib import contextmanager

from milterd.cli.terminal import warn
from milterd.core.settings import Settings
from milterd.store.database import Store
from milterd.store.faults import open_store
from milterd.store.files import has_store


def warn_without_store(settings: Settings, consequence: str) -> bool:
    """Returns whether it warned."""
    try:
        if has_store(settings.store):
            return False
    except OSError:
        return False  # opening it names the cause
    warn(f"there is no store in {settings.store} yet, so {consequence}")
    return True


@contextmanager
def making_no_store(settings: Settings, consequence: str) -> Iterator[Settings]:
    """For a command that only reads. An empty store stands in for a missing one while it runs."""
    if not warn_without_store(settings, consequence):
        yield settings
        return
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="milterd-") as empty:
        open_store(empty).close()
        yield settings._replace(store=empty)


def open_to_change(settings: Settings) -> Store:
    warn_without_store(settings, "this makes a new one")
    return open_store(settings.store)
