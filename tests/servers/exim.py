"""Debian's Exim, as .ci/unpack-exim leaves it, with the snippets of conf/exim/."""

import os
import shutil
from pathlib import Path

from tests.servers.postfix import Mta, snippet
from tests.servers.process import require, require_root

UNPACKED = Path("/opt/milterd-servers/exim")
CONFIG = """\
primary_hostname = mx.example.com
exim_path = {directory}/exim
spool_directory = {directory}/spool
log_file_path = {directory}/spool/%slog
pid_file_path = {directory}/pid
local_interfaces = 127.0.0.1.{port}
keep_environment = LD_LIBRARY_PATH
tls_advertise_hosts =
chunking_advertise_hosts =
disable_ipv6 = true
acl_smtp_rcpt = accept
acl_smtp_data = check_data
{main}
begin acl
check_data:
{acl}
accept

begin routers
everything:
  driver = manualroute
  route_list = * 127.0.0.1::{sink_port}
  self = send
  transport = relay

begin transports
relay:
  driver = smtp
"""


class Exim(Mta):
    def __init__(self, spamd_address):
        program = UNPACKED / "usr/sbin/exim4"
        require(program.exists(), "Exim", "run .ci/unpack-exim")
        require_root("Exim")
        super().__init__()
        (self.directory / "spool").mkdir()
        shutil.chown(self.directory / "spool", "Debian-exim", "Debian-exim")
        (self.directory / "exim").symlink_to(program)
        config = self.directory / "exim.conf"
        config.write_text(
            CONFIG.format(
                directory=self.directory,
                port=self.port,
                sink_port=self.sink.port,
                main=snippet("exim/main.conf", {"127.0.0.1 783": spamd_address.replace(":", " ")}),
                acl=snippet("exim/data-acl.conf", {}),
            )
        )
        libraries = ":".join(map(str, [UNPACKED / "usr/lib", *UNPACKED.glob("usr/lib/*-linux-*")]))
        self._start([program, "-C", config, "-bdf"], env={**os.environ, "LD_LIBRARY_PATH": libraries})

    def log(self):
        logs = self.directory.glob("spool/mainlog")
        return super().log() + "".join(path.read_text(errors="replace") for path in logs)
