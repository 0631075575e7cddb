"""Senders as people type them, and as their programs export them."""

import pytest

from milterd.core.errors import MilterdError
from milterd.core.senders.rule_lists import rules_in
from milterd.core.senders.rule_text import is_one_address, typed_pattern

ANN, BOB = "ann@a.example", "bob@b.example"


def imported(text):
    flaws = []
    rules = rules_in(text, "", "allow", lambda line, flaw: flaws.append(f"{line}: {flaw}"))
    return list(dict.fromkeys(rule.sender for rule in rules)), flaws


@pytest.mark.parametrize(
    "text",
    [
        f'"{ANN}","{BOB}"',
        f"'{ANN}';\r\n'{BOB}';",
        f'"Smith, Ann","{ANN}"\nbob,{BOB}',
        f"Ann Smith\t{ANN}\n{BOB} (Bob)",
        f'"Shop.com, Ann" <{ANN}>; B. Jones <{BOB}>',
        f"ann <{ANN}>\nmailto:{BOB}",
        f"email\n{ANN}\n{BOB}",
        f"Allowed senders\n# x@y.example\n{ANN},{BOB}",
        f"Name;E-Mail;Web\nJ.Doe;{ANN};gmail.com\nNobody;;x.example\nBob;{BOB}",
        f'"Notes","Home Address","E-mail Address","E-mail Type"\n"ask\nx@y.example","Elm St.","{ANN}","SMTP"'
        f'\n"","","{BOB}","SMTP"',
        f"required_score 5.0\nreport_contact x@y.example\nscore X 1.0\nwhitelist_from {ANN}, {BOB}",
    ],
)
def test_a_list_gives_the_same_as_a_clean_one(text):
    assert imported(text) == ([ANN, BOB], [])


def test_domains_in_a_table():
    assert imported('"Supplier Ltd","a.example"\n".ru"') == (["a.example", "ru"], [])


@pytest.mark.parametrize(
    ("line", "senders", "cause"),
    [
        (f"Shop.com,{ANN}", [ANN], "may be a name"),
        (f"ann {ANN}", [], "may be a setting"),
        ("Bob", [], "not an"),
    ],
)
def test_a_doubtful_line_is_named(line, senders, cause):
    found, [flaw] = imported(f"{BOB}\n{line}")
    assert (found[1:], flaw[:2], cause in flaw) == (senders, "2:", True)


@pytest.mark.parametrize(
    "text", [f"Ann <{ANN}>", f'"Smith, Ann" <{ANN}>,', f'"{ANN}"', f"mailto:{ANN}", f"{ANN} <{ANN}>"]
)
def test_a_typed_sender(text):
    assert typed_pattern(text) == ANN


@pytest.mark.parametrize("text", [f"{ANN},{BOB}", f"{ANN}, Bob <{BOB}>", "a.example;b.example"])
def test_several_typed_senders_are_not_taken_for_the_last(text):
    with pytest.raises(MilterdError, match="several senders"):
        typed_pattern(text)


@pytest.mark.parametrize("author", ["x <*@gmail.com>", '"@gmail.com"', "a@b <gmail.com>", "mailto:@com"])
def test_no_wrapping_turns_an_author_into_a_domain(author):
    assert not is_one_address(author)


def test_an_address_in_another_column_is_named():
    senders, [flaw] = imported(f"Name,Email\nAnn,{ANN}\n{BOB}")
    assert (senders, flaw[:2]) == ([ANN], "3:")
