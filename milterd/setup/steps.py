"""What the administrator does after `setup`. Nothing touches live mail until they do.

In a move between listeners, the new one opens before the mail server is told, and the old one closes after.
"""

import shlex
import sys
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from milterd.setup.dovecot import dovecot_steps
from milterd.setup.places import CONFIG
from milterd.setup.places import CONFIG_DIRECTORY as ETC
from milterd.setup.plan import Plan
from milterd.setup.postfix import commands_for

Step: TypeAlias = tuple[str, list[str]]  # what for, and the commands


def next_steps(plan: Plan) -> Iterator[Step]:
    host, store = plan.host, plan.store and shlex.quote(plan.store)
    if sys.prefix.startswith(("/home/", "/root/", "/tmp/")):
        yield f"The service cannot see {sys.prefix}. Install milterd under /opt, and correct ExecStart.", []
    if not plan.mailboxes.template and not (host.dovecot and host.dovecot.needs_imap):
        yield f"No Maildirs were found. For the nightly job, set mailboxes.template in {CONFIG}.", []
    yield f"Check [trust] in {CONFIG}: add any backup MX or relay in front of this host to networks.", []
    sockets = _sockets(name for name in plan.listeners if name not in plan.moved)
    # systemd opens no socket for a service that is running, but a restart brings up those that are enabled.
    yield (
        "Start the service, and the timer for the nightly job.",
        [
            "systemd-sysusers milterd.conf",
            *([f"install -d -m 700 {store} && chown -R milterd: {store}"] if store else []),
            "systemctl daemon-reload",
            f"systemctl enable {sockets}milterd.service",
            "systemctl restart milterd.service",
            "systemctl enable --now milterd-nightly.timer",
        ],
    )
    yield from _attaching(plan)
    if plan.dropped:
        commands = [
            f"systemctl disable --now {_sockets(plan.dropped)}".strip(),
            "systemctl restart milterd.service",
        ]
        if plan.postfix and "lmtp" in plan.dropped:
            commands.append("postsuper -r ALL incoming deferred")
        yield "Close what the mail server no longer uses.", commands
    if host.dovecot:
        yield from dovecot_steps(host.dovecot, ETC / "dovecot")
    if plan.mailboxes.template:
        yield "Learn from the mailboxes now, without waiting for night.", ["systemctl start milterd-nightly"]
    yield f"Give Prometheus the files in {ETC}/prometheus, and Grafana the one in {ETC}/grafana.", []
    yield "Check it all.", ["milterd doctor"]


def _attaching(plan: Plan) -> Iterator[Step]:
    mta, listeners = plan.host.mta, plan.listeners
    if plan.postfix is None:
        snippets = f"{ETC}/{mta}" if mta else f"{ETC}/{{postfix,sendmail,exim}}"
        yield f"Attach your mail server: the comments in the files in {snippets} say how.", []
        return
    commands = commands_for(plan.postfix, listeners, plan.moved, ETC / "postfix")
    if "milter" in listeners or "lmtp" in listeners:
        yield (
            "Attach Postfix." if commands else f"Keep Postfix attached to the addresses in {CONFIG}.",
            commands,
        )
    else:
        yield "Postfix does not speak spamd: have spamc ask milterd, or no mail is scored.", commands


def _sockets(listeners: Iterable[str]) -> str:
    return "".join(f"milterd-{name}.socket " for name in listeners)
