"""What the administrator does after `setup`. Nothing touches live mail until they do."""

import shlex
import sys
from collections.abc import Iterator
from typing import TypeAlias

from milterd.setup.files import CONFIG_DIRECTORY as ETC
from milterd.setup.survey import Host

Step: TypeAlias = tuple[str, list[str]]  # what for, and the commands


def next_steps(host: Host, listeners: list[str], store: str | None) -> Iterator[Step]:
    if sys.prefix.startswith(("/home/", "/root/", "/tmp/")):
        yield f"The service cannot see {sys.prefix}. Install milterd under /opt, and correct ExecStart.", []
    if not host.template:
        yield (
            f"No Maildirs were found. For the nightly job, set mailboxes.template in {ETC}/milterd.toml.",
            [],
        )
    sockets = " ".join(f"milterd-{name}.socket" for name in listeners)
    yield (
        "Start the service, and the timer for the nightly job.",
        [
            "systemd-sysusers milterd.conf",
            *([f"install -d -o milterd -g milterd -m 700 {shlex.quote(store)}"] if store else []),
            "systemctl daemon-reload",
            f"systemctl enable --now {sockets}",
            "systemctl enable --now milterd.service milterd-nightly.timer",
        ],
    )
    yield _attach_mta(host.mta, listeners)
    if host.has_dovecot:
        yield f"To file spam into Junk, follow the comment in {ETC}/dovecot/99-milterd.conf.", []
    if host.template:
        yield "Learn from the mailboxes now, without waiting for night.", ["systemctl start milterd-nightly"]
    yield f"Give Prometheus the files in {ETC}/prometheus, and Grafana the one in {ETC}/grafana.", []
    yield "Check it all.", ["milterd doctor"]


def _attach_mta(mta: str | None, listeners: list[str]) -> Step:
    if mta == "postfix" and ("milter" in listeners or "lmtp" in listeners):
        commands = []
        if "milter" in listeners:
            commands.append(_postconf("milter.main.cf"))
        if "lmtp" in listeners:
            commands += [
                f"cat {ETC}/postfix/filter.master.cf >> /etc/postfix/master.cf",
                _postconf("filter.main.cf"),
            ]
        return "Attach Postfix.", [*commands, "postfix reload"]
    snippets = f"{ETC}/{mta}" if mta else f"{ETC}/{{postfix,sendmail,exim}}"
    return f"Attach your mail server: the comments in the files in {snippets} say how.", []


def _postconf(snippet: str) -> str:
    return f"grep '^[a-z]' {ETC}/postfix/{snippet} | xargs -d '\\n' postconf -e"
