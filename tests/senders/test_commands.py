"""Rules, corrections and reports, through the commands."""

import json
import re
from types import SimpleNamespace

import pytest

from milterd.admin.desk import Desk
from milterd.core.delivery import Delivery, Envelope
from milterd.core.errors import MilterdError
from milterd.core.headers import spam_headers
from milterd.core.settings import Policy, Settings
from milterd.scoring.pipeline import judge
from milterd.scoring.reading import read_deliveries
from milterd.store.database import Store
from tests.senders.mail import BOB, ELSEWHERE, HOME, ID, hop, mail, results, sent
from tests.sites import ANN, message

CAT, DAN = "cat@example.com", "dan@other.example"
TRUST = f'[trust]\nauthserv_id = "{ID}"\ndomains = ["example.com"]\n'


def judged(site, raws, user=ANN):
    return [" ".join([row["verdict"], *row["reasons"]]) for row in site.check(raws, user)]


def outcome(site, raw, *recipients, **settings):
    settings = Settings(**settings)
    delivery = Delivery(raw, Envelope(None, recipients, may_reject=True))
    with Store(str(site.store)) as store:
        return judge(store, settings, read_deliveries([delivery], settings))[0]


def rules(site, *options):
    rows = map(json.loads, site.run("rules", "--json", *options).splitlines())
    return [(row["action"], row["sender"], row["for"]) for row in rows]


def test_the_narrowest_rule_wins(site):
    site.run("block", "Partner.Example")
    site.run("allow", "bob@partner.example")
    site.run("block", "--domain", "example.com", "partner.example")
    site.run("allow", "--user", "Ann+x@example.com", "@partner.example")
    raws = [mail(topic="pills"), mail("eve@sub.partner.example"), mail("eve@notpartner.example")]
    assert judged(site, raws, DAN) == ["ham allowed", "spam blocked", "ham"]
    assert judged(site, raws, CAT) == ["spam blocked", "spam blocked", "ham"]
    assert judged(site, raws) == ["ham allowed", "ham allowed", "ham"]
    assert [scope for _, _, scope in rules(site, "--user", ANN)] == [ANN, "example.com", None, None]


def test_an_allow_does_not_cover_failed_checks_or_an_unproven_envelope(site):
    site.config.write_text(TRUST)
    site.run("allow", "partner.example")
    envelope = "Return-Path: <bob@partner.example>\n"
    raws = [mail(trace=HOME + results(result), topic="pills") for result in ("pass", "fail")]
    raws.append(mail("x@evil.example", envelope + ELSEWHERE, "pills"))
    assert judged(site, raws) == ["ham allowed", "spam", "spam"]
    site.run("block", "partner.example")
    assert judged(site, raws) == ["spam blocked"] * 3


def test_rules_survive_rollback_and_go_with_their_user(site):
    site.train([message("club", 1)], user=ANN)
    site.run("block", "--user", ANN, "partner.example")
    site.run("block", "--user", CAT, "partner.example")
    site.run("rollback", "--user", ANN)
    assert judged(site, [mail()]) == ["spam blocked"]
    site.run("forget", "--user", ANN)
    site.run("forget", "--user", CAT)
    assert rules(site) == []


def test_removing(site):
    site.run("block", "--reject", "partner.example")
    assert "is not allowed" in site.refusal("allow", "--remove", "partner.example")
    site.run("block", "--remove", "partner.example")
    assert judged(site, [mail()]) == ["ham"]


@pytest.mark.parametrize(
    "sender", ["", "bob", "bob@", "a b@c.example", "b*@c.example", "192.0.2.1", "a@b\nc.example"]
)
def test_a_bad_sender_is_refused(site, sender):
    assert re.search("is (not an address|a pattern|an IP)", site.refusal("block", sender))


def test_a_block_rejects_only_if_asked_and_only_for_all(site):
    site.run("block", "partner.example")
    site.run("block", "--reject", "--user", ANN, "partner.example")
    strict = {"policy": Policy(reject_at=0.95)}
    assert [outcome(site, mail(), *to, **strict).verdict.reject for to in ([CAT], [ANN], [ANN, CAT])] == [
        *(False, True, False)
    ]


def test_several_recipients_see_only_the_sites_reasons(site):
    def status(*recipients):
        return dict(spam_headers(outcome(site, mail(), *recipients), "X-Spam"))["X-Spam-Status"]

    for user in (ANN, CAT):
        site.run("block", "--user", user, "partner.example")
    assert " tests=blocked " in status(ANN)
    assert re.match("Yes(?!.*blocked)", status(ANN, CAT))
    site.run("block", "partner.example")
    assert " tests=blocked " in status(ANN, CAT)


def test_importing_spamassassins_settings(site):
    lines = (
        "\ufeffrequired_score 5.0  # whitelist_from no@no.example\r\n\r\nifplugin X\r\n"
        "  Whitelist_From a@a.example *@b.example\r\nwelcomelist_from\t*@*.c.example # c\r\nendif\r\n"
        "blacklist_from *.ru news-*@d.example\r\nwhitelist_from_rcvd e@e.example e.example\r\n"
    )
    (path := site.path / "local.cf").write_bytes(lines.encode())
    done = site.attempt("rules", "--import", path)
    assert (done.status, re.findall(r"line (\d)", done.err)) == (1, ["7", "8"])
    allowed = [("allow", sender, None) for sender in ("a@a.example", "b.example", "c.example")]
    assert rules(site) == [*allowed, ("block", "ru", None)]


def test_importing_a_plain_list(site):
    (path := site.path / "list").write_text("# pests\nJ. Doe <A@a.example>\n\n b.example\n")
    assert "block --import" in site.attempt("rules", "--import", path).err
    site.run("block", "--user", ANN, "--import", path)
    assert rules(site) == [("block", "a@a.example", ANN), ("block", "b.example", ANN)]


@pytest.mark.parametrize("author", ["*@gmail.com", "@com", "<*@*.example>", "example.com"])
def test_no_senders_own_words_make_a_rule_on_a_whole_domain(author):
    entry = SimpleNamespace(author=author, mailbox=ANN)
    with pytest.raises(MilterdError, match="no address that a rule can name"):
        Desk(Settings(), None, None).set_rule_on_author("helpdesk", entry, "allow")


@pytest.mark.parametrize("word", ["com", "J."])
def test_a_stray_word_is_no_top_level_domain(site, word):
    assert "begins with a dot" in site.refusal("block", word)
    with pytest.raises(MilterdError, match="begins with a dot"):
        Desk(Settings(), None, None).set_rule("helpdesk", "", word, "block")


def test_the_first_night_knows_whom_the_user_writes_to(site):
    site.config.write_text(TRUST)
    site.maildir(ANN).add(sent(BOB, "Message-ID: <q@example.com>\n"), ".Sent", "S")
    site.night()
    raws = [
        mail(trace=HOME + results("pass"), topic="pills"),
        mail("x@desk.example", topic="pills", more="In-Reply-To: <q@example.com>\n"),
        mail(trace=ELSEWHERE + results("fail")),
        mail("bob@partmer.example"),
        mail("Bob Miller <bob@free.example>"),
    ]
    assert judged(site, raws) == [
        *("ham correspondent", "ham reply", "spam forged-sender", "spam look-alike", "ham borrowed-name")
    ]
    assert judged(site, raws, CAT) == ["spam", "spam", "ham", "ham", "ham"]
    for raw in raws:
        verdict = outcome(site, raw, ANN).verdict
        assert sum(amount for _, amount in verdict.parts) == pytest.approx(verdict.score)


def reset(domain, number, topic):
    words = message(topic, 77).decode().split("\n", 2)[2]
    trace = hop(f"mail.{domain}", "203.0.113.9" if domain == "bank.example" else "198.51.100.66")
    return mail(f"Security <reset@{domain}>", trace, text=f"{words}https://{domain}/reset/{number}\n")


def test_a_rescue_does_not_vouch_for_a_strangers_copy(site):
    site.train([reset("bank.example", 1, "pills")], user=ANN)
    raws = [reset("bank.example", 2, "pills"), reset("evil.example", 3, "pills")]
    assert judged(site, raws) == ["ham correction correspondent", "spam"]


def test_a_rescue_teaches_for_a_mailer_that_makes_up_each_address(site):
    def notice(number):
        return reset("bank.example", number, "pills").replace(b"reset@", b"%d@" % number)

    [before] = site.check([notice(9)], ANN)
    site.train([notice(number) for number in range(3)], user=ANN)
    assert site.check([notice(9)], ANN)[0]["score"] < before["score"] - 1


def test_junking_a_copy_does_not_condemn_the_original(site):
    site.train(spam=[reset("evil.example", 1, "work")], user=ANN)
    elsewhere = reset("evil.example", 4, "work").replace(b"reset@evil", b"reset@third")
    raws = [reset("bank.example", 2, "work"), reset("evil.example", 3, "work"), elsewhere]
    assert judged(site, raws) == ["ham", "spam correction", "spam correction"]


def test_an_upstream_flag_stands_only_if_the_site_says_so(site):
    own = "X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9.0 required=5.0 model=site\n"
    raws = [mail(more=more) for more in ("X-Spam: Yes\n", "X-Spam-Flag: YES\n", own)]
    raws.append(mail(more="X-Spam-Status: No, score=-9\n", topic="pills"))
    assert judged(site, raws) == ["ham", "ham", "ham", "spam"]
    site.config.write_text("[trust]\nupstream = true\n")
    assert judged(site, raws) == ["spam upstream", "spam upstream", "ham", "spam"]


@pytest.mark.parametrize(
    ("author", "trace", "is_taken"),
    [
        (ANN, hop("laptop", "198.51.100.9", "ESMTPSA"), True),
        (ANN, hop("webmail", "10.0.0.2"), True),
        (ANN, ELSEWHERE + results("pass", "example.com"), True),
        (ANN, ELSEWHERE + hop("laptop", "10.0.0.2", "ESMTPSA"), False),
        (BOB, HOME + results("pass"), False),
        (BOB, hop("docker", "172.17.0.1"), False),
    ],
)
def test_reports_count_only_from_the_sites_proven_users(site, author, trace, is_taken):
    site.config.write_text(TRUST)
    report = mail(author, trace, text="Content-Type: message/rfc822\n\n") + (attached := message("loans", 1))
    done = site.attempt("train", "--attached", "--spam", site.files([report]))
    assert (site.evidence(None, attached) != [None], "not learned" in done.err) == (is_taken, not is_taken)
