"""Asks this host's Postfix for its settings."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from milterd.core.errors import MilterdError


def postfix_settings(directory: Path, names: Sequence[str]) -> dict[str, str] | None:
    """From main.cf, with $variables expanded. None if there is no Postfix."""
    if not (directory / "main.cf").exists():
        return None
    output = _ask("postconf", "-c", str(directory), "-x", *names)
    return None if output is None else _assignments(output, names)


def postfix_is_chrooted(directory: Path, program: str) -> bool:
    return any(fields[4] == "y" and fields[7] == program for fields in _services(directory))


def postfix_overrides(directory: Path) -> dict[str, str]:
    """The -o options in master.cf, by SERVICE/TYPE/NAME."""
    if not (directory / "master.cf").exists():
        return {}
    return _assignments(_ask("postconf", "-c", str(directory), "-xP") or "")


def postfix_services(directory: Path) -> list[str]:
    """Those of master.cf, as NAME/TYPE."""
    return [f"{fields[0]}/{fields[1]}" for fields in _services(directory)]


def milters_in(value: str) -> list[str]:
    """The entries of smtpd_milters: an address, or one with its own settings in braces."""
    return re.findall(r"\{[^}]*\}|[^\s,]+", value)


def _services(directory: Path) -> list[list[str]]:
    output = _ask("postconf", "-c", str(directory), "-M") if (directory / "master.cf").exists() else None
    return [line.split() for line in (output or "").splitlines()]


def _assignments(output: str, defaults: Sequence[str] = ()) -> dict[str, str]:
    lines = (line.partition("=") for line in output.split("\n"))
    return dict.fromkeys(defaults, "") | {name.rstrip(): value.strip() for name, _, value in lines}


def _ask(program: str, *arguments: str) -> str | None:
    path = shutil.which(program, path=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/usr/local/sbin")
    if path is None:
        return None
    result = subprocess.run([path, *arguments], capture_output=True, text=True, errors="replace", timeout=30)
    if result.returncode:
        raise MilterdError(f"{program} failed: {result.stderr.strip()}")
    return result.stdout
