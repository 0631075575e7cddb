"""What is odd about a message, and what must not count as odd."""

import re
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.delivery import Client, Delivery
from milterd.core.rewriting import unmark
from milterd.core.settings import Policy, Settings
from milterd.core.text.terms import MAX_POINTS, points_in
from milterd.scoring.reading import read_deliveries

HEADERS = {
    "Received": "from out.cornerbooks.co.uk (out.cornerbooks.co.uk [192.0.2.9]) by mx.example.com id 1",
    "DKIM-Signature": "v=1; d=cornerbooks.co.uk",
    "From": "Corner Books <orders@mail.cornerbooks.co.uk>",
    "To": "ann@example.com",
    "Subject": "Your order is on its way",
    "Date": "Mon, 5 Jan 2026 10:00:00 +0545 (NPT)",
    "Message-ID": "<1@cornerbooks.co.uk>",
}
TEXT = "Thank you for shopping at CornerBooks. " + "We have packed your parcel and handed it over. " * 3
HTML = {"Content-Type": "text/html"}


def message(changes, text=TEXT):
    head = "".join(f"{name}: {value}\n" for name, value in (HEADERS | changes).items() if value is not None)
    return f"{head}\n{text}".encode()


def reading(changes, text=TEXT, settings=Settings()):  # noqa: B008
    return read_deliveries([Delivery(message(changes, text))], settings)[0]


def signs(changes, text=TEXT):
    return reading(changes, text).message.signs


def encoded(text):
    return f"=?utf-8?b?{b64encode(text.encode()).decode()}?="


def page(*hosts, count=6, scheme="https"):
    return TEXT + "".join(f'<a href="{scheme}://{x}/{n}">more</a> ' for x in hosts for n in range(count))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"From": "Corner Books <orders@cornerbooks.xn--p1ai>"},
        {"From": "Corner Books <cornerbooks1987@gmail.com>", "Reply-To": "cornerbooks1987@gmail.com"},
        {"Subject": encoded("\u00bfTodo bien?")},
        {"Subject": encoded("\u3010JAL\u3011\u3054\u6ce8\u6587\u767a\u9001\u306e\u304a\u77e5\u3089\u305b")},
        {"Subject": encoded("\u0412\u0430\u0448 \u0437\u0430\u043a\u0430\u0437")},
        {"Subject": "Your order\n        is on its way"},
        {"Subject": "Re: your order", "References": "<1@example.com>"},
        {"Subject": "New sign-in for ann@gmail.com", "To": "ann@gmail.com"},
        {"To": ", ".join(f"Reader {n} <r{n}@example.com>" for n in range(9))},
        {"Reply-To": "help@elsewhere.com"},
        {"Reply-To": "talk@gmail.com", "List-Id": "<talk.example.org>"},
        {"Date": "5 Jan 2026 10:00 GMT"},
        {"Received": None, "DKIM-Signature": None, "Message-ID": None},  # it began inside the site
    ],
)
def test_ordinary_mail_has_nothing_odd(changes):
    assert signs(changes) == {}


@pytest.mark.parametrize(
    ("changes", "sign", "points"),
    [
        ({"From": "Corner Books"}, "from no address", 2),
        ({"From": "orders@cornerbooks.com"}, "from no name", 1),
        ({"From": "Corner Books <orders@cornerbooks.top>"}, "from a new top level", 2),
        ({"From": "CORNER BOOKS <orders@cornerbooks.com>"}, "name in capitals", 1),
        ({"From": "*Corner Books* <orders@cornerbooks.com>"}, "ornaments in name", 2),
        ({"From": encoded("C\u043erner Books") + " <orders@cornerbooks.com>"}, "disguised name", 2),
        ({"From": "Big Bank <orders@elsewhere.com>"}, "text never names its sender", 1),
        ({"Subject": "YOUR ORDER IS ON ITS WAY"}, "subject in capitals", 2),
        ({"Subject": "Your order! Now!"}, "shouting subject", 2),
        ({"Subject": encoded("Your or\u200bder")}, "disguised subject", 2),
        ({"Subject": "Your order        8213"}, "gap in subject", 2),
        ({"Subject": "Caf\u00e9"}, "unencoded header", 1),
        ({"Subject": "RE: your order"}, "reply to nothing", 1),
        ({"Subject": "Notice for Example.com"}, "names the recipient's domain", 2),
        ({"Reply-To": "help@yahoo.co.jp"}, "replies go to a free provider", 2),
        ({"To": "a@a.com, b@b.com, <c@c.com>", "Cc": "d@d.com, e@e.com"}, "many recipients without names", 2),
        ({"Date": "Mon, 5 Jan 2026 10:00:00 -1900"}, "malformed date", 2),
        ({"X-Priority": "1 (Highest)"}, "high priority", 1),
        ({"DKIM-Signature": None}, "unsigned", 1),
        ({"Message-ID": None}, "no message id of its own", 2),
        ({"Message-ID": "<1@mx.example.com>"}, "no message id of its own", 2),
        ({"Received": "from a.example (unknown [192.0.2.9]) by mx id 1"}, "server without a name", 1),
        ({"Received": "from PC (a.example [192.0.2.9]) by mx id 1"}, "server greets without a domain", 2),
    ],
)
def test_each_oddity_in_the_headers_gives_one(changes, sign, points):
    assert signs(changes) == {sign: points}


@pytest.mark.parametrize(
    ("changes", "text", "expected"),
    [
        ({}, "cornerbooks www.cornerbooks.com " + "\u3054\u6ce8\u6587" * 100, {}),
        ({}, "www.cornerbooks.com", {"few words and a link": 1}),
        ({}, TEXT + "Hurry!!", {"shouting text": 1}),
        ({}, "Dear ann@example.com, " + TEXT, {"greets an address": 1}),
        ({}, TEXT + "http://cornerbooks.click/", {"link to a new top level": 1}),
        ({}, TEXT + "www.cornerbooks.com http://198.51.100.1/", {"link to an IP address": 2}),
        ({}, TEXT + "www.cornerbooks.com http://192.168.0.1/", {}),
        ({}, TEXT + "www.cornerbooks.com https://bit.ly/a", {"shortened link": 2}),
        ({}, TEXT + "https://cornerbooks.github.io/", {"links only to free hosting": 1}),
        ({}, TEXT + "https://elsewhere.com/", {"links only elsewhere": 1}),
        ({"From": "Corner Books <ann@gmail.com>"}, TEXT + "https://elsewhere.com/", {}),
        ({"In-Reply-To": "<1@example.com>", **HTML}, page("elsewhere.com", count=1), {}),
        (HTML, page("cornerbooks.com"), {}),
        (HTML, page("cornerbooks.com", count=5), {"thin page": 1}),
        (HTML, page("cornerbooks.com", scheme="HTTP"), {"no secure link": 1}),
        (HTML, page("cornerbooks.com") + f"<p hidden>{'word ' * 99}</p>", {"hidden text": 2}),
        (
            {"From": "Bank <a@cornerbooks.com>", **HTML},
            page("cornerbooks.com"),
            {"name unlike its domain": 1},
        ),
        ({"From": encoded("\u66f8\u5e97") + " <a@cornerbooks.com>", **HTML}, page("cornerbooks.com"), {}),
    ],
)
def test_text_and_links(changes, text, expected):
    assert signs(changes, text) == expected


def test_a_page_as_an_attachment_is_risky():
    parts = f"--b\n\n{TEXT}\n--b\nContent-Disposition: attachment; filename=a.HTML\n\n<p>Hello\n--b--"
    assert signs({"Content-Type": "multipart/mixed; boundary=b"}, parts) == {"risky attachment": 2}


@pytest.mark.parametrize("made_up", [None, "<1@mx.example.com>"])
def test_the_milter_finds_the_signs_that_the_mailbox_will_show(made_up):
    client = Client("192.0.2.9", "", "PC")
    live = Delivery(message({"Received": None, "Message-ID": None}), connection=client)
    stored = {"Received": "from PC (unknown [192.0.2.9]) by mx.example.com id 1", "Message-ID": made_up}
    assert read_deliveries([live], Settings())[0].message.signs == signs(stored) != {}


@pytest.mark.parametrize(
    ("helo", "protocol", "is_odd"),
    [
        ("pc.example.org", "SMTP", True),
        ("pc.example.org", "ESMTPSA", False),
        ("app.relay.net", "SMTP", False),
    ],
)
def test_an_id_is_not_its_own_if_a_relay_made_it_for_a_stranger(helo, protocol, is_odd):
    below = f"Received: from {helo} ([198.51.100.7]) by\n out.relay.net with {protocol} id 2"
    found = signs({"Received": f"{HEADERS['Received']}\n{below}", "Message-ID": "<2@out.relay.net>"})
    assert found == ({"no message id of its own": 2} if is_odd else {})


def test_a_greeting_that_the_mta_does_not_tell_is_not_odd():
    live = Delivery(message({"Received": None}), connection=Client("192.0.2.9", "out.cornerbooks.co.uk"))
    assert read_deliveries([live], Settings())[0].message.signs == {}


@given(st.dictionaries(st.sampled_from([*HEADERS, "Reply-To", "Cc"]), st.text()), st.text())
def test_the_terms_hold_the_points_and_a_sender_cannot_choose_a_signs_name(changes, text):
    read = reading(changes, text)
    assert points_in(read.terms) == min(sum(read.message.signs.values()), MAX_POINTS)
    assert all(re.fullmatch("[A-Za-z' ]{8,40}", sign) for sign in read.message.signs)


@pytest.mark.parametrize("tag", ["[SPAM]", "*****SPAM*****", "*** SPAM ***", "{Spam?}", "***SPAM(7.3)***"])
def test_a_filters_tag_in_the_subject_changes_no_term(tag):
    assert reading({"Subject": f"{tag} {HEADERS['Subject']}"}).terms.tolist() == reading({}).terms.tolist()


@pytest.mark.parametrize("tag", ["Junk", "Junk mail:"])
def test_nor_does_our_own(tag):
    settings = Settings(
        policy=Policy(subject_tag="Junk"), policy_for={"a.example": {"subject_tag": "Junk mail:"}}
    )
    tagged = {"Subject": f"{tag} {HEADERS['Subject']}"}
    assert (
        reading({**tagged, "X-Spam-Flag": "YES"}, settings=settings).terms.tolist()
        == reading({}).terms.tolist()
    )
    assert reading(tagged, settings=settings).message.subject == tagged["Subject"]


@pytest.mark.parametrize("tag", ["[SPAM]", "Junk", "Junk ", "!!  JUNK  !!"])
@pytest.mark.parametrize(
    "subject", ["Hello", "", "Junkyard sale", "[SPAM] ***SPAM*** Hi", "=?utf-8?q?=C3=A9?="]
)
def test_the_copy_that_we_tagged_has_the_terms_that_were_scored(tag, subject):
    settings = Settings(policy=Policy(subject_tag=tag))
    scored = reading({"Subject": subject}, settings=settings)
    message = unmark(scored.delivery.content, settings.header_prefix)
    raw = message.marked_head([("X-Spam-Flag", "YES")], tag) + message.body
    assert read_deliveries([Delivery(raw)], settings)[0].terms.tolist() == scored.terms.tolist()


@pytest.mark.parametrize("subject", ["[SPAM] Hello", "[SPAM]", "[Spam fighters of Leeds] Minutes", "Hello"])
def test_people_are_shown_the_subject_with_its_tag(subject):
    assert reading({"Subject": subject}).message.written_subject == subject
