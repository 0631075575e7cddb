import pytest

from milterd.core.text.reading import read_message
from tests.hostile_mail import page, plain


@pytest.mark.parametrize(
    ("address", "hosts"),
    [
        ("https&#58;//shop&period;example/", "shop.example"),
        ("http://%73hop%2Eexample/", "shop.example"),
        (" HTTPS:\\\\Shop.Example.\\x", "shop.example"),
        ("http:shop.example", "shop.example"),
        ("//sh\nop.example:8080", "shop.example"),
        ("www.shop.example", "www.shop.example"),
        ("https://bank.example@x@shop.example/", "shop.example"),
        ("https://ｍüller。example/", "xn--mller-kva.example"),
        ("http://0xC0.0.01001/", "192.0.2.1"),
        ("http://3221225985", "192.0.2.1"),
        ("mailto:ann@shop.example", ""),
        ("cid:logo.png", ""),
        ("logo.png", ""),
        ("#top", ""),
        ("https://w.example/?url=https%3A%2F%2Fshop.example%2F&amp;d=1", "w.example shop.example"),
        (
            "https://w.example/?q=http%3A%2F%2Fv.example%2F%3Fu%3Dhttp%253A%252F%252Fs.example",
            "w.example v.example s.example",
        ),
        ("https://w.example/v2/url?u=https-3A__my-2Dshop.example_x&d=1", "w.example my-shop.example"),
        ("https://w.example/v3/__https://shop.example__;!!abc$", "w.example shop.example"),
        ("https://w.example/v3/__https:/shop.example/x__;!!abc$", "w.example shop.example"),
        ("https://w.example/amp/s/shop.example/x", "w.example shop.example"),
        ("https://w.example/ck/a?u=a1aHR0cHM6Ly9zaG9wLmV4YW1wbGUv&n=1", "w.example shop.example"),
        ("https://w.example/L0/https:%2F%2Fshop.example%2F/1", "w.example shop.example"),
        ("https://w.example/s/abc?domain=shop.example", "w.example shop.example"),
    ],
)
def test_where_an_anchor_leads(address, hosts):
    assert read_message(page(f'<a href="{address}">go</a>'.encode())).links == hosts.split()


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("See (https://shop.example), or <http://b.example>.", "shop.example b.example"),
        ("WWW.Shop.example. Or shop.com, or bit.ly/x", "www.shop.example shop.com bit.ly"),
        ("ann@shop.com, ann.org@b.example, Node.js/React, drivers/net.io/x", ""),
        ("请访问http://shop.example，谢谢", "shop.example"),
    ],
)
def test_links_in_text(text, hosts):
    assert read_message(plain(text.encode())).links == hosts.split()
