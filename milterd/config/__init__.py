"""Builds the Settings from the command line, the environment and the config file, in that order.

Without a config file this imports nothing new, since start-up time counts for `check`.
"""

import os
import sys
from collections.abc import Callable

from milterd.core.settings import Settings

DEFAULT_CONFIG = "/etc/milterd/milterd.toml"


def _print_warning(text: str) -> None:
    print(f"milterd: warning: {text}", file=sys.stderr)


def load_settings(
    config: str | None,
    store: str | None,
    warn: Callable[[str], object] = _print_warning,
    strict: bool = False,
) -> Settings:
    """Unless `strict`, an alias command that fails is only a warning, so that it stops no mail."""
    settings = Settings(store=(default := _default_store()))
    if path := config_file(config):
        from milterd.config.reading import read_config

        settings = read_config(path, settings, warn, strict)
    store, system = store or os.environ.get("MILTERD_STORE"), Settings().store
    if not store and settings.store == default != system and os.path.isdir(system):
        warn(f"using {default}, since the site's store {system} is closed to this account: run as root")
    return settings._replace(store=store or settings.store, hub=os.environ.get("MILTERD_HUB") or settings.hub)


def config_file(config: str | None) -> str | None:
    """The file that is in force, if any."""
    return config or (DEFAULT_CONFIG if os.path.lexists(DEFAULT_CONFIG) else None)


def _default_store() -> str:
    system = Settings().store
    if os.geteuid() == 0 or os.access(system, os.R_OK | os.W_OK | os.X_OK):
        return system
    state = os.environ.get("XDG_STATE_HOME", "")
    # The XDG specification has relative paths ignored.
    return os.path.join(state if os.path.isabs(state) else os.path.expanduser("~/.local/state"), "milterd")
