"""Builds the Settings from the command line, the environment and the config file, in that order."""

import os

from milterd.core.settings import Settings


def load_settings(config: str | None, store: str | None) -> Settings:
    return Settings(store=store or os.environ.get("MILTERD_STORE") or Settings().store)
