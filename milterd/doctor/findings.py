"""What a check is given, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from milterd.config.endpoint import Endpoint
from milterd.core.settings import Settings
from milterd.store.database import Store
from milterd.store.summary import HubState


class Installation(NamedTuple):
    settings: Settings
    config: str | None
    endpoints: Mapping[str, Endpoint]  # by their names in the [listen] table
    postfix_directory: Path
    dovecot_directory: Path
    find_domains: Callable[[], Iterable[str]] = tuple  # those that the MTA takes mail for, as far as is known
    hub_state: Callable[[Store], HubState] | None = None  # None without a hub


class Finding(NamedTuple):
    grade: Literal["ok", "warn", "FAIL"]
    text: str
    fix: str = ""


Check: TypeAlias = Callable[[Installation], Iterable[Finding]]
