"""What is odd about a message, and what must not count as odd."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.delivery import Delivery
from milterd.core.rewriting import unmark
from milterd.core.settings import Policy, Settings
from milterd.core.text.terms import named_terms
from milterd.scoring.reading import read_deliveries

HEADERS = {
    "From": "Corner Books <orders@mail.cornerbooks.co.uk>",
    "To": "ann@example.com",
    "Subject": "Your order is on its way",
    "Date": "Mon, 5 Jan 2026 10:00:00 +0545 (NPT)",
}
TEXT = "Thank you for shopping at CornerBooks. " + "We have packed your parcel and handed it over. " * 3


def reading(changes, text=TEXT, settings=Settings()):  # noqa: B008
    head = "".join(f"{name}: {value}\n" for name, value in {**HEADERS, **changes}.items())
    return read_deliveries([Delivery(f"{head}\n{text}".encode())], settings)[0]


def signs(changes, text=TEXT):
    return [name.removeprefix("sign:") for name in reading(changes, text).message.signs]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"From": "orders@cornerbooks.xn--p1ai"},
        {"Subject": "\u00bfTodo bien?"},
        {"Subject": "\u3010\u3054\u6ce8\u6587\u3011\u767a\u9001\u306e\u304a\u77e5\u3089\u305b"},
        {"Subject": "\u0412\u0430\u0448 \u0437\u0430\u043a\u0430\u0437 \u0432 \u043f\u0443\u0442\u0438"},
        {"Subject": "Your order\n        is on its way"},
        {"Subject": "Re: your order", "References": "<1@example.com>"},
        {"Reply-To": "help@cornerbooks.co.uk"},
        {"Reply-To": "talk@lists.example.org", "List-Id": "<talk.example.org>"},
        {"Date": "5 Jan 2026 10:00 GMT"},
    ],
)
def test_ordinary_mail_has_nothing_odd(changes):
    assert signs(changes) == ["nothing odd"]


@pytest.mark.parametrize(
    ("changes", "sign"),
    [
        ({"From": "Corner Books"}, "from no address"),
        ({"From": "cornerbooks@gmail.com"}, "from a free provider"),
        ({"From": "orders@cornerbooks.top"}, "from a new top level"),
        ({"From": "Your Bank <orders@cornerbooks.com>"}, "name unlike its domain"),
        ({"From": "C\u043erner Books <orders@cornerbooks.com>"}, "disguised name"),
        ({"From": "orders@elsewhere.com"}, "text never names its domain"),
        ({"Subject": "YOUR ORDER IS ON ITS WAY"}, "subject in capitals"),
        ({"Subject": "\u2605 Your order"}, "subject starts with a symbol"),
        ({"Subject": "Your or\u200bder"}, "disguised subject"),
        ({"Subject": "Your order        8213"}, "gap in subject"),
        ({"Subject": "RE: your order"}, "reply to nothing"),
        ({"Reply-To": "help@elsewhere.com"}, "replies go elsewhere"),
        ({"Reply-To": "help@yahoo.co.jp"}, "replies go to a free provider"),
        ({"To": "undisclosed-recipients:;"}, "to nobody"),
        ({"Date": "Mon, 5 Jan 2026 10:00:00 -1900"}, "malformed date"),
    ],
)
def test_each_oddity_in_the_headers_gives_one(changes, sign):
    assert signs(changes) == [sign]


def test_text_and_links():
    assert signs({}, "From cornerbooks") == ["few words"]
    assert signs({}, "cornerbooks " + "\u3054\u6ce8\u6587" * 100) == ["nothing odd"]
    assert signs({}, "www.cornerbooks.com http://a.cornerbooks.com/") == [
        "links to one domain",
        "few words and a link",
    ]
    assert signs({}, TEXT + "http://a.com/ http://b.click/ http://192.0.2.1/") == ["link to a new top level"]


def test_signs_are_terms_with_names():
    read = reading({"To": ""})
    names = named_terms(read.message)
    assert "sign:to nobody" in [names[term] for term in read.terms.tolist()]


@given(st.dictionaries(st.sampled_from([*HEADERS, "Reply-To"]), st.text()), st.text())
def test_a_sender_cannot_choose_a_signs_name(changes, text):
    assert all(sign.replace(" ", "").isalpha() and len(sign) < 40 for sign in signs(changes, text))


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
