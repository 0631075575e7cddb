"""What one message shows of its sender."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.delivery import Client
from milterd.core.senders.origin import origin_names
from milterd.core.senders.record import facts_in, record_of
from milterd.core.senders.sender import person_in
from milterd.core.settings import Trust
from tests.senders.mail import CHECKED, ELSEWHERE, HOME, ID, hop, mail, results, sender_of

BY = "by mx.example.com"
AT = "203.0.113.5"
AR = f"Authentication-Results: {ID};"
SIGNED = "DKIM-Signature: v=1; a=rsa-sha256; d=partner.example;\n\ts=s; t=1; h=from; bh=YQ==; b=YQ==\n"


@pytest.mark.parametrize(
    ("received", "expected"),
    [
        (f"from helo.a (Name.B [{AT}])\n\t{BY} (Postfix) with ESMTP id 1", (AT, "name.b", "helo.a")),
        (f"from helo.a (unknown [{AT}]) {BY} (Postfix) with ESMTP id 1", (AT, "", "helo.a")),
        (f"from [127.0.0.1] (unknown [{AT}]) {BY} (Postfix) with ESMTP id 1", (AT, "", "[127.0.0.1]")),
        (f"from id (unknown [{AT}]) {BY} (Postfix) with ESMTP id 1", (AT, "", "id")),
        (f"from by (n.b [IPv6:2001:db8::5]) {BY} (Postfix) with ESMTP id 1", ("2001:db8::5", "n.b", "by")),
        (f"from h (root@n.b [{AT}]) {BY} (8.17/8.17) with ESMTP id 1", (AT, "n.b", "h")),
        (f"from h (n.b [{AT}] (may be forged)) {BY} (8.17/8.17) with ESMTP id 1", (AT, "", "h")),
        (f"from h (10.0.0.1 [{AT}] (may be forged)) {BY} (8.17/8.17) with ESMTP id 1", (AT, "", "h")),
        (f"from bank.example ([{AT}]) {BY} (8.17/8.17) with ESMTP id 1", (AT, "", "bank.example")),
        (f"from n.b ([{AT}]:25 helo=h.a) {BY} with esmtp (Exim 4.96) id 1", (AT, "n.b", "h.a")),
        (f"from n.b ([{AT}]) {BY} with esmtp (Exim 4.96) id 1", (AT, "n.b", "n.b")),
        (f"from [{AT}] (helo=[10.0.0.1]) {BY} with esmtp (Exim 4.96) id 1", (AT, "", "[10.0.0.1]")),
        (f"from unknown (HELO [10.0.0.1]) ({AT}) {BY} with SMTP; 5 Jan 2026", (AT, "", "[10.0.0.1]")),
        (f"from h.a ({AT}) {BY} (10.0.0.2) with Microsoft SMTP Server id 15", (AT, "", "h.a")),
        (f'from h (n.b [{AT}]) (Client CN "by x with ESMTPA") {BY} with ESMTPS id 1', (AT, "n.b", "h")),
        (f'from h (n.b [{AT}]) {BY} with ESMTP id 1 for <"with ESMTPA"@example.com>', (AT, "n.b", "h")),
    ],
)
def test_the_client_is_what_the_server_saw(received, expected):
    assert sender_of(mail(trace=f"Received: {received}\n{ELSEWHERE}")).hop[:3] == expected


@pytest.mark.parametrize(
    "above",
    [
        *(hop("relay", address) for address in ("127.0.0.1", "10.1.2.3", "172.31.0.1", "192.168.0.9")),
        *(hop("relay", f"IPv6:{address}") for address in ("::1", "fd00::1", "fe80::1", "::ffff:10.0.0.1")),
        hop("backup.example.net", "192.0.2.7"),
        hop("relay", "10.1.2.3", "ESMTPSA"),
        hop("mx.example.com", "198.51.100.1", "LMTP"),
        "Received: from mx.example.com\n\tby imap with LMTP id x\n",
        "Received: by mx.example.com (Postfix, from userid 8) id 1\n",
        "Received: from pop.example.net [198.51.100.1] by localhost with POP3 (fetchmail-6)\n",
    ],
)
def test_the_sites_own_hops_are_passed_over(above):
    assert sender_of(mail(trace=above + HOME), Trust(networks=("192.0.2.0/28",))).hop.address == AT


def test_forged_hops_below_ours_change_no_term():
    forged = hop("friend.example", "10.0.0.1", "ESMTPSA") + HOME
    honest, padded = (sender_of(mail(trace=ELSEWHERE + below)) for below in ("", forged))
    assert origin_names(padded, ["a.example"]) == origin_names(honest, ["a.example"])
    assert not padded.arrival.has_logged_in


def test_a_milter_takes_the_connection_and_not_the_first_header():
    client = Client("198.51.100.66", "vps.evil.example", "vps.evil.example")
    claimed = hop("vps.evil.example", "198.51.100.66", "ESMTPSA")
    for trace in (HOME, claimed):
        assert sender_of(mail(trace=trace), connection=client).hop == sender_of(mail(trace=ELSEWHERE)).hop


def test_a_user_who_logged_in_is_inside():
    arrival = sender_of(mail(trace=hop("laptop", "198.51.100.9", "ESMTPSA") + HOME)).arrival
    assert (arrival.hop, arrival.is_inside, arrival.has_logged_in) == (None, True, True)


def test_the_terms():
    raw = mail(
        trace=f"Return-Path: <b@x.partner.example>\n{HOME}{results('pass')}", more="Reply-To: a@b.example\n"
    )
    assert origin_names(sender_of(raw), ["www.partner.example", "cdn.example"]) == [
        *("origin:network:203.0.113", "origin:host:partner.example", "origin:helo:agrees"),
        *("origin:from-agrees:host+envelope", "origin:envelope:partner.example", "origin:links:mixed"),
        "origin:checks:pass",
    ]
    assert origin_names(sender_of(mail(trace="")), ["a.example"]) == []


@pytest.mark.parametrize(
    ("value", "name", "address"),
    [
        ("Bob <Bob@Partner.Example.>", "Bob", "bob@partner.example"),
        ("bob@partner.example (Bob Miller)", "Bob Miller", "bob@partner.example"),
        ('"Bob <bob@partner.example>" <x@evil.example>', "Bob <bob@partner.example>", "x@evil.example"),
        ("bob@partner.example <x@evil.example>", "bob@partner.example", "x@evil.example"),
        ("x@evil.example (<bob@partner.example>)", "<bob@partner.example>", "x@evil.example"),
        (
            "=?utf-8?q?=3Cbob=40partner.example=3E?= <x@evil.example>",
            "<bob@partner.example>",
            "x@evil.example",
        ),
        ("J <j@b\xc3\xbccher.example>", "J", "j@xn--bcher-kva.example"),
        ("nobody", "nobody", ""),
    ],
)
def test_an_address_in_the_name_is_not_the_address(value, name, address):
    assert person_in(value)[:2] == (name, address)


@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        (results("pass") + HOME, "pass"),
        (HOME + results("pass"), "pass"),
        (HOME + results("fail"), "fail"),
        (HOME + results("fail") + results("pass"), "fail"),
        (HOME + ELSEWHERE + results("pass"), "none"),
        (HOME + "Subject: x\n" + results("pass"), "none"),
        (HOME + results("pass", "evil.example"), "none"),
        (HOME + results("pass").replace(ID, f"{ID}.evil.example"), "none"),
        (HOME + results("pass").replace(ID, f"{ID.upper()}/4F12 1"), "pass"),
        (HOME + results("temperror"), "unsure"),
        (f"{HOME}{AR} dmarc=pass header.from=partner.example\n{SIGNED}", "pass"),
        (f"{HOME}{AR} dmarc=pass header.from=partner.example\n{SIGNED}DKIM-Signature: x\n", "none"),
        (HOME + results("fail").replace("dkim=none", "dkim=temperror header.d=evil.example"), "fail"),
        (HOME + results("pass") + "From: x@evil.example\n", "none"),
        (f"{HOME}{AR} none\n{results('pass')}", "none"),
        (f"{HOME}{AR} dkim=fail\n{AR} dkim=pass header.d=partner.example\n{SIGNED}", "none"),
        (f"{HOME}{AR} dkim=fail\n{AR} dmarc=pass header.from=partner.example\n", "none"),
        (f"{HOME}{AR} dkim=fail\n{results('pass')}", "none"),
        (f"{HOME}{AR} dmarc=none\n{AR} dkim=pass header.d=partner.example\n", "none"),
        (f"{HOME}{AR} dmarc=none\n{AR} dkim=pass header.i=@a.partner.example\n{SIGNED}", "pass"),
        (f'{HOME}{AR} dkim=pass (a (b); c) reason="d;e" header.d="partner.example"\n', "pass"),
        (f"{HOME}{AR} spf=none (a (b); dkim=pass header.d=partner.example)\n", "none"),
        (f'{HOME}{AR} spf=none smtp.mailfrom="; dkim=pass header.d=partner.example "@e.example\n', "none"),
        (f'{HOME}{AR} spf=pass smtp.mailfrom="x@partner.example"@evil.example\n', "none"),
        (f"{HOME}{AR} spf=fail smtp.mailfrom=partner.example\n", "fail"),
        (f"{HOME}{AR} spf=softfail smtp.mailfrom=partner.example\n", "none"),
    ],
)
def test_only_the_sites_own_results_count(trace, expected):
    stored = sender_of(mail(trace=trace))
    by_milter = sender_of(mail(trace=trace.replace(HOME, "")), connection=Client(*stored.hop[:3]))
    assert (stored.checks.result, by_milter.checks) == (expected, stored.checks)


def test_no_result_counts_without_an_id_or_for_a_check_that_the_site_lacks():
    raw = mail(trace=f"{HOME}{AR} dmarc=pass header.from=partner.example\n")
    trusts = (CHECKED, Trust(), CHECKED._replace(checks=("dkim",)))
    assert [sender_of(raw, trust).checks.result for trust in trusts] == ["pass", "none", "none"]


NAMES = (
    "From",
    "To",
    "Received",
    "Authentication-Results",
    "Reply-To",
    "List-Post",
    "Return-Path",
    "References",
)
PIECES = (
    *("from ", " by ", " with ", " id ", "ESMTPA", AT, "IPv6:", "::", "999.1.1.1", "a.example", "xn--", ID),
    *("dkim=pass", " header.d=", "=?utf-8?b?", "?=", "\xe9", "\u0430", "\n ", *'()[]<>"\\@;,.-\0'),
)


@given(st.lists(st.tuples(st.sampled_from(NAMES), st.lists(st.sampled_from(PIECES)).map("".join))))
def test_any_headers_give_a_record_that_reads_back(fields):
    sender = sender_of("".join(f"{name}: {value}\n" for name, value in fields) + "\nbody")
    assert len(origin_names(sender, ["a.example"])) <= 7
    assert facts_in(record_of(sender)[:-16]).is_traced == sender.is_traced
