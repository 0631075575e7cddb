"""Writes the manual pages, made from each command's help and from the comments in the config file.

example:
  milterd man /usr/local/share/man
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

from argparse_manpage.manpage import Manpage

from milterd import __version__
from milterd.cli.commands import COMMANDS, SUMMARY, parsers_for
from milterd.cli.terminal import counted, printable
from milterd.core.settings import Settings
from milterd.setup.places import SHIPPED

SETTING = re.compile(r"#(?: Example: )?(\w+ = .*)")
ESCAPES = str.maketrans({"\\": r"\e", '"': r"\(dq", "-": r"\-"})  # for roff


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", type=Path, help="gets the directories man5 and man8")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    pages = {f"man8/milterd-{name}.8": _command_page(name, summary) for name, summary in COMMANDS.items()}
    pages["man8/milterd.8"] = _command_page(None, SUMMARY)
    pages["man5/milterd.toml.5"] = "\n".join(_config_page((SHIPPED / "conf/milterd.toml").read_text("utf-8")))
    for name, text in pages.items():
        (path := arguments.directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n", "utf-8")
    print(f"wrote {counted(len(pages), 'page')} to {printable(str(arguments.directory))}")
    return 0


def _command_page(name: str | None, summary: str) -> str:
    page = Manpage(parsers_for(name)[1])
    page.prog = f"milterd-{name}" if name else "milterd"
    page.section, page.source, page.manual, page.description = 8, f"milterd {__version__}", "milterd", summary
    others = ["milterd(8)"] if name else [f"milterd-{each}(8)" for each in COMMANDS]
    return f"{page}\n.SH SEE ALSO\n" + "\n.br\n".join([*others, "milterd.toml(5)"])


def _config_page(config: str) -> Iterator[str]:
    yield f'.TH MILTERD.TOML 5 "" "milterd {__version__}" milterd'
    yield ".SH NAME\nmilterd.toml \\- the settings of milterd\n.SH DESCRIPTION"
    for line in config.splitlines():
        text = "\\&" + line.removeprefix("#").removeprefix(" ").translate(ESCAPES)
        if line in ("", "#"):
            yield ".PP"
        elif line.startswith("["):
            yield f".SH {line}"
        elif SETTING.fullmatch(line):
            yield f".RS\n.nf\n.B {text}\n.fi\n.RE"
        else:
            yield f".nf\n{text}\n.fi" if line.startswith("#   ") else text
    yield ".SH SEE ALSO\nmilterd(8)"
