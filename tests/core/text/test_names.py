import re
from pathlib import Path

import pytest
from publicsuffixlist import PSLFILE, PublicSuffixList

from milterd.core.text.domains import ascii_host, provider_domain, registered_domain, unicode_host
from milterd.core.text.folding import fold
from milterd.core.text.skeletons import skeleton
from milterd.core.text.words import word_hashes


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("mail.gmx.de", "gmx.de"),
        ("WWW.Shop.CO.UK.", "shop.co.uk"),
        ("x.ann.github.io", "ann.github.io"),
        ("github.io", "github.io"),
        ("a.b.c.unknown", "c.unknown"),
        ("a.b.c.ck", "b.c.ck"),
        ("a.www.ck", "www.ck"),
        ("www.bücher.example", "xn--bcher-kva.example"),
        ("a.b.xn--55qx5d.cn", "b.xn--55qx5d.cn"),
        ("192.0.2.1", "192.0.2.1"),
        ("localhost", "localhost"),
        ("a..b", "a..b"),
        ("", ""),
    ],
)
def test_registered_domains(host, domain):
    assert registered_domain(host) == domain


def test_the_shortcut_agrees_with_the_whole_suffix_list():
    whole = PublicSuffixList(accept_encoded_idn=False)
    rules = re.findall(r"\n[!*.]*([a-z0-9.-]+)(?=\n)", Path(PSLFILE).read_text(encoding="utf-8"))
    hosts = [f"a.b.c.{rule}" for rule in rules if "xn--" not in rule]
    assert len(hosts) > 5000
    assert [host for host in hosts if registered_domain(host) != whole.privatesuffix(host)] == []


def test_a_providers_customers_count_as_the_provider():
    assert provider_domain("x.ann.github.io") == "github.io"


def test_a_host_has_one_spelling():
    assert ascii_host("BÜ\u00adCHER。ｅxample") == "xn--bcher-kva.example"
    assert unicode_host("xn--bcher-kva.xn--!.example") == "bücher.xn--!.example"


@pytest.mark.parametrize("fake", ["PayPaI", "paypa1", "раураl", "ᏢayᏢal", "Páy\u200bpal", "ＰＡＹＰＡＬ"])
def test_look_alike_names_share_a_skeleton(fake):
    assert skeleton(fake) == skeleton("paypal") != skeleton("paypak")


def test_letter_pairs_that_pass_for_one():
    assert skeleton("rnicrosoft vvord") == skeleton("MICROSOFT WORD")


@pytest.mark.parametrize(
    ("fake", "word"),
    [("Ꮮoan", "loan"), ("Ьonus", "bonus"), ("cꓮsino", "casino"), ("ⲣrize", "prize"), ("Ꮯаѕһ", "cash")],
)
def test_confusables_fold_in_words_that_mix_scripts(fake, word):
    assert word_hashes(f"a {fake} b").tolist() == word_hashes(f"a {word} b").tolist()
    assert fold(fake).tricks == ("look-alike letters",)


@pytest.mark.parametrize(
    ("word", "letters"),
    [
        ("сеть", b"cet\xcc"),
        ("cеть", b"cet\xcc"),
        ("kız", b"k\xb1z"),
        ("ᏣᎳᎩ", b"\xb3\x83\xf9"),
        ("øl", b"\xf8l"),
    ],
)
def test_ordinary_words_fold_as_stored_terms_expect(word, letters):
    assert fold(f"{word} Ꮮoan").letters == letters + b"\0loan"
