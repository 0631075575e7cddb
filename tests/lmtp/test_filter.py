"""The filter between a plain LMTP client and a next hop that shows, and can refuse, all that it gets."""

import select
import socket
import threading

from tests.lmtp.peers import Client
from tests.servers.process import answers, free_address, wait_until
from tests.two_users import ALICE, BOB, CAROL, HAM, NEWSLETTER, SPAM, is_flagged, values

FORGED = b"X-Spam-Flag: NO\r\nx-spam-status: No,\r\n\tscore=-9\r\n"


def without_ours(content):
    lines = content.splitlines(keepends=True)
    return b"".join(lines[:3][is_flagged(content) + 2 :] + lines[3:])


def test_each_recipient_gets_an_own_verdict_and_learns_of_no_other(client, hop):
    assert client.send(FORGED + NEWSLETTER, ALICE, "Bob+news@Example.com", CAROL) == ["250"] * 3
    alice, bob, carol = hop.copies
    assert (is_flagged(alice.content), is_flagged(bob.content)) == (False, True)
    assert values(carol.content, "X-Spam-Status")[0].endswith("model=site")
    for copy, address in zip(hop.copies, (ALICE, "Bob+news@Example.com", CAROL), strict=True):
        assert copy.commands == ["MAIL FROM:<s@example.org>", f"RCPT TO:<{address}>"]
        assert without_ours(copy.content) == NEWSLETTER
    assert len(hop.connections) == 1


def test_envelope_and_content_come_through_unchanged(client, hop):
    commands = [
        "XFORWARD NAME=[UNAVAILABLE] ADDR=IPV6:2001:db8::1 HELO=a+20b IDENT=4AB",
        "MAIL FROM:<> BODY=8BITMIME SMTPUTF8 RET=HDRS ENVID=MiXed+2Bcase",
        f'RCPT TO:<"jörg b"@bücher.example> NOTIFY=SUCCESS,FAILURE ORCPT=rfc822;{"a+2B" * 400}@Example.com',
    ]
    message = HAM + b".\r\n..\r\n.x\r\n\xff\xfe\0\r\n" + b"y" * 100_000 + b"\r\n"
    client.say("XFORWARD PORT=25", *commands, "DATA")
    assert client.finish(message) == ["250"]
    assert (hop.copies[0].commands, without_ours(hop.copies[0].content)) == (commands, message)
    client.send(HAM, ALICE)
    assert "XFORWARD" not in str(hop.copies[1].commands)


def test_a_plain_next_hop_gets_no_parameters_that_it_would_refuse(client, hop):
    hop.offers = ()
    client.say(
        "XFORWARD NAME=a", "MAIL FROM:<a@b> RET=FULL BODY=8BITMIME", "RCPT TO:<c@d> NOTIFY=NEVER", "DATA"
    )
    assert client.finish(b"") == ["250"]
    assert hop.copies[0].commands == ["MAIL FROM:<a@b>", "RCPT TO:<c@d>"]


def test_commands_behind_the_dot_are_kept(client, hop):
    client.begin(ALICE)
    client.socket.sendall(HAM + b".\r\nQUIT\r\n")
    assert [client.reply()[:3] for _ in range(3)] == ["250", "221", ""]


def test_each_refusal_defers_its_own_recipient_only(daemon, client, hop):
    refusals = {f"RCPT TO:<{ALICE}>": "550 no such user", f"RCPT TO:<{BOB}>": "450 later"}
    hop.answer = refusals.get
    assert client.send(HAM, ALICE, CAROL, BOB) == ["451", "250", "451"]
    assert [copy.commands[-1] for copy in hop.copies] == [f"RCPT TO:<{CAROL}>"]
    assert daemon.metric("milterd_deferred_total") == 2
    assert daemon.metric("milterd_messages_total") == 1
    daemon.wait_for_log(f"user={BOB} action=defer")
    assert f"user={ALICE} verdict=" not in daemon.log()


def test_a_copy_refused_for_good_is_tried_once_without_our_headers(daemon, client, hop):
    hop.answer = lambda heard: "552 too big" if len(heard) > len(HAM) else None
    assert client.send(FORGED + HAM, ALICE) == ["250"]
    assert [copy.content for copy in hop.copies] == [HAM]
    tries = []
    hop.answer = lambda heard: tries.append(heard) or "554 never" if isinstance(heard, bytes) else None
    assert client.send(HAM, ALICE) == ["451"]
    assert (len(tries), daemon.metric("milterd_deferred_total")) == (2, 1)


def test_no_fault_of_the_next_hop_gives_250_or_5xx(client, hop):
    for stage in ("EHLO", "MAIL", "RCPT", "DATA", b"X-Sp"):
        for fault in ("", "421 closing", "554 no", "garbage", "250-" + "endless" * 20_000):
            hop.answer = lambda heard, stage=stage, fault=fault: (
                fault if heard[:4] in (stage, b"From") else None
            )
            assert client.send(HAM, ALICE, BOB) == ["451", "451"], (stage, fault)
    hop.answer = {"DATA": "250 but no 354"}.get
    assert client.send(HAM, ALICE) == ["451"]
    assert hop.copies == []
    hop.answer = {}.get
    assert client.send(HAM, ALICE) == ["250"]


def test_a_next_hop_that_is_down_defers_everyone(start_daemon):
    daemon = start_daemon("--next-hop", free_address(), listeners=["lmtp"])
    with Client(daemon.address["lmtp"]) as client:
        assert client.send(HAM, ALICE, BOB) == ["451", "451"]
    assert daemon.metric("milterd_deferred_total") == 2
    assert daemon.metric("milterd_errors_total", kind="next_hop") == 1


def test_a_stale_connection_to_the_next_hop_costs_no_deferral(client, hop):
    assert client.send(HAM, ALICE) == ["250"]
    hop.connections[0].shutdown(socket.SHUT_RDWR)
    assert client.send(HAM, ALICE) == ["250"]
    hop.answer = lambda heard: "421 too many messages" if len(hop.connections) == 2 else None
    assert client.send(HAM, ALICE) == ["250"]
    assert len(hop.copies) == len(hop.connections) == 3


def test_sigterm_waits_for_the_next_hop_and_250_does_too(daemon, client, hop):
    arrived, go_on = threading.Event(), threading.Event()

    def slowly(heard):
        if isinstance(heard, bytes):
            arrived.set()
            go_on.wait()

    hop.answer = slowly
    client.begin(ALICE, BOB)
    client.finish(HAM, count=0)
    assert arrived.wait(30)
    daemon.process.terminate()
    wait_until(lambda: not answers(daemon.address["lmtp"]))
    assert select.select([client.socket], [], [], 0.1)[0] == []
    go_on.set()
    assert [client.reply()[:3] for _ in range(3)] == ["250", "250", ""]


def test_mail_passes_unscored_while_the_store_is_damaged(start_filter, open_path, hop):
    (open_path / "store/data.mdb").write_bytes(b"damaged" * 5000)
    with Client(start_filter().address["lmtp"]) as client:
        assert client.send(FORGED + SPAM, ALICE) == ["250"]
    assert hop.copies[0].content == SPAM


def test_policy_applies_to_each_recipient_and_never_rejects(start_filter, hop):
    config = f"""
        [policy_for."{ALICE}"]
        enabled = false
        [policy_for."strict.example"]
        flag_at = 1e-30
    """
    with Client(start_filter("--reject-at", "0.95", config=config).address["lmtp"]) as client:
        assert client.send(FORGED + SPAM, ALICE, BOB) == ["250", "250"]
        assert client.send(HAM, "anyone@strict.example", BOB) == ["250", "250"]
    assert hop.copies[0].content == SPAM
    assert [is_flagged(copy.content) for copy in hop.copies[1:]] == [True, True, False]


def test_a_forged_last_header_after_a_bare_line_feed_does_not_stall_the_next_hop(client, hop):
    assert client.send(b"Subject: hi\nX-Spam-Flag: YES\r\n", "ann@example.com") == ["250"]
    assert hop.copies[0].content.endswith(b"\r\nSubject: hi\n\r\n")
