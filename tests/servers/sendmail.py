"""Debian's Sendmail, unpacked by .ci/unpack-sendmail, as a private instance on loopback."""

import subprocess
from pathlib import Path

from tests.servers.postfix import Mta
from tests.servers.process import require, require_root

UNPACKED = Path("/opt/milterd-servers/sendmail")
SENDMAIL = UNPACKED / "usr/libexec/sendmail/sendmail"
MACROS = UNPACKED / "usr/share/sendmail/cf"

SENDMAIL_MC = """\
divert(0)dnl
OSTYPE(`linux')dnl
define(`confDOMAIN_NAME', `mx.example.com')dnl
define(`QUEUE_DIR', `{directory}/queue')dnl
define(`confPID_FILE', `{directory}/pid')dnl
define(`confSERVICE_SWITCH_FILE', `{directory}/service.switch')dnl
define(`confDONT_PROBE_INTERFACES', `True')dnl
define(`confDONT_BLAME_SENDMAIL', `ClassFileInUnsafeDirPath')dnl
define(`confTO_IDENT', `0')dnl
define(`confQUEUE_LA', `1000')dnl
define(`confREFUSE_LA', `1000')dnl
define(`confDEF_USER_ID', `65534:65534')dnl
define(`ALIAS_FILE', `')dnl
undefine(`STATUS_FILE')dnl
define(`SMART_HOST', `relay:[127.0.0.1]')dnl
define(`RELAY_MAILER_ARGS', `TCP $h {sink_port}')dnl
FEATURE(`no_default_msa')dnl
FEATURE(`nocanonify')dnl
FEATURE(`accept_unresolvable_domains')dnl
DAEMON_OPTIONS(`Family=inet, Addr=127.0.0.1, Port={port}, Name=MTA')dnl
{extra}
MAILER(`smtp')dnl
"""


class Sendmail(Mta):
    """`extra_mc` is added to a minimal sendmail.mc. It logs to syslog only, so `log()` says little."""

    def __init__(self, extra_mc=""):
        require(SENDMAIL.exists(), "Sendmail", "run .ci/unpack-sendmail")
        require_root("Sendmail")
        super().__init__()
        directory = self.directory
        (directory / "queue").mkdir(0o700)
        (directory / "service.switch").write_text("hosts files\naliases files\n")  # no DNS
        (directory / "hosts").write_text("127.0.0.1 mx.example.com localhost\n")
        source = SENDMAIL_MC.format(
            directory=directory, port=self.port, sink_port=self.sink.port, extra=extra_mc
        )
        m4 = [UNPACKED / "usr/bin/m4", f"-D_CF_DIR_={MACROS}/", MACROS / "m4/cf.m4", "-"]
        built = subprocess.run(m4, input=source, capture_output=True, text=True, check=True)
        (directory / "sendmail.cf").write_text(built.stdout)
        environment = {
            "LD_LIBRARY_PATH": ":".join(map(str, UNPACKED.glob("usr/lib/*-linux-*"))),
            # On a machine whose name has no dot, Sendmail would ask the DNS and then sleep for a minute.
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_HOSTNAME": "mx.example.com",
            "NSS_WRAPPER_HOSTS": str(directory / "hosts"),
        }
        self._start([SENDMAIL, "-C", directory / "sendmail.cf", "-bD"], env=environment)
