"""Debian's OpenDKIM and rspamd as milters, and the DNS server on loopback that they ask."""

import socket
import threading
from contextlib import contextmanager

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from tests.servers.process import Process, free_address, require_program

OPENDKIM_CONF = """\
Mode v
Socket inet:{port}@127.0.0.1
ResolverConfiguration {directory}/unbound.conf
"""
UNBOUND_CONF = """\
server:
  do-not-query-localhost: no
forward-zone:
  name: "."
  forward-addr: 127.0.0.1@{dns_port}
"""
RSPAMD_CONF = """\
logging {{ type = "console"; level = "error"; }}
options {{
  filters = "dkim";
  disable_hyperscan = true;
  tempdir = "{directory}";
  pidfile = "{directory}/rspamd.pid";
  url_tld = "{directory}/suffixes";
  dns {{ nameserver = ["127.0.0.1:{dns_port}"]; timeout = 10s; }}
}}
actions {{ add_header = 5; reject = 1000; }}
lua = "{directory}/rules.lua";
modules {{
  path = "${{PLUGINSDIR}}/spf.lua";
  path = "${{PLUGINSDIR}}/dmarc.lua";
  path = "${{PLUGINSDIR}}/milter_headers.lua";
}}
dkim {{ }}
spf {{ }}
dmarc {{ }}
milter_headers {{ use = ["authentication-results"]; }}
worker "rspamd_proxy" {{
  count = 1;
  milter = true;
  bind_socket = "{address}";
  upstream "here" {{ self_scan = true; default = true; }}
}}
"""
RSPAMD_RULES = """
rspamd_config.UNWANTED = {score = 9, callback = function(task) return task:has_header('X-Unwanted') end}
"""


@contextmanager
def dns_server(texts):
    """Serves these TXT records, by name. Yields its port."""

    def serve():
        while (packet := server.recvfrom(4096))[0]:
            query = dns.message.from_wire(packet[0])
            [question], reply = query.question, dns.message.make_response(query, recursion_available=True)
            if (text := texts.get(question.name.to_text(True).lower())) is None:
                reply.set_rcode(dns.rcode.NXDOMAIN)
            elif question.rdtype == dns.rdatatype.TXT:
                reply.answer.append(dns.rrset.from_text(question.name, 60, "IN", "TXT", f'"{text}"'))
            server.sendto(reply.to_wire(), packet[1])

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        (thread := threading.Thread(target=serve, daemon=True)).start()
        try:
            yield server.getsockname()[1]
        finally:
            server.sendto(b"", server.getsockname())
            thread.join()


@contextmanager
def _milter(command, directory, address):
    with Process(command, directory / "checker.log") as server:
        try:
            server.wait_for_listener(address)
            yield address
        finally:
            server.process.kill()  # both take many seconds to act on SIGTERM


def opendkim(directory, dns_port):
    address, config = free_address(), directory / "opendkim.conf"
    config.write_text(OPENDKIM_CONF.format(port=address.partition(":")[2], directory=directory))
    (directory / "unbound.conf").write_text(UNBOUND_CONF.format(dns_port=dns_port))
    return _milter(
        [require_program("opendkim", "apt-get install opendkim"), "-f", "-x", config], directory, address
    )


def rspamd(directory, dns_port):
    """With its checks alone. It flags mail that has an X-Unwanted header."""
    address, config = free_address(), directory / "rspamd.conf"
    config.write_text(RSPAMD_CONF.format(directory=directory, dns_port=dns_port, address=address))
    (directory / "rules.lua").write_text(RSPAMD_RULES)
    (directory / "suffixes").write_text("com\norg\nexample\n")
    command = [require_program("rspamd", "apt-get install rspamd"), "-f", "--insecure", "-c", config]
    command += [f"--var={name}={directory}" for name in ("LOCAL_CONFDIR", "DBDIR", "RUNDIR", "LOGDIR")]
    return _milter(command, directory, address)
