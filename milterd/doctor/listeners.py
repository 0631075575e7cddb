"""Whether the listeners answer, and whether the daemon behind them uses the store that doctor reads."""

import fcntl
import os
import struct
from collections.abc import Iterator, Mapping

from milterd.config.endpoint import Endpoint, parse_endpoint
from milterd.config.listeners import DEFAULT_METRICS, DEFAULT_MILTER, MAIL_LISTENERS
from milterd.core.policy import policy_of
from milterd.core.settings import Settings
from milterd.doctor.findings import Finding, Installation
from milterd.doctor.probes import DIALOGUES, RECIPIENT, ProbeError, UnscoredError, probe
from milterd.store.files import LOCK

THIS_HOST = ("", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::")


def endpoints_of(options: Mapping[str, str | None], settings: Settings) -> dict[str, Endpoint]:
    """Those that 'serve' would open with the same options, and the filter's next hop."""
    given, configured = (
        {name: address for name in DIALOGUES if name != "next_hop" and (address := source[name])}
        for source in (options, settings.listen._asdict())
    )
    addresses = given or configured or {"milter": DEFAULT_MILTER, "metrics": DEFAULT_METRICS}
    if not given and addresses.keys().isdisjoint(MAIL_LISTENERS):
        addresses["milter"] = DEFAULT_MILTER
    if "lmtp" in addresses and (next_hop := options["next_hop"] or settings.listen.next_hop):
        addresses["next_hop"] = next_hop
    return {name: parse_endpoint(address) for name, address in addresses.items()}


def check_listeners(installation: Installation) -> Iterator[Finding]:
    store, is_serving = installation.settings.store, False
    for name, endpoint in installation.endpoints.items():
        yield (finding := _probed(name, endpoint, installation))
        is_serving |= finding.grade == "ok" and name in MAIL_LISTENERS and endpoint.host in THIS_HOST
    if is_serving and not _is_in_use(store):
        text = f"the daemon does not use the store {store}, so what commands learn there never reaches mail"
        yield Finding(
            "FAIL", text, "give both the same one. The daemon's: journalctl -u milterd -g 'is ready'"
        )
    if "lmtp" in installation.endpoints and "next_hop" not in installation.endpoints:
        yield Finding("FAIL", "lmtp has no next hop", 'set listen.next_hop = "127.0.0.1:10026"')


def _probed(name: str, endpoint: Endpoint, installation: Installation) -> Finding:
    what = f"{name} on {endpoint}"
    try:
        return Finding("ok", f"{what} {probe(name, endpoint)}")
    except UnscoredError:
        if not policy_of(RECIPIENT, installation.settings).enabled:
            return Finding("ok", f"{what} passed a probe unscored, as policy.enabled asks")
        return Finding(
            "FAIL", f"{what} passed a probe unscored", "the log has the cause: journalctl -u milterd"
        )
    except (ProbeError, TimeoutError, ConnectionResetError, BrokenPipeError) as error:
        fix = "see whether another program holds that address (ss -lnp), and read: journalctl -u milterd"
        return Finding("FAIL", f"{what}: {error}", fix)
    except OSError as error:
        fix = f"systemctl enable milterd-{name.replace('_', '-')}.socket; systemctl restart milterd"
        if name == "next_hop":
            fix = "add /etc/milterd/postfix/filter.master.cf to master.cf, and start or reload Postfix"
        elif isinstance(error, PermissionError):
            fix = "run this as root"
        return Finding("FAIL", f"{what}: {error.strerror}", fix)


def _is_in_use(store: str) -> bool:
    """Every process that has an LMDB store open holds a shared lock on its lock file's first byte."""
    try:
        descriptor = os.open(os.path.join(store, LOCK), os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        wish = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 1, 0)
        return bool(struct.unpack_from("h", fcntl.fcntl(descriptor, fcntl.F_GETLK, wish))[0] != fcntl.F_UNLCK)
    finally:
        os.close(descriptor)
