"""Behind real MTAs, the site's own mail leaves without our headers, and strangers' mail is scored."""

import pytest

from tests.milter.test_mtas import start_mta
from tests.servers.milterd import Daemon
from tests.servers.postfix import Postfix, snippet
from tests.servers.process import free_address, open_directory
from tests.two_users import ALICE, BOB, SPAM, copy_of_store, is_flagged

FRIEND, STRANGER = "friend@example.net", "stranger@example.org"
MAIN_CF = """
smtpd_authorized_xclient_hosts = 127.0.0.1
mynetworks = 127.0.0.0/8 10.0.0.0/8
relay_domains = example.com
"""


@pytest.fixture(scope="module", params=["milter", "lmtp"])
def postfix(request):
    with open_directory() as directory:
        back, way = free_address(), request.param
        options = {"config": '[trust]\ndomains = ["example.com"]', "store": copy_of_store(directory)}
        with Daemon(directory, "--next-hop", back, listeners=[way], **options) as daemon:
            address = daemon.address[way]
            if way == "milter":
                main, master = f"smtpd_milters = inet:{address}\nnon_smtpd_milters = inet:{address}", ""
            else:
                main = snippet("postfix/filter.main.cf", {"127.0.0.1:10025": address})
                master = snippet("postfix/filter.master.cf", {"127.0.0.1:10026": back})
            with Postfix(main + MAIN_CF, master) as server:
                yield server


def test_mail_from_sendmail_1_leaves_unmarked(postfix):
    postfix.submit(SPAM, FRIEND)
    assert b"X-Spam" not in postfix.delivered()[0].content


@pytest.mark.parametrize(
    ("client", "sender", "recipient", "is_scored"),
    [
        ("127.0.0.1", "shop@example.org", FRIEND, False),
        ("10.1.1.1", "printer@office.example.com", FRIEND, False),
        ("127.0.0.1", STRANGER, BOB, True),  # fetchmail, or a proxy
        ("172.17.0.1", STRANGER, BOB, True),  # a container's NAT
        ("172.17.0.1", ALICE, BOB, True),
        ("10.1.1.1", STRANGER, "bob@unlisted.example", True),  # a relay, for a domain that the config lacks
        ("192.0.2.9", ALICE, BOB, True),
    ],
)
def test_without_a_login_the_direction_decides(postfix, client, sender, recipient, is_scored):
    with postfix.smtp() as smtp:
        assert smtp.docmd(f"XCLIENT ADDR={client} NAME=localhost PORT=0")[0] == 220
        smtp.sendmail(sender, [recipient], SPAM)
    assert (b"X-Spam" in postfix.delivered()[0].content) == is_scored


def test_what_a_proxy_on_this_host_passes_on_is_scored_for_any_domain(postfix):
    assert is_flagged(
        postfix.relay(b"Received: from far.example.org by proxy\r\n" + SPAM, "bob@unlisted.example")
    )


@pytest.mark.parametrize("name", ["postfix", "sendmail"])
def test_without_a_config_the_hosts_own_name_tells(name, start_daemon, open_path):
    daemon = start_daemon(store=copy_of_store(open_path))
    with start_mta(name, daemon.address["milter"]) as mta:
        mta.send(SPAM, FRIEND, sender="www-data@mx.example.com")
        assert b"X-Spam" not in mta.delivered()[0].content
        submitted = b"Received: (from root@localhost)\r\n\tby mx.example.com (8.17.1/Submit) id 1;\r\n"
        assert b"X-Spam" not in mta.relay(submitted + SPAM, FRIEND)
        assert is_flagged(mta.relay(SPAM, BOB))
