"""Reads the config file. A mistake is refused with its file, line and key."""

import os
import tomllib
from bisect import bisect_left
from typing import Any

from milterd.config.aliases import parse_aliases
from milterd.config.policies import checked_policies
from milterd.config.values import BadSettingError, Place, checked_table, dotted, nearest
from milterd.core.errors import MilterdError
from milterd.core.models import METHODS
from milterd.core.settings import Settings


def read_config(path: str, defaults: Settings) -> Settings:
    text = _read_text(path)
    try:
        return _settings(tomllib.loads(text), os.path.dirname(os.path.abspath(path)), defaults)
    except tomllib.TOMLDecodeError as error:
        raise MilterdError(f"{path}: not valid TOML: {error}") from None
    except BadSettingError as error:
        line = _line_of(error.place, text)
        raise MilterdError(f"{path}, line {line}: {dotted(error.place)}: {error.problem}") from None


def _read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError:
        raise MilterdError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise MilterdError(f"{path}: {error.strerror}") from None


def _settings(document: dict[str, Any], directory: str, defaults: Settings) -> Settings:
    policies = document.pop("policy_for", {})
    settings = defaults._replace(**checked_table(document, Settings, ()))
    if settings.method not in METHODS:
        name = nearest(settings.method, METHODS)
        raise BadSettingError(("method",), f"unknown method; the nearest valid name is {name}")
    settings = settings._replace(store=os.path.join(directory, os.path.expanduser(settings.store)))
    if settings.addresses.alias_file:
        path = os.path.join(directory, os.path.expanduser(settings.addresses.alias_file))
        addresses = settings.addresses._replace(alias_file=path)
        settings = settings._replace(addresses=addresses, aliases=_aliases(path))
    return settings._replace(policy_for=checked_policies(policies, settings))


def _aliases(path: str) -> dict[str, str]:
    try:
        return parse_aliases(_read_text(path), path)
    except MilterdError as error:
        raise BadSettingError(("addresses", "alias_file"), str(error)) from None


def _line_of(place: Place, text: str) -> int:
    """tomllib keeps no positions, so find the shortest beginning of the file that sets the key."""
    lines = text.split("\n")

    def whole_statements(count: int) -> tuple[int, Any]:
        while True:
            try:
                return count, tomllib.loads("\n".join(lines[:count]))
            except tomllib.TOMLDecodeError:
                count -= 1

    def sets_key(count: int) -> bool:
        table = whole_statements(count)[1]
        for key in place:
            if key not in table:
                return False
            table = table[key]
        return True

    last = bisect_left(range(len(lines) + 1), True, key=sets_key)
    return whole_statements(last - 1)[0] + 1
