"""Starts and trains the other filters: private instances on loopback."""

import math
import os
import shutil
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from bench.mail import Mail
from bench.measuring import BenchError, Run, run, server_cpu
from tests.servers.process import ROOT, Process, free_address, require_program

RSPAMD_SERVERS = """
logging {{ type = "console"; level = "error"; }}
options {{
  {options}
  max_message = 64mb;
  tempdir = "{home}";
  hs_cache_dir = "{home}";
  pidfile = "{home}/pid";
  dns {{ nameserver = ["127.0.0.1:{resolver}"]; timeout = 1ms; retransmits = 1; }}
}}
worker "rspamd_proxy" {{
  count = 1;
  milter = true;
  bind_socket = "{milter}";
  upstream "here" {{ self_scan = true; default = true; }}
}}
worker "controller" {{ count = 1; bind_socket = "{controller}"; secure_ip = "127.0.0.1"; }}
"""
# As Debian ships them, less the filters that use the network.
RSPAMD_OPTIONS = """
  filters = "{filters}";
  words_decay = 600;
  classify_headers = ["User-Agent", "X-Mailer", "Content-Type", "X-MimeOLE"];
  url_tld = "${{SHAREDIR}}/effective_tld_names.dat";
"""
RSPAMD_RULES = '.include "$CONFDIR/common.conf"\n'
RSPAMD_NETWORK_MODULES = "arc asn dkim dkim_signing dmarc fuzzy_check greylist hfilter rbl rspamd_update spf"
RSPAMD_LOCAL = {
    **{f"{name}.conf": "enabled = false;" for name in RSPAMD_NETWORK_MODULES.split()},
    "redis.conf": 'servers = "{home}/redis";',
    "classifier-bayes.conf": 'min_learns = 1; learn_condition = "return function() return true end";',
    "actions.conf": "reject = 1000; greylist = null;",
}
RSPAMD_BAYES = """
redis {{ servers = "{home}/redis"; }}
classifier "bayes" {{
  backend = "redis";
  servers = "{home}/redis";
  new_schema = true;
  min_learns = 1;
  min_tokens = 11;
  tokenizer {{ name = "osb"; }}
  cache {{ }}
  statfile {{ spam = true; symbol = "BAYES_SPAM"; }}
  statfile {{ spam = false; symbol = "BAYES_HAM"; }}
}}
group "statistics" {{ symbols {{ "BAYES_HAM" {{ weight = -1; }} "BAYES_SPAM" {{ weight = 1; }} }} }}
actions {{ reject = 100; add_header = 0.001; }}
"""
SPAMASSASSIN_RULES = Path("/usr/share/spamassassin")
SPAMASSASSIN_CF = """
bayes_path {home}/db/bayes
bayes_file_mode 0777
bayes_auto_learn 0
bayes_auto_expire 0
bayes_min_ham_num 10
bayes_min_spam_num 10
dns_available no
report_safe 0
required_score 0.9
score BAYES_50 0.001
"""
IDLE_SECONDS, IDLE_SHARE = 3, 0.05
MIN_LEARNED = 0.8  # rspamd declines repeats, and messages of few words


class Server(NamedTuple):
    name: str
    address: str
    pids: Sequence[int]  # with their descendants, all that works for it


@contextmanager
def _killed_at_end(server: Process) -> Iterator[Process]:
    """rspamd and libmilter take many seconds to act on SIGTERM."""
    with server:
        try:
            yield server
        finally:
            server.process.kill()


@contextmanager
def rspamd(home: Path, mails: Sequence[Mail], with_rules: bool = False) -> Iterator[Server]:
    """Its Bayes classifier alone, or as installed but for the checks that use the network."""
    (home / "local.d").mkdir(parents=True)
    for name, text in RSPAMD_LOCAL.items():
        (home / "local.d" / name).write_text(text.format(home=home))
    milter, controller = free_address(), free_address()
    redis_command = [
        require_program("redis-server", "apt-get install redis-server"),
        "--port",
        0,
        "--save",
        "",
    ]
    command = [require_program("rspamd", "apt-get install rspamd"), "-f", "--insecure", "-c", home / "conf"]
    command += [f"--var={name}={home}" for name in ("LOCAL_CONFDIR", "DBDIR", "RUNDIR", "LOGDIR")]
    with (
        socket.socket(
            type=socket.SOCK_DGRAM
        ) as resolver,  # rspamd needs one to start; this one never answers
        Process([*redis_command, "--unixsocket", home / "redis"], home / "redis.log", cwd=home) as redis,
    ):
        resolver.bind(("127.0.0.1", 0))
        places = {"milter": milter, "controller": controller, "resolver": resolver.getsockname()[1]}
        options = RSPAMD_OPTIONS.format(filters="chartable,regexp" if with_rules else "")
        config = RSPAMD_SERVERS + (RSPAMD_RULES if with_rules else RSPAMD_BAYES)
        (home / "conf").write_text(config.format(home=home, options=options, **places))
        redis.wait_for_listener(f"unix:{home}/redis")
        with _killed_at_end(Process(command, home / "log")) as server:
            server.wait_for_listener(controller)
            server.wait_for_listener(milter)
            if (learned := sum(_teach_rspamd(controller, mail) for mail in mails)) < MIN_LEARNED * len(mails):
                raise BenchError(f"rspamd learned {learned} of {len(mails)} messages\n{server.log()[-1000:]}")
            if with_rules:
                _wait_until_idle(server.pid)  # it compiles its rules in the background
            yield Server("rspamd with its rules" if with_rules else "rspamd", milter, [server.pid, redis.pid])


def _wait_until_idle(pid: int) -> None:
    before = -math.inf
    while (spent := server_cpu(pid)) - before > IDLE_SHARE * IDLE_SECONDS:
        before = spent
        time.sleep(IDLE_SECONDS)


def _teach_rspamd(controller: str, mail: Mail) -> bool:
    with closing(HTTPConnection(controller, timeout=60)) as connection:
        connection.request("POST", "/learnspam" if mail.is_spam else "/learnham", mail.raw)
        return connection.getresponse().status == 200


@contextmanager
def spamd(home: Path, mail_directory: Path) -> Iterator[Server]:
    program, address = require_program("spamd", "apt-get install spamd"), free_address()
    for name in ("rules", "site", "db"):
        (home / name).mkdir(parents=True)
    for name in ("10_default_prefs.cf", "23_bayes.cf"):
        shutil.copy(SPAMASSASSIN_RULES / name, home / "rules")
    plugins = [f"loadplugin Mail::SpamAssassin::Plugin::{name}\n" for name in ("Check", "Bayes")]
    (home / "site/plugins.pre").write_text("".join(plugins))
    (home / "site/local.cf").write_text(SPAMASSASSIN_CF.format(home=home))
    shared = ["--local", "-C", home / "rules", "--siteconfigpath", home / "site"]
    for kind in ("ham", "spam"):
        run("sa-learn", *shared, "-p", home / "prefs", "--max-size=0", f"--{kind}", mail_directory / kind)
    run("chmod", "-R", "a+rwX", home / "db")
    one_child = ["--min-children=1", "--max-children=1", "--max-conn-per-child=1000000"]
    account = ["-u", "nobody"] if os.geteuid() == 0 else []
    command = [program, *shared, *one_child, *account, "--nouser-config", "-i", address, "-s", "stderr"]
    with Process(command, home / "log") as server:
        server.wait_for_log("server successfully spawned child")
        yield Server("spamd", address, [server.pid])


@contextmanager
def pymilter(log: Path, store: Path) -> Iterator[Server]:
    address = free_address()
    command = [sys.executable, "-m", "bench.pymilter_engine", address.partition(":")[2], store]
    with _killed_at_end(Process(command, log, cwd=ROOT)) as server:
        server.wait_for_listener(address)
        yield Server("pymilter", address, [server.pid])


def bogofilter(home: Path, option: str, mail_directories: Sequence[Path]) -> Run:
    """`bogofilter -b` on each file in these directories, in order of name."""
    home.mkdir(exist_ok=True)
    names = home / "names"
    names.write_text("".join(f"{path}\n" for each in mail_directories for path in sorted(each.iterdir())))
    program = require_program("bogofilter", "apt-get install bogofilter")
    with names.open() as listing:
        return run(program, "-C", "-d", home, option, "-b", stdin=listing, fine=(0, 1, 2))


def train_bogofilter(home: Path, mail_directory: Path) -> float:
    """The wall time."""
    kinds = (("-n", "ham"), ("-s", "spam"))
    return sum(bogofilter(home, option, [mail_directory / kind]).wall for option, kind in kinds)
