"""The files of conf/dovecot, fitted to this host's Dovecot, and the steps that install them.

What the site has already stays in force: its Junk folder, its Sieve plugins and its own global scripts.
"""

import re
import shlex
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from milterd.admin.dovecot import Dovecot
from milterd.admin.dovecot_sieve import learning_script, quoted
from milterd.core.settings import Mailboxes
from milterd.mailboxes.roles import USUAL, Role, role_of, role_of_flags

CONFIG, CONFIG_24 = "99-milterd.conf", "99-milterd-2.4.conf"
SCRIPTS = "/etc/dovecot/milterd"  # the config names it


def folder_settings(dovecot: Dovecot) -> dict[str, list[str]]:
    """For [mailboxes]: the special-use folders whose names do not tell their role. Files show no flags."""
    names: dict[str, list[str]] = {}
    for name, flags in dovecot.special_use.items():
        if (role := role_of_flags(flags)) not in (None, role_of([name], Mailboxes())):
            names.setdefault(Role(role).name.lower(), [USUAL]).append(name)
    return names


def dovecot_files(shipped: Mapping[str, str], dovecot: Dovecot | None, settings: Mailboxes) -> dict[str, str]:
    """`shipped` and the result have the text of each file by its name."""
    files = {**shipped, "learn.sieve": learning_script(settings)}
    if dovecot is None:
        return files
    for_24 = files.pop(CONFIG_24)
    config = for_24 if dovecot.version == "2.4" else _beside_other_scripts(files[CONFIG], dovecot)
    for extension in _extensions_for_users(dovecot):
        config = config.replace(f"  {extension} = yes\n", "")
    if directory := _other_pipe_directory(dovecot):
        config = re.sub(r"(sieve_pipe_bin_dir = ).*", lambda line: line[1] + directory, config)
    junk = _junk_folder(dovecot)
    config = config.replace("namespace inbox {", f"{dovecot.namespace} {{")
    files[CONFIG] = (
        config if junk == "Junk" else config.replace("mailbox Junk {", f"mailbox {quoted(junk)} {{")
    )
    files["file-spam.sieve"] = files["file-spam.sieve"].replace('"Junk"', quoted(dovecot.prefix + junk))
    return files


def dovecot_steps(dovecot: Dovecot, directory: Path) -> list[tuple[str, list[str]]]:
    """`directory` is where the files have been written. Each step is its purpose and its commands."""
    commands = [
        f"mkdir -p {SCRIPTS}",
        f"install -m 644 {directory}/*.sieve {SCRIPTS}",
        f"install -m 755 {directory}/milterd-tell {shlex.quote(_other_pipe_directory(dovecot) or SCRIPTS)}",
        f"install -m 644 {directory}/{CONFIG} /etc/dovecot/conf.d",
        f"sievec {SCRIPTS}",
        "doveadm reload",
    ]
    steps = [
        ("Have Dovecot file spam into Junk, and report moves. It needs dovecot-sieve and spamc.", commands)
    ]
    if dovecot.needs_imap:
        advice = (
            "The nightly job cannot read all of this host's mail from files, so it needs IMAP. Give it a"
            " master login, and fill in the [imap] table of milterd.toml: docs/mailboxes.md shows how."
        )
        steps.append((advice, []))
    return steps


def _junk_folder(dovecot: Dovecot) -> str:
    names = [name for name, flags in dovecot.special_use.items() if role_of_flags(flags) == Role.JUNK]
    return "Junk" if "Junk" in names or not names else names[0]


def _other_pipe_directory(dovecot: Dovecot) -> str | None:
    """Dovecot has only one directory for the programs that Sieve may run."""
    directory = dovecot.value("plugin", "sieve_pipe_bin_dir") or dovecot.value("sieve_pipe_bin_dir")
    return directory if directory and not directory.endswith("/milterd") else None


def _extensions_for_users(dovecot: Dovecot) -> list[str]:
    """To name one of these as global too would take it away from users' own scripts."""
    words = (dovecot.value("plugin", "sieve_extensions") or dovecot.value("sieve_extensions")).split()
    listed = [
        p[1] for p, value in dovecot.values.items() if p[:-1] == ("sieve_extensions",) and value == "yes"
    ]
    return [word.lstrip("+") for word in words] + listed


def _beside_other_scripts(config: str, dovecot: Dovecot) -> str:
    """In 2.3 a second value replaces the first, and scripts are numbered without gaps."""
    for_users = _extensions_for_users(dovecot)
    for name in ("sieve_plugins", "sieve_global_extensions"):
        [ours] = re.findall(rf"{name} = (.*)", config)
        added = [word for word in ours.split() if word.lstrip("+") not in for_users]
        words = dict.fromkeys([*dovecot.value("plugin", name).split(), *added])
        config = config.replace(f"{name} = {ours}", f"{name} = {' '.join(words)}")

    def is_free(*names: str) -> bool:
        values = " ".join(dovecot.value("plugin", name) for name in names)
        return not values.strip() or "/milterd/" in values

    after = next(name for n in count(1) if is_free(name := f"sieve_after{n if n > 1 else ''}"))
    rules = (f"imapsieve_mailbox{n}_" for n in count(1))
    rule = next(rule for rule in rules if is_free(rule + "name", rule + "before"))
    return config.replace("sieve_after =", f"{after} =").replace("imapsieve_mailbox1_", rule)
