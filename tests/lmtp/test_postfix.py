"""The filter behind a real Postfix, with the snippets of conf/postfix/."""

import os
import re
import signal
import smtplib
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.lmtp.peers import Gate
from tests.servers.dovecot import Dovecot
from tests.servers.postfix import snippet
from tests.servers.process import free_address, wait_until
from tests.signing import is_intact, signed
from tests.two_users import ALICE, BOB, CAROL, HAM, NEWSLETTER, SPAM, copy_of_store, is_flagged, mail, values


@pytest.fixture
def start_site(start_daemon, start_postfix, open_path):
    def start(*arguments, main_cf="", milter=False, next_hop=None, back=None, edits=()):
        back = back or free_address()
        store, listeners = copy_of_store(open_path), ["lmtp", "milter"]
        daemon = start_daemon("--next-hop", next_hop or back, *arguments, listeners=listeners, store=store)
        main = snippet("postfix/filter.main.cf", {"127.0.0.1:10025": daemon.address["lmtp"]})
        if milter:
            main += snippet("postfix/milter.main.cf", {"127.0.0.1:8895": daemon.address["milter"]})
        master = snippet("postfix/filter.master.cf", {"127.0.0.1:10026": back, **dict(edits)})
        return daemon, start_postfix(main + main_cf, master)

    return start


def test_one_message_lands_in_one_users_junk_and_the_others_inbox(start_site, open_path):
    with Dovecot(tell_socket=open_path / "unused.sock") as dovecot:
        _, postfix = start_site(
            main_cf=f"""
virtual_alias_maps = inline:{{ crew@example.com={BOB} }}
virtual_mailbox_domains = example.com
virtual_transport = lmtp:inet:127.0.0.1:{dovecot.lmtp_port}"""
        )
        postfix.send(NEWSLETTER, ALICE, CAROL, "crew@example.com")
        wait_until(lambda: dovecot.log().count("stored mail") == 3, explain=postfix.log)
        (wanted,), (junk,) = dovecot.messages(ALICE), dovecot.messages(BOB, "Junk")
        assert dovecot.messages(ALICE, "Junk") == dovecot.messages(BOB) == []
    assert values(junk, "X-Spam-Status")[0].endswith("model=personal")
    assert not re.search(rb"bob|crew|carol", wanted)
    assert not re.search(rb"alice|carol", junk)


def test_signed_8_bit_mail_with_long_lines_and_a_null_sender_is_unchanged(start_site):
    _, postfix = start_site(main_cf="smtp_line_length_limit = 0\nsmtputf8_enable = yes")
    message = signed(HAM + "Grüße\r\n.\r\n".encode() + b"x" * 5000 + b"\r\n")
    options = {"mail_options": ["SMTPUTF8", "BODY=8BITMIME"], "sender": ""}
    postfix.send(b"X-Spam-Flag: YES\r\n" + message, "jörg@example.com", **options)
    (delivery,) = postfix.delivered()
    assert (delivery.sender, delivery.recipients) == ("<>", ["jörg@example.com"])
    assert delivery.content.endswith(message)
    assert is_intact(delivery.content)
    assert values(delivery.content, "X-Spam-(?:Flag|Status)")[0].startswith("No, ")
    assert re.search(r"milterd-return.*orig_queue_id=\w+, orig_client=\S*\[127.0.0.1\]", postfix.log())


def test_a_notice_of_delivery_comes_from_behind_the_filter_with_the_senders_parameters(start_site):
    _, postfix = start_site()
    options = ["NOTIFY=SUCCESS", "ORCPT=rfc822;Crew+2B1@example.net"]
    postfix.send(HAM, BOB, mail_options=["ENVID=MiXed"], rcpt_options=options)
    (notice,) = [delivery.content for delivery in postfix.delivered(2) if delivery.sender == "<>"]
    assert b"Original-Envelope-Id: MiXed" in notice
    assert b"Original-Recipient: rfc822;Crew+1@example.net" in notice
    assert b"250 kept" in notice


def test_a_message_just_under_the_size_limit_is_delivered_with_its_headers(start_site):
    _, postfix = start_site(main_cf="message_size_limit = 20000")
    for padding in range(19_600, 18_000, -50):
        with suppress(smtplib.SMTPResponseException):
            postfix.send(SPAM + b"-" * padding + b"\r\n", BOB)
            break
    assert padding < 19_600
    assert is_flagged(postfix.delivered()[0].content)


def test_whatever_postfix_has_accepted_gets_through(start_site):
    daemon, postfix = start_site()
    odd = [
        b'"a> b"@x.org',
        b'"a\\"b"@x.org',
        b"a@[192.0.2.1]",
        b"a",
        b"\xc3\xa4@x.org",
        b'"a\tb"@x.org',
        b'""@x.org',
    ]
    odd += [b'"a\rb"@x.org', b"a..b.@x.org", b"a@b@x.org", b"a+" + b"=" * 1900 + b"@x.org"]
    with postfix.smtp() as client:
        client.ehlo()
        for address in odd:
            for command in (b"MAIL FROM:<%b>" % address, b"RCPT TO:<%b>" % address):
                client.send(command + b"\r\n")
                assert client.getreply()[0] == 250, command
            client.data(HAM)
    postfix.send(b"Received: by a relay\r\n" * 48 + HAM, BOB)  # one hop short of Postfix's limit
    wait_until(lambda: not postfix.queue(), "an empty queue", explain=postfix.log)
    assert daemon.metric("milterd_messages_total") == len(odd) + 1
    assert daemon.metric("milterd_deferred_total") == daemon.metric("milterd_errors_total") == 0


def test_an_alias_is_delivered_as_without_the_filter(start_site, start_postfix, open_path):
    def heads(start, name):
        (boxes := open_path / name).mkdir()
        os.chown(boxes, 65534, 65534)
        postfix = start(f"""
virtual_alias_maps = inline:{{ {{crew@alias.example = {ALICE}, O'Bob+a=b@example.com}} }}
virtual_alias_domains = alias.example
virtual_mailbox_domains = example.com
virtual_mailbox_base = {boxes}
virtual_mailbox_maps = static:all/
virtual_uid_maps = static:65534
virtual_gid_maps = static:65534""")
        postfix.send(HAM, "Crew@alias.example", CAROL)
        wait_until(lambda: len([*boxes.glob("all/new/*")]) == 3, explain=postfix.log)
        assert "warning" not in postfix.log()
        copies = [path.read_bytes() for path in boxes.glob("all/new/*")]
        return sorted(re.sub(rb"(?m)^(X-Spam-\w+|Received):.*\n(\t.*\n)*", b"", copy) for copy in copies)

    filtered = heads(lambda main_cf: start_site(main_cf=main_cf)[1], "filtered")
    assert filtered == heads(start_postfix, "plain")
    assert sum(b"X-Original-To: Crew@alias.example" in copy for copy in filtered) == 2


def test_a_postfix_without_inline_patterns_delivers_to_the_final_recipient(start_site):
    aliases = f"virtual_alias_maps = inline:{{ crew@example.com={BOB} }}"
    _, postfix = start_site(main_cf=aliases, edits={"regexp:{": "regexp:/missing{"})
    postfix.send(HAM, "crew@example.com")
    assert postfix.delivered()[0].recipients == [BOB]


def test_a_sender_that_only_sendmail_1_accepts_does_not_hold_up_its_mail(start_site):
    _, postfix = start_site(main_cf="smtputf8_enable = yes")
    for sender in ("a@b..org", "root@(none)", b"j\xf6rg@example.org"):
        postfix.submit(HAM, "-f", sender, BOB)
        assert postfix.delivered()[0].content.endswith(HAM)


def test_mail_sent_with_a_login_passes_unscored(start_site):
    sasl = "service auth {\n inet_listener {\n  port = %s\n }\n}"
    address = free_address()
    with Dovecot(sasl % address.partition(":")[2]):
        logins = "smtpd_sasl_auth_enable = yes\nsmtpd_sasl_type = dovecot\nsmtpd_sasl_path = inet:"
        above = "\nsmtpd_data_restrictions = check_client_access static:{PREPEND Received-SPF: none}"
        _, postfix = start_site(main_cf=logins + address + above)
        with postfix.smtp() as client:
            client.login(ALICE, "password")
            client.sendmail(ALICE, ["friend@example.org"], SPAM)
        sent = postfix.delivered()[0].content
        assert (values(sent, "X-Spam-Status"), values(sent, "Received-SPF")) == ([], ["none"])
        assert is_flagged(postfix.relay(sent[sent.index(b"Received: from client") :], BOB))


def test_beside_the_milter_the_worst_is_rejected_and_the_rest_marked_for_each(start_site):
    _, postfix = start_site("--reject-at", "0.95", milter=True)
    with pytest.raises(smtplib.SMTPDataError, match="550"):
        postfix.send(SPAM, ALICE, BOB)
    postfix.send(NEWSLETTER, ALICE, BOB)
    copies = {delivery.recipients[0]: delivery.content for delivery in postfix.delivered(2)}
    assert (is_flagged(copies[ALICE]), is_flagged(copies[BOB])) == (False, True)
    assert [len(values(content, "X-Spam-Status")) for content in copies.values()] == [1, 1]


def test_no_message_is_lost_or_bounced_while_workers_die_and_the_next_hop_comes_and_goes(start_site):
    count, back = 2000, free_address()
    with Gate(back) as gate, ThreadPoolExecutor(4) as senders:
        daemon, postfix = start_site("--workers", "2", next_hop=gate.address, back=back, main_cf=IMPATIENT)

        def send(numbers):
            with postfix.smtp() as client:
                for number in numbers:
                    client.sendmail("sender@example.org", [ALICE], mail("work", number))

        def is_done():
            return all(job.done() for job in jobs) and not postfix.queue()

        jobs = [senders.submit(send, range(first, count, 4)) for first in range(4)]
        kills = outages = 0
        for mark in range(50, count - 200, 100):
            wait_until(
                lambda mark=mark: len(postfix.sink.deliveries) >= mark, seconds=120, explain=postfix.log
            )
            if mark % 400 == 150:
                gate.shut_for(0.3)
                outages += 1
            else:
                with suppress(ProcessLookupError):
                    os.kill(daemon.children()[kills % 2], signal.SIGKILL)
                    kills += 1
            time.sleep(0.1)
        wait_until(lambda: time.sleep(0.5) or is_done(), "an empty queue", 300)
        for job in jobs:
            job.result()

    log, deliveries = postfix.log(), postfix.sink.deliveries
    arrivals = Counter(values(delivery.content, "Message-ID")[0] for delivery in deliveries)
    assert set(arrivals) == {f"<{number}@work.example>" for number in range(count)}
    assert "status=bounced" not in log
    assert all(len(values(delivery.content, "X-Spam-Status")) == 1 for delivery in deliveries)
    # A duplicate needs a try that the next hop queued, but whose 250 never got back to Postfix.
    deferrals = Counter(re.findall(r"(\w+): to=.*status=deferred", log))
    queued = Counter(
        re.findall(r"(?m)^\tby mx.example.com \(Postfix\) with ESMTP id (\w+)", _first_hops(deliveries))
    )
    assert all(times - 1 <= deferrals[queue_id] for queue_id, times in queued.items())
    assert len(queued) == count
    assert deferrals
    duplicates = len(deliveries) - count
    print(f"{kills} kills, {outages} outages, {deferrals.total()} deferrals, {duplicates} duplicates")


def _first_hops(deliveries):
    return "".join(delivery.content.rpartition(b"Received:")[2].decode() for delivery in deliveries)


IMPATIENT = """
enable_long_queue_ids = yes
queue_run_delay = 1s
minimal_backoff_time = 1s
maximal_backoff_time = 1s
"""
