"""Checks parsed TOML against the annotations in core/settings.py.

No message repeats a value, which may be a URL with a password.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Annotated, Any, Union, get_args, get_origin

from milterd.core.settings import Rule, Settings

Place = tuple[str, ...]  # the tables that lead to a key, and the key
WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


class BadSettingError(Exception):
    def __init__(self, place: Place, problem: str) -> None:
        self.place, self.problem = place, problem


def checked_table(table: object, shape: Any, place: Place) -> dict[str, Any]:
    """The fields of the named tuple `shape` that the table sets."""
    fields, values = settable_fields(shape), {}
    for key, value in as_table(table, place).items():
        if key not in fields:
            raise BadSettingError((*place, key), f"unknown setting; {_suggestion(key, fields)}")
        values[key] = _checked(value, fields[key], (*place, key))
    return values


def as_table(table: object, place: Place) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise BadSettingError(place, f"must be a table, which starts with the line [{dotted(place)}]")
    return table


@cache
def settable_fields(shape: Any) -> dict[str, Any]:
    """Mappings are left out: their keys are the user's, and they have readers of their own."""
    return {name: kind for name, kind in shape.__annotations__.items() if get_origin(kind) is not Mapping}


def all_places(shape: Any = Settings) -> Iterator[Place]:
    for name, kind in settable_fields(shape).items():
        yield (name,)
        if hasattr(kind, "_fields"):
            yield from ((name, *place) for place in all_places(kind))


def dotted(place: Place) -> str:
    return ".".join(key if key.isidentifier() else f'"{repr(key)[1:-1]}"' for key in place)


def nearest(name: str, names: Iterable[str]) -> str:
    from difflib import get_close_matches

    return get_close_matches(name.lower(), list(names), n=1, cutoff=0)[0]


def _suggestion(key: str, fields: Iterable[str]) -> str:
    for *tables, name in all_places():
        if name == key:
            return "it belongs " + (f"under [{tables[0]}]" if tables else "above the first [table]")
    if fields == settable_fields(Settings):
        fields = [*fields, "policy_for"]
    return f"the nearest valid name is {nearest(key, fields)}"


def _parted(item: object, kind: Any) -> list[Any]:
    """`["a.com, b.com"]` means two items, where no item can have such a sign in it."""
    if not isinstance(item, str) or not (separators := get_args(kind)[1].separators):
        return [item]
    return [each for each in re.split(separators, item) if each.strip()] or [item]


def _checked(value: object, kind: Any, place: Place) -> Any:
    if hasattr(kind, "_fields"):
        return kind(**checked_table(value, kind, place))
    if type(None) in get_args(kind) and get_origin(kind) in (Union, type(int | None)):
        # TOML has no null, and a user must be able to turn off what the site has turned on.
        return None if value is False else _checked(value, get_args(kind)[0], place)
    if get_origin(kind) is tuple:
        if not isinstance(value, list):
            raise BadSettingError(place, 'must be a list, like ["one", "two"]')
        kind = get_args(kind)[0]
        return tuple(_checked(each, kind, place) for item in value for each in _parted(item, kind))
    kind, rule = get_args(kind) if get_origin(kind) is Annotated else (kind, Rule(WANTED[kind], lambda _: 1))
    value = rule.tidy(value) if isinstance(value, str) else value
    if type(value) not in ((int, float) if kind is float else (kind,)) or not rule.holds(value):
        is_quoted = isinstance(value, str) and kind is not str
        raise BadSettingError(place, f"must be {rule.wanted}{', without quotes' if is_quoted else ''}")
    return value
