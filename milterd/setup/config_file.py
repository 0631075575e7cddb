"""Sets values in the text of a config file, and leaves every other line as it is."""

import json
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from milterd.core.errors import MilterdError

Values = Mapping[str, Mapping[str, object]]  # by table and key. "" is the top, and None unsets a key


def parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise MilterdError(f"milterd.toml is not valid TOML: {error}") from None


def with_values(text: str, values: Values) -> str:
    """Raises MilterdError for a file whose tables are written in another way than [table]."""
    expected = parsed(text)
    for table, changes in values.items():
        for key, value in changes.items():
            value = list(value) if isinstance(value, tuple) else value
            section = expected.setdefault(table, {}) if table else expected
            if section.get(key) != value:
                section.pop(key, None)
                section.update({} if value is None else {key: value})
                text = _with_value(text, table, key, value)
    try:
        if parsed(text) == expected:
            return text
    except MilterdError:
        pass
    wanted = (
        f"remove {table}.{key}" if value is None else f"set {table}.{key} = {json.dumps(value)}"
        for table, changes in values.items()
        for key, value in changes.items()
    )
    raise MilterdError(f"cannot edit milterd.toml as it is written: {', '.join(wanted)}, and run this again")


def _with_value(text: str, table: str, key: str, value: object) -> str:
    """In place of the key's line, or else of its commented example, or else at the top of its table."""
    header = re.search(rf"(?m)^\ufeff?[ \t]*\[ *{table} *\].*\n?" if table else r"\A", text)
    if header is None:
        return _with_value(f"{text}\n[{table}]\n", table, key, value)
    following = re.compile(r"(?m)^[ \t]*\[|\Z").search(text, header.end())
    start, end = header.end(), following.start() if following else len(text)
    active, example = (
        re.compile(rf"(?m)^{lead}{key}[ \t]*=[^\r\n]*").search(text, start, end)
        for lead in ("[ \t]*", "#(?: Example: )?")
    )
    if value is None:
        return text[: active.start()] + "#" + text[active.start() :] if active else text
    line = f"{key} = {json.dumps(value, ensure_ascii=False)}"
    if found := active or example:
        return text[: found.start()] + line + text[found.end() :]
    return f"{text[:start].rstrip()}\n{line}\n{text[start:]}"
