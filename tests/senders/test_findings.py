"""A mailbox's lessons and one more message in, reason codes out."""

import numpy as np
import pytest

from milterd.core.evidence import Evidence as E  # noqa: N817
from milterd.core.models.types import Lesson
from milterd.core.senders.domains import own_domains
from milterd.core.senders.findings import Case, finding_for
from milterd.core.senders.known import Known
from milterd.core.senders.record import record_of
from milterd.core.senders.table import table_of
from milterd.core.settings import Trust
from tests.senders.mail import BOB, CHECKED, ELSEWHERE, HOME, hop, mail, results, sender_of, sent

PASSING, FAILING = HOME + results("pass"), ELSEWHERE + results("fail")
LIST = "Return-Path: <talk-bounces@club.example>\n" + hop("mail.club.example", "192.0.2.80")
LIST_HEADERS = "List-Id: <talk.club.example>\nList-Post: <mailto:talk@club.example>\n"
FORWARDER = hop("mx.old.example", "192.0.2.90")
BULK = "List-Unsubscribe: <https://shop.example/u>\n"


class Mailbox:
    def __init__(self, *history, trust=CHECKED):
        self.trust = trust
        no_terms = np.empty(0, np.uint32)
        self.table = table_of(
            Lesson(no_terms, why, sender=record_of(sender_of(raw, trust))) for why, raw in history
        )

    def __call__(self, raw, rule=None, upstream=False):
        case = Case(sender_of(raw, self.trust), (), upstream, rule, ())
        finding = finding_for(case, Known(self.table), own_domains(self.trust.domains, "ann@example.com"))
        return " ".join(finding.reasons)


@pytest.mark.parametrize(
    ("evidence", "reason"),
    [
        *((each, "correspondent") for each in (E.KEPT, E.ENGAGED, E.RESCUED, E.TAUGHT_HAM)),
        *((each, "") for each in (E.NONE, E.READ, E.DELETED, E.FILTERED)),
    ],
)
def test_what_makes_a_correspondent(evidence, reason):
    assert Mailbox((evidence, mail()))(mail()) == reason


def test_someone_written_to_must_be_proven():
    ann = Mailbox((E.SENT, sent(f'"Doe, J" <j@a.example>, {BOB}')))
    assert [ann(mail(trace=trace)) for trace in (PASSING, HOME, "", FAILING)] == [
        *("correspondent", "", "", "forged-sender")
    ]


def test_without_a_checker_only_the_usual_way_is_proof():
    ann = Mailbox(*[(E.KEPT, mail()) for _ in range(3)], trust=Trust())
    assert ann(mail(trace=hop("out2.partner.example", "192.0.2.200"))) == "correspondent"
    assert ann(mail(trace=ELSEWHERE)) == ann(mail(trace=ELSEWHERE + HOME + results("pass"))) == ""
    assert ann(mail(trace=ELSEWHERE, more="Reply-To: bob@evil.example\n")) == "forged-sender"


def test_one_kept_forgery_does_not_become_a_way():
    ann = Mailbox((E.KEPT, mail()), (E.KEPT, mail()), (E.KEPT, mail(trace=ELSEWHERE)))
    assert (ann(mail()), ann(mail(trace=ELSEWHERE))) == ("correspondent", "")


def test_a_providers_other_customers_do_not_share_a_way():
    ann = Mailbox((E.ENGAGED, mail(trace=hop("c-203-0-113-5.isp.example", "203.0.113.5"))))
    assert ann(mail(trace=hop("c-198-51-100-7.isp.example", "198.51.100.7"))) == ""


def test_a_forwarder_or_an_unnamed_relay_proves_only_what_came_to_it_the_usual_way():
    ann = Mailbox((E.ENGAGED, mail(trace=FORWARDER + HOME)))
    assert [ann(mail(trace=FORWARDER + below)) for below in (HOME, ELSEWHERE + HOME)] == ["correspondent", ""]
    assert ann(mail(trace=ELSEWHERE + HOME)) == ""


def test_the_odd_spam_left_in_the_inbox_makes_no_correspondent():
    assert Mailbox((E.KEPT, mail()), *[(E.DELETED, mail()) for _ in range(5)])(mail()) == ""


def test_auto_replies_and_answers_to_spam_make_no_correspondents():
    spam = mail("x@evil.example", ELSEWHERE, more=f"Message-ID: <s@evil.example>\nReply-To: {BOB}\n")
    auto = "Auto-Submitted: auto-replied\n"
    for history in (
        [(E.SENT, sent(BOB, auto))],
        [(E.KEPT, mail(trace=PASSING, more=auto))],
        [(E.FILTERED, spam), (E.SENT, sent(BOB, "In-Reply-To: <s@evil.example>\n"))],
    ):
        assert Mailbox(*history)(mail(trace=PASSING)) == ""


def test_only_a_private_id_makes_a_reply():
    def asked(to, name):
        return E.SENT, sent(to, f"Message-ID: <{name}@example.com>\n")

    def answer(name):
        return ann(mail("help@desk.example", ELSEWHERE, more=f"In-Reply-To: <{name}@example.com>\n"))

    ann = Mailbox(
        (E.READ, mail(trace=LIST, more=LIST_HEADERS)),
        *(asked("sales@shop.example", "private"), asked("talk@club.example", "posted")),
        *(asked("kernel@lists.example", "unsubscribed"), asked("alias@other.example", "answered")),
        (E.NONE, mail(trace=LIST, more=f"{LIST_HEADERS}In-Reply-To: <answered@example.com>\n")),
    )
    assert answer("private") == "reply"
    assert [answer(name) for name in ("posted", "unsubscribed", "answered", "made-up")] == [""] * 4


def test_lists_and_forwarders_may_fail_the_checks_but_their_headers_alone_excuse_nothing():
    ann, fails = Mailbox((E.SENT, sent(BOB))), results("fail")
    assert ann(mail(trace=LIST + fails + HOME, more=LIST_HEADERS)) == ""
    assert ann(mail(trace=FORWARDER + fails + HOME, to="ann@old.example")) == ""
    assert ann(mail(trace=f"Return-Path: <SRS0=a=b=c@old.example>\n{FORWARDER}{fails}")) == ""
    claims = f"Return-Path: <talk-bounces@club.example>\n{FAILING}Delivered-To: ann@old.example\n{HOME}"
    assert ann(mail(trace=claims, more=LIST_HEADERS)) == "forged-sender"


def test_an_unknown_list_that_sends_answers_elsewhere_excuses_nothing():
    ann, trace = Mailbox((E.SENT, sent(BOB))), LIST + results("fail") + HOME
    assert ann(mail(trace=trace, more=LIST_HEADERS + "Reply-To: talk@club.example\n")) == ""
    assert ann(mail(trace=trace, more=LIST_HEADERS + "Reply-To: bob@evil.example\n")) == "forged-sender"


def test_a_group_whose_server_has_its_providers_name_is_a_list():
    trace = "Return-Path: <g+bnc@googlegroups.com>\n" + hop("mail-a.google.com", "192.0.2.7") + HOME
    more = "List-Post: <https://g.example>, <mailto:g@googlegroups.com>\nReply-To: g@googlegroups.com\n"
    assert Mailbox(*[(E.KEPT, mail())] * 3, trust=Trust())(mail(trace=trace, more=more)) == ""


@pytest.mark.parametrize(
    ("trace", "links", "reasons"),
    [
        (HOME, ("partner.example", "a.example", "b.example"), ()),
        (ELSEWHERE, ("partner.example",), ()),
        (PASSING, ("tracker.example",), ()),
        (ELSEWHERE, ("evil.example", "partner.example"), ("correction",)),
        (FAILING, ("partner.example",), ("correction",)),
    ],
)
def test_a_junked_copy_condemns_only_other_copies(trace, links, reasons):
    case = Case(sender_of(mail(trace=trace)), links, False, None, [(True, b"a forger")])
    assert finding_for(case, Known(b""), own_domains(())).reasons == reasons


def test_a_forwarder_that_the_mailbox_knows_needs_no_name():
    unnamed = hop("unknown", "192.0.2.90")
    raw = mail(trace=unnamed + results("fail") + HOME)
    assert Mailbox((E.SENT, sent(BOB)))(raw) == "forged-sender"
    assert Mailbox((E.SENT, sent(BOB)), (E.READ, mail("c@d.example", unnamed + ELSEWHERE)))(raw) == ""


def test_a_sender_who_always_passed_is_forged_when_unsigned_from_elsewhere():
    ann = Mailbox(*[(E.KEPT, mail(trace=PASSING)) for _ in range(3)])
    assert [ann(mail(trace=each)) for each in (ELSEWHERE, HOME, ELSEWHERE + results("temperror"))] == [
        *("forged-sender", "", "")
    ]


def test_the_sites_own_domain():
    boss, ann = "boss@hq.example.com", Mailbox()
    assert ann(mail(boss, ELSEWHERE)) == ann(mail(boss, ELSEWHERE), rule="allow") == "forged-sender"
    for trace in (ELSEWHERE + results("pass", "example.com"), hop("pc", "198.51.100.9", "ESMTPSA"), ""):
        assert ann(mail(boss, trace)) == ""
    assert Mailbox((E.RESCUED, mail(boss, ELSEWHERE)))(mail(boss, ELSEWHERE)) == "correspondent"
    unset = Mailbox(trust=Trust())
    assert unset(mail(boss, ELSEWHERE)) == ""
    assert unset(mail(boss, ELSEWHERE, more="Reply-To: boss@evil.example\n")) == "forged-sender"


@pytest.mark.parametrize(
    "domain",
    [
        *("partmer.example", "parnter.example", "partnner.example", "parner.example", "part-ner.example"),
        *(
            "p\u0430rtner.example",
            "xn--prtner-3nf.example",
            "partner.example.evil.example",
            "partner1.example",
        ),
        *("examp1e.com", "exarnple.com", "example.co", "example-com.net", "mail.exampel.com"),
    ],
)
def test_look_alikes(domain):
    raw = mail(f"x@{domain}", ELSEWHERE)
    assert Mailbox((E.SENT, sent(BOB)))(raw) == "look-alike"
    assert Mailbox((E.SENT, sent(BOB)), (E.READ, mail(f"y@{domain}")))(raw) == ""


@pytest.mark.parametrize(
    "domain",
    ["partner.example", "a.partner.example", "gartner.example", "example.org", "gmx.net", "branch2.example"],
)
def test_other_domains(domain):
    assert (
        Mailbox((E.SENT, sent(f"{BOB}, a@gmx.de, a@gmw.net, a@branch1.example")))(mail(f"x@{domain}")) == ""
    )


def test_borrowed_names():
    colleague = mail("Carol Chief <carol@example.com>", hop("pc", "10.0.0.9"))
    ann = Mailbox((E.SENT, sent(f"{BOB}, Dan <dan@d.example>")), (E.READ, colleague))
    for name in ("Bob Miller", '"MILLER, Bob"', "B\u043eb Miller", "Carol Chief", '"bob@partner.example"'):
        assert ann(mail(f"{name} <x@free.example>", ELSEWHERE)) == "borrowed-name"
    assert ann(mail("Dan <x@free.example>")) == ann(mail("Bob Baker <x@free.example>")) == ""
    assert ann(mail("Bob Miller <bob@partmer.example>")) == "look-alike borrowed-name"


def test_junking_bulk_mail_catches_the_next_but_not_a_receipt_or_a_namesake():
    ann = Mailbox(
        (E.KEPT, mail("Shop <a@shop.example>", more=BULK)),
        (E.JUNKED, mail("Shop <a@shop.example>", more=BULK)),
    )
    assert (
        ann(mail("Shop <a@shop.example>", more=BULK))
        == ann(mail("Shop <b@shop.example>", more=BULK))
        == "correction"
    )
    assert ann(mail("Shop <a@shop.example>")) == ann(mail("Eve <e@shop.example>", more=BULK)) == ""


def test_people_who_share_a_lists_address_are_told_apart():
    def post(name):
        return mail(
            f"{name} via Talk <talk@club.example>", LIST + results("pass", "club.example"), more=LIST_HEADERS
        )

    ann = Mailbox((E.SENT, sent("talk@club.example")), (E.KEPT, post("Bob")), (E.JUNKED, post("Eve")))
    assert [ann(post(name)) for name in ("Bob", "Eve", "New")] == ["correspondent", "correction", ""]


def test_junking_a_forgery_leaves_the_real_sender_alone():
    ann = Mailbox((E.ENGAGED, mail(more=BULK)), (E.JUNKED, mail(trace=ELSEWHERE, more=BULK)))
    assert (ann(mail(more=BULK)), ann(mail(trace=ELSEWHERE, more=BULK))) == ("correspondent", "correction")


def test_junking_a_correspondents_mail_ends_their_protection_until_the_user_wants_another():
    history = [(E.SENT, sent(BOB)), (E.JUNKED, mail(trace=PASSING))]
    assert Mailbox(*history)(mail(trace=PASSING)) == ""
    assert Mailbox(*history, (E.ENGAGED, mail(trace=PASSING)))(mail(trace=PASSING)) == "correspondent"


def test_an_upstream_flag_yields_to_a_rule_and_to_a_correspondent():
    assert Mailbox()(mail(), upstream=True) == "upstream"
    assert Mailbox()(mail(), "allow", upstream=True) == "allowed"
    assert Mailbox((E.ENGAGED, mail()))(mail(), upstream=True) == "correspondent"


def test_a_full_table_keeps_its_size_and_the_latest_correspondents():
    ann = Mailbox(*((E.SENT, sent(f"Pat Name{n} <p@firm{n}x.example>")) for n in range(3000)))
    assert 15_000 < len(ann.table) <= 16 * 1024
    for domain in ("firm2999x.example", "firm2400x.example"):
        assert ann(mail(f"p@{domain}", HOME + results("pass", domain))) == "correspondent"
