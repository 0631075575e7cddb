"""The shipped config, units and snippets, fitted to a host."""

import json
import re
import sys
from pathlib import Path

from milterd.setup.survey import Host

PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ and systemd/ inside the package, and a checkout beside it.
SHIPPED = PACKAGE / "data" if (PACKAGE / "data/conf").is_dir() else PACKAGE.parent
CONFIG_DIRECTORY = Path("/etc/milterd")
UNIT_DIRECTORY = Path("/etc/systemd/system")


def fitted_files(host: Host, listeners: list[str], store: str | None) -> dict[Path, str]:
    """By the path where each belongs."""
    files = {
        CONFIG_DIRECTORY / path.relative_to(SHIPPED / "conf"): path.read_text("utf-8")
        for path in sorted((SHIPPED / "conf").rglob("*"))
        if path.is_file()
    }
    config, milter = CONFIG_DIRECTORY / "milterd.toml", CONFIG_DIRECTORY / "postfix/milter.main.cf"
    files[config] = _config(files[config], host, listeners, store)
    if host.other_milters:
        files[milter] = _beside_other_milters(files[milter], host.other_milters)
    for path in sorted((SHIPPED / "systemd").iterdir()):
        if path.suffix == ".sysusers":
            files[Path("/etc/sysusers.d/milterd.conf")] = path.read_text("utf-8")
        else:
            files[UNIT_DIRECTORY / path.name] = _unit(path.read_text("utf-8"), host, store)
    return files


def _config(text: str, host: Host, listeners: list[str], store: str | None) -> str:
    values = {
        "store": store,
        "template": host.template,
        "delimiters": host.delimiters,
        "default_domain": host.default_domain,
        "alias_file": host.alias_file,
        "tell_group": host.mail_group if "spamd-tell" in listeners else None,
    }
    wanted = {name.replace("-", "_") for name in listeners} | ({"next_hop"} if "lmtp" in listeners else set())

    def fitted(line: re.Match[str]) -> str:
        name, shown = line.groups()
        if values.get(name) is not None:
            return f"{name} = {json.dumps(values[name], ensure_ascii=False)}"
        return f"{name} = {shown}" if name in wanted else line[0]

    return re.sub(r"(?m)^#(?: Example: )?(\w+) = (.*)$", fitted, text)


def _beside_other_milters(snippet: str, others: str) -> str:
    """Keeps the site's milters, and gives our fallback and timeouts to ours alone."""
    [address] = re.findall(r"(?m)^smtpd_milters = (.*)$", snippet)
    options = [f"{name}={value}" for name, value in re.findall(r"(?m)^milter_(\w+) = (.*)$", snippet)]
    ours = "" if address in others else f", {{ {', '.join([address, *options])} }}"
    return f"# milterd, after the milters that were there before.\nsmtpd_milters = {others}{ours}\n"


def _unit(text: str, host: Host, store: str | None) -> str:
    text = text.replace("/usr/bin/env milterd", f"{_quoted(sys.executable)} -P -m milterd")
    if host.mail_group:
        text = text.replace("SocketGroup=vmail", f"SocketGroup={host.mail_group}")
    if store:
        text = text.replace(
            "StateDirectory=milterd\nStateDirectoryMode=0700", f"ReadWritePaths={_quoted(store)}"
        )
    return text


def _quoted(path: str) -> str:
    """As systemd.syntax(7) has it."""
    return json.dumps(path.replace("%", "%%"), ensure_ascii=False)
