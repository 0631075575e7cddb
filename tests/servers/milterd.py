"""`milterd serve` as a subprocess, and the other commands on its store."""

import os
import re
import subprocess
import sys
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.servers.process import Process, connect, free_address

MILTERD = (sys.executable, "-m", "milterd")


def run_milterd(*arguments, check=True, **options):
    command = [*MILTERD, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert not check or result.returncode == 0, result.stderr
    return result


class Daemon(Process):
    """Returns once it is ready. `listeners` get free ports: `daemon.address["milter"]`.

    `arguments` go to `serve`, and `config` is the text of its config file. Metrics are always served.
    """

    def __init__(self, directory, *arguments, listeners=("milter",), config="", store=None, **options):
        directory = Path(directory)
        self.store = Path(store or directory / "store")
        self.address = {name: free_address() for name in (*listeners, "metrics")}
        name = "milterd-" + self.address["metrics"].partition(":")[2]
        self.config = directory / f"{name}.toml"
        self.config.write_text(config)
        named = [word for name, address in self.address.items() for word in (f"--{name}", address)]
        command = [*MILTERD, "serve", *self._shared(), "--workers", "1", *named, *arguments]
        super().__init__(command, directory / f"{name}.log", **options)
        try:
            self.wait_for_log("is ready")
        except BaseException:
            self.stop()
            raise

    def _shared(self):
        return ["--config", self.config, "--store", self.store]

    def run(self, command, *arguments, **options):
        """Another command, with the daemon's config and store."""
        return run_milterd(command, *self._shared(), *arguments, **options)

    def children(self, kind="worker"):
        """The process ids of the latest children whose names start so."""
        started = dict(re.findall(r"started (.+?) as process (\d+)", self.log()))
        return [int(pid) for name, pid in started.items() if name.startswith(kind)]

    def scrape(self):
        with connect(self.address["metrics"]) as peer, peer.makefile("rb") as reply:
            peer.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            head, _, body = reply.read().decode().partition("\r\n\r\n")
        assert " 200 " in head.partition("\r\n")[0], head
        return body

    def metric(self, name, **labels):
        """The sum of the series that have this name and these labels."""
        families = text_string_to_metric_families(self.scrape())
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
        assert values, f"no series {name} {labels}"
        return sum(values)


def cpu_seconds(pid):
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def peak_memory(pid):
    """The most resident bytes that the process has had."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def open_files(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))
