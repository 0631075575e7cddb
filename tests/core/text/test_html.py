import pytest

from milterd.core.text.budget import Budget
from milterd.core.text.html.page import read_page
from milterd.core.text.reading import read_message
from tests.core.text.random_pages import random_page
from tests.hostile_mail import page


def read(html):
    message = read_message(page(html.encode()))
    return " ".join(message.body.split()), " ".join(message.doubtful.split())


@pytest.mark.parametrize(
    "html",
    [
        '<p style="display:none;display:block">x',
        '<p style="display:block!important;display:none">x',
        "<p style=\"mso-bidi-font-size:0;font-family:'a;display:none;'\">x",
        '<p style="/*display:none*/">x',
        '<p title="display:none" hidden style="display:block">x',
        '<div style="visibility:hidden"><p style="visibility:visible">x',
        '<div style="font-size:0"><p style="font:12px serif">x',
        '<table><td bgcolor="#003366"><a href="#" style="color:#fff">x',
        '<style>td .b{color:white}</style><table><td style="background:navy"><b class=b>x',
        "<style>img+p{display:none}p:hover{opacity:0}@media print{p{display:none}}</style><p>x",
        "<style>@media (prefers-color-scheme:dark){p{color:#fff}}</style><p>x",
        "<style>:root{--ink:#333}</style><p style='color:var(--ink)'>x",
        '<i title="<!--"></i>x<i title="-->">',
        "<p hidden>y<div>x</div>",
        "<ul><li hidden>y<li>x",
        "<table><td hidden>y<td>x",
        "<table hidden>x<td>y",
        '<div style="height:0">x',
        '<div style="max-height:0;max-height:none;overflow:hidden">x',
        '<p style="margin-left:-9999px;margin:0">x',
        '<p style="font:100% serif">x',
        '<p style="color:red" style="display:none">x',
        "<p STYLE='color:red' style=\"display:none\">x",
        "<style>p{}</style y>x",
        '<div style="background:#000;color:#fff"><table style="color:inherit"><td>x',
    ],
)
def test_shown(html):
    assert read(html) == ("x", "")


@pytest.mark.parametrize(
    "html",
    [
        "<div hidden><div>y</div>y</div>",
        '<div style="opacity:0"><p style="opacity:1">y',
        '<div style="font-size:0"><p style="font-size:2em">y',
        '<p style="display:none!important;display:block">y',
        '<p style="display:none;display:bogus">y',
        '<p style="d\\69splay&#58;/**/ NONE">y',
        "<p><b hidden>y<p>y",
        "<table><td><i hidden>y<td hidden>y",
        "<template><p>y</template>",
        "<div hidden><table><td></div>y",
        "<p" + " a=b" * 40 + ' style="display:none">y',
        "<p><b hidden a=1><b hidden a=2><b hidden a=3><b hidden a=4><p></b></b></b>y",
    ],
)
def test_hidden(html):
    assert read("x " + html) == ("x", "")


@pytest.mark.parametrize(
    "html",
    [
        "<style>.k{display:none}</style><p class=k>y",
        "<p class=k>y</p><style>div p,body>[class=k]{font-size:0}</style>",
        "<style>tbody>tr{display:none}</style><table><TR><td>y</TR></table>",
        '<style>[title=b]{display:none}</style><p title="a"></p><p title="b">y',
        "<style>p{display:block!important}</style><p hidden>y",
        "<style>@media (max-width:600px){.k{display:none}}</style><p class=k>y",
        "<style>@media (min-width:1px){p{opacity:0}}@media (max-width:1px){p{opacity:1}}</style><p>y",
        "<style>p:nth-child(odd){display:none}</style><p>y",
        '<style>p::after{content:"y"}</style><p>',
        '<p style="color:#fefefe">y',
        '<div style="background:rgb(1 2 3)"><font color="010203">y',
        '<p style="max-height:0;overflow:hidden">y',
        '<p style="position:absolute;left:-100em">y',
        '<p style="text-indent:-9999px">y',
        '<p style="transform:scale(0)">y',
        '<p style="font-size:calc(1px - 1px)">y',
        '<p style="mso-hide:all">y',
        "<!--[if mso]><p>y</p><![endif]-->",
        "<!--[if !mso]><!--><p>y</p><!--<![endif]-->",
        "<noscript>y</noscript>",
        "<!-- y",
    ],
)
def test_doubtful(html):
    body, doubtful = read("x " + html)
    assert (body, doubtful.removeprefix("!-- ")) == ("x", "y")


@pytest.mark.parametrize(
    "inside",
    [
        "<span hidden>zq</span>",
        "<div hidden>zq</div>",
        "<i class=k>zq</i>",
        "<br hidden>",
        "</div>",
        "<td>",
        "<td></td>",
        "<!-- zq -->",
        "&#00000000000000000000000000000000000000000173;",
    ],
)
def test_what_takes_no_room_does_not_split_a_word(inside):
    sheet = "<style>.k{display:none}</style>" * ("class" in inside)
    assert read(f"{sheet}wal{inside}let")[0].replace("\xad", "") == "wallet"


def test_lines_and_quotations_stay_recognisable():
    html = "<div><p>One\ntwo.</p></div>Three.<br><br>Four.<blockquote><p>Five.</blockquote>Six."
    assert read_message(page(html.encode())).body == "One two.\nThree.\n\nFour.\n> Five.\nSix."


@pytest.mark.parametrize("filler", [b"&zwnj;&nbsp;" * 150, b"&#847; &#8199; &shy;" * 400])
def test_a_newsletters_preview_line_leaves_no_trace(filler):
    html = b'<div style="display:none;max-height:0">Our news in short' + filler + b"</div><p>News"
    message = read_message(page(html))
    assert (message.body, message.doubtful, message.traits) == ("News", "", [])


def test_only_links_that_can_be_followed_are_shown():
    message = read_message(
        page(
            b'<html xmlns="http://w3.example/"><a href="//a.example">a</a><a href="//empty.example"></a>'
            b'<p style="color:#fff"><a href="//faint.example" style="color:inherit">b</a>'
        )
    )
    assert (message.links, message.doubtful_links) == (["a.example"], ["faint.example", "empty.example"])


@pytest.mark.parametrize(
    "html",
    [
        b'<a href="//a.example" style="display:block;width:600px;height:300px;background:url(cid:1)"></a>',
        b'<a href="//a.example"><div style="height:300px;background:red"></div></a>',
        b'<a href="//a.example"><img alt="Buy" srcset="cid:1"></a>',
        b'<a href="//a.example"><svg width=90 height=90><rect width=90 height=90 /></svg></a>',
        b'<form action="//a.example"><input type=submit></form>',
    ],
)
def test_a_link_that_may_be_a_box_to_click_is_doubtful(html):
    message = read_message(page(html))
    assert (message.links, message.doubtful_links) == ([], ["a.example"])


@pytest.mark.parametrize("html", ["<b><p>Via</b>gra", "<font><div><b>V<i>ia</font>gra", "<a><p>Via<a>gra"])
def test_formatting_that_ends_inside_a_block_splits_no_word(html):
    assert read(html) == ("Viagra", "")


def test_a_page_that_uses_up_the_budget_is_not_excessive_mime():
    html = b"".join(b"<p>a</i>" for _ in range(200_000))
    assert read_message(page(html)).traits[-1:] == ["excessive HTML"]


def test_a_page_costs_the_same_work_whatever_was_read_before():
    def work(seed):
        read_page(random_page(seed).encode(), budget := Budget())
        return budget.left

    seeds = range(10_000, 10_500)
    assert [*map(work, seeds)] == [*map(work, seeds[::-1])][::-1]


@pytest.mark.parametrize(("query", "body"), [("max-width:600px", "Paid today."), ("min-width:1px", "")])
def test_text_in_both_a_desktop_and_a_mobile_variant_is_shown(query, body):
    sheet = (
        f"@media ({query}){{.d{{display:none}}}} @media (max-width:600px){{.m{{display:block!important}}}}"
    )
    html = f"<style>{sheet}</style><div class=d>Paid today.<p>Wide</div><p class=m hidden>Paid today."
    assert read(html)[0] == body
