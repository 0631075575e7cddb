import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.text.message import Message
from milterd.core.text.reading import read_message
from milterd.core.text.terms import MAX_TERMS, named_terms, shown, terms_of, terms_of_each
from milterd.core.text.words import split_words, word_hashes
from tests.hostile_mail import encoded, mixed


def names(message):
    return {named_terms(message)[term] for term in terms_of(message).tolist()}


def hash_by_the_book(word):
    """The formula in plain integers, which know no platform."""
    quarters = struct.unpack("<4I", word[:16].ljust(16, b"\0"))
    factors = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xFF51AFD7ED558CCD, 0xD6E8FEB86659FD93)
    return sum(quarter * factor for quarter, factor in zip(quarters, factors, strict=True)) % 2**64 >> 32


@given(st.lists(st.text("abcxyz019", min_size=1, max_size=30)))
def test_a_word_has_one_hash_wherever_it_stands(words):
    assert word_hashes(" ,".join(words)).tolist() == [hash_by_the_book(word.encode()) for word in words]


def test_hashes_seldom_collide():
    assert len(set(word_hashes(" ".join(f"{n} word{n}suffix" for n in range(50_000))).tolist())) > 99_990


@pytest.mark.parametrize(
    ("disguise", "trick"),
    [
        ("VÏÁGRA", None),
        ("ｖｉａｇｒａ", None),
        ("vi\u0301agra", None),
        ("vi\u200b\u200bag\u00adra", "invisible characters"),
        ("viаgrа", "look-alike letters"),
        ("𝐯𝐢𝐚𝐠𝐫𝐚", "styled letters"),
    ],
)
def test_a_disguise_is_folded_and_becomes_a_term(disguise, trick):
    clean, found = named_terms(Message(body="viagra")), named_terms(Message(body=disguise))
    assert clean.keys() <= found.keys()
    assert [found[term] for term in found.keys() - clean.keys()] == ([trick] if trick else [])


@pytest.mark.parametrize("text", ["Привет, мир and hello", "καλημέρα", "a \u200c b", "नमस्ते दुनिया"])
def test_honest_text_is_no_trick(text):
    assert len(shown(terms_of(Message(body=text)))) == len(set(split_words(text)))


def test_text_without_spaces_gives_pairs_of_characters():
    assert split_words("买 便宜药 now") == ["买", "便宜", "宜药", "药", "now"]
    assert set(word_hashes("便宜").tolist()) & set(word_hashes("很便宜的").tolist())


def test_a_word_is_another_term_in_another_field():
    message = Message("cash", "cash", {"from": "Cash", "to": "cash"}, ["www.shop.cash.co.uk"])
    expected = {
        "cash",
        "subject:cash",
        "sender:cash",
        "recipient:cash",
        "link:cash.co.uk",
        "link:shop.cash.co.uk",
    }
    assert names(message) == expected


def test_mail_with_only_an_image_has_terms():
    found = names(
        read_message(b"Message-ID: <a1.b2@mx.bulk.example>\n" + mixed(encoded(b"GIF89a", b"image/gif")))
    )
    assert {"part image/gif", "sender:example", "id-shape:x.x", "id-domain:bulk.example"} <= found


signs = st.none() | st.dictionaries(st.text(), st.integers(1, 2))
scraps = st.lists(
    st.sampled_from(["", " ", "word", "便宜", "宜", "é", "\u200b", "\u0430", "$", "a@b.c"]), max_size=5
)
texts = scraps.map("".join)
headers = st.dictionaries(st.sampled_from(["from", "to", "x-mimeole", "message-id"]), texts)


@given(
    st.lists(
        st.builds(Message, texts, texts, headers, scraps, scraps, texts, scraps, origin=scraps, signs=signs),
        max_size=5,
    ),
    st.sampled_from([1, 20]),
)
def test_messages_have_the_same_terms_together_as_alone(messages, copies):
    together = terms_of_each(messages * copies)
    assert [terms.tolist() for terms in together] == [terms_of(each).tolist() for each in messages] * copies
    assert all(terms.dtype == "uint32" for terms in together)


def test_each_of_several_messages_has_its_own_limit_on_terms():
    long, short = Message(body=" ".join(map(str, range(2 * MAX_TERMS)))), Message("short")
    assert list(map(list, terms_of_each([short, long] * 2))) == [list(terms_of(m)) for m in [short, long] * 2]


@given(texts, texts, scraps)
def test_doubtful_text_leaves_the_shown_terms_alone(body, doubtful, links):
    plain = Message("note", body)
    padded = plain._replace(doubtful=f"vi\u200bagra {doubtful}", doubtful_links=links)
    assert shown(terms_of(padded)).tolist() == shown(terms_of(plain)).tolist()
    assert terms_of(padded).tolist() == sorted(named_terms(padded))


def test_no_amount_of_doubtful_text_pushes_out_a_shown_term():
    plain = Message(body=" ".join(map(str, range(2 * MAX_TERMS))))
    padded = terms_of(plain._replace(doubtful=" ".join(f"w{n}" for n in range(2 * MAX_TERMS))))
    assert shown(padded).tolist() == shown(terms_of(plain)).tolist()
    assert len(padded) <= MAX_TERMS


def test_a_word_that_is_shown_is_not_doubtful_too():
    message = Message(
        body="cash", doubtful="cash prize", doubtful_links=["a.example"], origin=["net:192.0.2"]
    )
    assert names(message) == {
        "cash",
        "doubtful:prize",
        "doubtful:link:a.example",
        "net:192.0.2",
    }


@pytest.mark.parametrize("rest", ["\n> later", "\r\n" * 12 + "later", " now" * 200 + " later"])
def test_the_opening_ends_at_a_quotation_a_gap_or_the_first_screen(rest):
    found = names(Message(body="\n" * 20 + "first" + " word" * 20 + "\n\nsecond" + rest))
    assert {"opening:first", "opening:second", "later"} <= found
    assert "opening:later" not in found


@pytest.mark.parametrize("rest", ["\n> later", "\n" * 12 + "later"])
def test_a_greeting_alone_is_no_opening(rest):
    assert "opening:later" in names(Message(body="Hi" + rest + " word" * 200))
