"""The model-written samples in samples/, whose README gives their format."""

import re
from pathlib import Path

from bench.starter.mail import Mail, composed


def written_mail() -> list[Mail]:
    mail = []
    for path in sorted(Path(__file__).with_name("samples").glob("*.txt")):
        for sample in path.read_text(encoding="utf-8").strip().split("\n\n"):
            if not (match := re.fullmatch(r"\[(ham|spam)\] ([^\n]+)\n(.+)", sample, re.DOTALL)):
                raise ValueError(f"{path}: no label, subject or text in {sample[:60]!r}")
            text, _, links = match[3].partition("\nlinks: ")
            language = path.stem.partition("-")[0]
            mail.append(composed(match[2], text, match[1] == "spam", language)._replace(links=links.split()))
    return mail
