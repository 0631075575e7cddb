"""Reads the config file. A mistake is refused with its file, line and key."""

import os
import re
import tomllib
import unicodedata
from typing import Any

from milterd.config.aliases import Warn, read_aliases
from milterd.config.policies import checked_policies
from milterd.config.values import BadSettingError, Place, checked_table, dotted, nearest
from milterd.core.errors import MilterdError
from milterd.core.models import METHODS
from milterd.core.settings import Settings

# Compiled on first use, since only a mistake needs them.
KEY = r"""[\w-]+|"(?:[^"\\]|\\.)*"|'[^']*'"""
STATEMENT = rf"\s*(\[*)\s*((?:{KEY})(?:\s*\.\s*(?:{KEY}))*)\s*[=\]]"


def read_config(path: str, defaults: Settings, warn: Warn, strict: bool) -> Settings:
    text = _read_text(path)
    try:
        document = tomllib.loads(text)
        policies = document.pop("policy_for", {})
        settings = _settings(document, os.path.dirname(os.path.abspath(path)), defaults)
        settings = settings._replace(aliases=_aliases(settings, warn, strict))
        return settings._replace(policy_for=checked_policies(policies, settings))
    except tomllib.TOMLDecodeError as error:
        raise MilterdError(f"{path}: not valid TOML: {error}{_advice(str(error), text)}") from None
    except BadSettingError as error:
        line = _line_of(error.place, text)
        raise MilterdError(f"{path}, line {line}: {dotted(error.place)}: {error.problem}") from None


def _advice(error: str, text: str) -> str:
    """For the usual slips, which tomllib's words do not explain."""
    place = re.search(r"line (\d+), column (\d+)", error)
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
    if error.startswith("Cannot declare"):
        return "; move these settings under the first such [table]"
    if not rest[:1].isascii():
        return (
            f"; type it anew, since {unicodedata.name(rest[0], 'a character there').lower()} is not allowed"
        )
    if error.startswith("Invalid value"):
        return '; text goes in "quotes", and true and false in lower case'
    return ""


def _read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError:
        raise MilterdError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise MilterdError(f"{path}: {error.strerror}") from None


def _settings(document: dict[str, Any], directory: str, defaults: Settings) -> Settings:
    settings = defaults._replace(**checked_table(document, Settings, ()))
    if settings.method not in METHODS:
        name = nearest(settings.method, METHODS)
        raise BadSettingError(("method",), f"unknown method; the nearest valid name is {name}")
    if settings.forwarded_spam != "deliver" and not settings.trust.domains:
        raise BadSettingError(("forwarded_spam",), "needs the site's own domains: set domains under [trust]")
    return _with_files_in(directory, settings)


def _with_files_in(directory: str, settings: Settings) -> Settings:
    def whole(path: str) -> str:
        return os.path.join(directory, os.path.expanduser(path))

    addresses, imap = settings.addresses, settings.imap
    return settings._replace(
        store=whole(settings.store),
        addresses=addresses._replace(alias_file=addresses.alias_file and whole(addresses.alias_file)),
        imap=imap._replace(
            password_file=imap.password_file and whole(imap.password_file),
            ca_file=imap.ca_file and whole(imap.ca_file),
        ),
    )


def _aliases(settings: Settings, warn: Warn, strict: bool) -> dict[str, str]:
    try:
        return read_aliases(settings.addresses, warn, on_failure=None if strict else warn)
    except OSError as error:
        raise BadSettingError(("addresses", "alias_file"), f"{error.filename}: {error.strerror}") from None


def _line_of(place: Place, text: str) -> int:
    """tomllib keeps no positions, so look for the first line that names the key or a value around it."""
    table: Place = ()
    for number, line in enumerate(text.split("\n"), 1):
        if statement := re.match(STATEMENT, line):
            is_header, keys = statement[1], tuple(map(_unquoted, re.findall(KEY, statement[2])))
            table, keys = (keys, keys) if is_header else (table, table + keys)
            if keys[: len(place)] == place or (not is_header and place[: len(keys)] == keys):
                return number
    return 1


def _unquoted(key: str) -> str:
    return next(iter(tomllib.loads(f"{key} = 0"))) if key[0] == '"' and "\\" in key else key.strip("\"'")
