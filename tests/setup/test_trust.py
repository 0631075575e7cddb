"""What `setup` finds for the [trust] table."""

import pytest

from milterd.core.settings import Trust
from milterd.setup.trust import find_trust
from tests.servers.process import require_program
from tests.setup.test_setup import write

MAIN_CF = "myhostname = mx.example.com\nmydestination = $myhostname, localhost\nmynetworks = 127.0.0.0/8\n"
OPENDKIM = {"etc/opendkim.conf": "Socket\tlocal:/var/spool/postfix/run/dkim.sock # in the chroot\r\n"}
OPENDMARC = "Socket inet:8893@localhost\nSPFSelfValidate true\n"
RSPAMD = {"etc/rspamd/local.d/milter_headers.conf": 'use = ["x-spamd-bar",\n "authentication-results"];'}


def trust_for(root, main_cf, files=None):
    require_program("postconf", "apt install postfix")
    write(root, {"etc/postfix/main.cf": MAIN_CF + main_cf, "etc/postfix/master.cf": "", **(files or {})})
    return find_trust(root)


def test_domains_and_networks(tmp_path):
    main_cf = (
        "virtual_mailbox_domains = Example.com /etc/postfix/hosted\n"
        "virtual_alias_maps = hash:/etc/postfix/virtual\n"
        "mynetworks = [::1]/128 10.0.0.0/8 192.0.2.0/28 [2001:db8::]/48 0.0.0.0/0 cidr:/etc/postfix/relays\n"
    )
    files = {
        "etc/postfix/hosted": "a.example, b.example\n# old.example\n",
        "etc/postfix/virtual": "c.example anything\nann@c.example ann@gmail.example,\n  other.example\n",
        "etc/postfix/relays": "198.51.100.7 OK\n",
    }
    assert trust_for(tmp_path, main_cf, files) == Trust(
        domains=("a.example", "b.example", "c.example", "example.com"),
        networks=("192.0.2.0/28", "2001:db8::/48", "198.51.100.7/32"),
    )


def test_no_domains_if_some_are_in_a_database(tmp_path):
    assert trust_for(tmp_path, "virtual_mailbox_domains = mysql:/etc/postfix/domains.cf").domains == ()


@pytest.mark.parametrize(
    ("milters", "files", "expected"),
    [
        ("", OPENDKIM | RSPAMD, (None, Trust().checks, False)),
        ("unix:run/dkim.sock", OPENDKIM, ("mx.example.com", ("dkim",), False)),
        (
            "inet:localhost:8891",
            {"etc/opendkim.conf": "Socket inet:8891\nMode s"},
            (None, Trust().checks, False),
        ),
        (
            "unix:run/dkim.sock inet:127.0.0.1:8893",
            OPENDKIM | {"etc/opendmarc.conf": OPENDMARC},
            ("mx.example.com", ("dkim",), False),
        ),
        (
            "unix:run/dkim.sock { inet:127.0.0.1:8893, default_action=accept }",
            OPENDKIM | {"etc/opendmarc.conf": OPENDMARC + "SPFIgnoreResults true"},
            ("mx.example.com", Trust().checks, False),
        ),
        ("inet:localhost:11332", RSPAMD, ("mx.example.com", Trust().checks, True)),
        ("inet:localhost:11332", {}, (None, Trust().checks, True)),
    ],
)
def test_only_checkers_that_are_in_use_and_cannot_be_fooled_are_believed(tmp_path, milters, files, expected):
    trust = trust_for(tmp_path, f"smtpd_milters = {milters}", files)
    assert (trust.authserv_id, trust.checks, trust.upstream) == expected


def test_sendmail(tmp_path):
    config = "Djmx.example.com\nO InputMailFilters=dkim\nXdkim, S=inet:8891@localhost, F=T\n"
    files = {
        "etc/mail/local-host-names": "localhost\nexample.com\n",
        "etc/opendkim.conf": "Socket inet:8891\n",
    }
    write(tmp_path, {"etc/mail/sendmail.cf": config, **files})
    assert find_trust(tmp_path) == Trust("mx.example.com", ("example.com",), checks=("dkim",))
