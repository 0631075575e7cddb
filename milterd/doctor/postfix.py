"""Whether Postfix hands its mail to the listeners, and lets it pass while they are down."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from milterd.admin.mail_host import milters_in, postfix_is_chrooted, postfix_overrides, postfix_settings
from milterd.config.endpoint import Endpoint, parse_endpoint
from milterd.core.addresses import is_in_domains
from milterd.core.errors import MilterdError
from milterd.doctor.access import account_named, obstacle
from milterd.doctor.findings import Finding, Installation

NAMES = (
    "smtpd_milters",
    "milter_default_action",
    "content_filter",
    "receive_override_options",
    "recipient_delimiter",
    "queue_directory",
    "mail_owner",
    "smtpd_banner",
)
LOOPBACK = {"localhost": "127.0.0.1"}
SNIPPETS = "/etc/milterd/postfix"


class Postfix:
    def __init__(self, directory: Path, main: Mapping[str, str]) -> None:
        self.directory, self.main, self.overrides = directory, main, postfix_overrides(directory)
        self.queue = Path(main["queue_directory"])

    def values(self, name: str) -> list[str]:
        """In main.cf, and for any service in master.cf."""
        return [self.main[name], *(v for key, v in self.overrides.items() if key.endswith(f"/{name}"))]

    def reaches(self, address: str, listener: Endpoint, program: str) -> bool:
        """Postfix's programs run in the queue directory, which may also be their root."""
        try:
            named = parse_endpoint(re.sub("^local:", "unix:", address))
        except MilterdError:
            return False
        if named.path is None or listener.path is None:
            hosts = {LOOPBACK.get(host, host) for host in (named.host, listener.host)}
            return named.port == listener.port and (len(hosts) == 1 or listener.host in ("0.0.0.0", "::"))
        path = named.path.lstrip("/") if postfix_is_chrooted(self.directory, program) else named.path
        return (self.queue / path).resolve() == Path(listener.path).resolve()

    def unreached(self, listener: Endpoint, program: str, setting: str, prefix: str = "") -> Finding:
        text = f"{setting} does not lead to {listener}"
        if listener.path and (path := Path(listener.path).absolute()).is_relative_to(self.queue):
            listener = Endpoint(path=str(path.relative_to(self.queue)))
        elif listener.path and postfix_is_chrooted(self.directory, program):
            fix = f"listen on 127.0.0.1, or on a socket below {self.queue}/milterd"
            return Finding("FAIL", f"{program} runs in a chroot, and cannot see {listener.path}", fix)
        kept = f"{self.main[setting]}, " if self.main[setting] and setting == "smtpd_milters" else ""
        return Finding("FAIL", text, f"postconf -e '{setting} = {kept}{prefix}{listener}'; postfix reload")

    def socket_access(self, listener: Endpoint) -> Iterator[Finding]:
        account = account_named(self.main["mail_owner"])
        exists = listener.path and os.path.exists(listener.path)
        if account and exists and (blocked := obstacle(account, Path(str(listener.path)), os.W_OK)):
            fix = f'set listen.socket_group = "{account.pw_name}", and let that group enter its directory'
            yield Finding("FAIL", f"{blocked} keeps Postfix from opening {listener}", fix)


def check_postfix(installation: Installation) -> Iterator[Finding]:
    endpoints, directory = installation.endpoints, installation.postfix_directory
    main = postfix_settings(directory, NAMES)
    if main is None:
        return
    postfix = Postfix(directory, main)
    if "milter" in endpoints:
        yield from _milter(postfix, endpoints["milter"])
    if "lmtp" in endpoints:
        yield from _filter(postfix, endpoints["lmtp"])
    elif main["content_filter"].startswith("milterd:"):
        text = "content_filter hands all mail to the LMTP filter, which the config lacks, so it is deferred"
        yield Finding(
            "FAIL", text, "run 'milterd setup --attach lmtp', or '--attach milter', and follow its steps"
        )
    if "next_hop" in endpoints:
        yield from _return_port(postfix, endpoints["next_hop"])
    listed = installation.settings.trust.domains
    if listed and (
        missing := [each for each in installation.find_domains() if not is_in_domains(f"@{each}", listed)]
    ):
        text = f"it takes mail for {', '.join(missing[:5])}, but that mail can pass for outgoing"
        yield Finding("warn", text, "list every domain of the site in trust.domains")
    if set(theirs := main["recipient_delimiter"]) - set(installation.settings.addresses.delimiters):
        text = f"its recipient_delimiter is '{theirs}', so tagged addresses miss their user's model"
        yield Finding("warn", text, f'set addresses.delimiters = "{theirs}"')


def _milter(postfix: Postfix, listener: Endpoint) -> Iterator[Finding]:
    entries = milters_in(" ".join(postfix.values("smtpd_milters")))
    ours = [e for e in entries if postfix.reaches(re.split(r"[\s,]", e.strip("{} "))[0], listener, "smtpd")]
    if not ours:
        yield postfix.unreached(listener, "smtpd", "smtpd_milters")
        return
    yield Finding("ok", f"smtpd_milters leads to {listener}")
    yield from postfix.socket_access(listener)
    own_action = re.search(r"default_action\s*=\s*(\w+)", ours[0])
    action = (own_action[1] if own_action else postfix.main["milter_default_action"]).lower()
    if action != "accept":
        fix = "postconf -e milter_default_action=accept; postfix reload"
        yield Finding(
            "FAIL" if action == "reject" else "warn",
            f"while milterd is down, mail does not pass: the default action is {action}",
            "set default_action=accept in its entry in smtpd_milters" if own_action else fix,
        )


def _filter(postfix: Postfix, listener: Endpoint) -> Iterator[Finding]:
    addresses = [value.partition(":")[2] for value in postfix.values("content_filter")]
    if not any(postfix.reaches(address, listener, "lmtp") for address in addresses):
        yield postfix.unreached(listener, "lmtp", "content_filter", "milterd:")
        return
    yield Finding("ok", f"content_filter leads to {listener}")
    yield from postfix.socket_access(listener)
    if "no_address_mappings" in postfix.main["receive_override_options"]:
        text = "aliases are not expanded before the filter, nor after it"
        yield Finding("FAIL", text, "remove no_address_mappings from receive_override_options in main.cf")


def _return_port(postfix: Postfix, next_hop: Endpoint) -> Iterator[Finding]:
    if next_hop.host not in ("127.0.0.1", "::1", "localhost") or not postfix.main["content_filter"]:
        return
    pattern = re.compile(rf"(.*:)?{next_hop.port}/inet/content_filter")
    filters = [value for key, value in postfix.overrides.items() if pattern.fullmatch(key)]
    if not filters or postfix.main["content_filter"] in filters:
        text = f"no service on port {next_hop.port} clears content_filter, so mail would wait or loop"
        yield Finding("FAIL", text, f"add {SNIPPETS}/filter.master.cf to master.cf; postfix reload")
    elif "milterd-return" not in " ".join(postfix.values("smtpd_banner")):
        text = "master.cf has an older release's lines, so aliases lose X-Original-To and nothing can be held"
        yield Finding("warn", text, "run 'milterd setup', and follow its step for Postfix")
