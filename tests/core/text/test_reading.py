import base64
import json
import quopri
import subprocess
import sys
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.text.reading import MAX_DOUBTFUL, MAX_TEXT, read_message
from milterd.core.text.terms import MAX_TERMS, named_terms, terms_of
from tests.hostile_mail import HOSTILE, ONLY_DOUBTFUL, PAYLOAD, encoded, mixed, page, plain


def words(raw):
    return read_message(raw).body.split()


@pytest.mark.parametrize(
    ("charset", "text"),
    [
        ("utf-8", "grüße"),
        ("ISO-8859-1", "größe"),
        ("koi8-r", "привет"),
        ("gb2312", "你好"),
        ("iso-2022-jp", "こんにちは"),
        ("ks_c_5601-1987", "안녕"),
        ("utf-16", "wide"),
    ],
)
def test_charsets_in_both_transfer_encodings(charset, text):
    data, head = text.encode(charset), f"Content-Type: text/plain; charset={charset}\n".encode()
    assert words(head + b"Content-Transfer-Encoding: BASE64\n\n" + base64.b64encode(data)) == [text]
    assert words(head + b"Content-Transfer-Encoding: quoted-printable\n\n" + quopri.encodestring(data)) == [
        text
    ]


def test_a_parameter_ends_where_the_next_begins_without_a_semicolon():
    assert words(plain(b"--b\n\nfirst\n--b--", b"multipart/mixed; boundary=b type=c")) == ["first"]


@pytest.mark.parametrize("label", [b"", b"us-ascii", b"no-such", b"zlib", b"punycode"])
def test_unlabelled_text_is_utf8_or_else_western(label):
    for codec in ("utf-8", "cp1252"):
        assert words(plain("café".encode(codec), b"text/plain; charset=" + label)) == ["café"]


@pytest.mark.parametrize("body", [b"aGVsbG8gd29ybGQ", b"aGVs\n!!bG8gd29ybGQ=", b"aGVsbG8=\nIHdvcmxk"])
def test_broken_base64_is_read_as_clients_read_it(body):
    assert words(b"Content-Transfer-Encoding: base64\n\n" + body) == ["hello", "world"]


@pytest.mark.parametrize(
    ("value", "subject"),
    [
        (b"=?UTF-8?B?R3LDvMOfZQ==?= aus =?iso-8859-1?q?K=F6ln_West?=", "Grüße aus Köln West"),
        (b"=?utf-8?q?via?=\n =?utf-8?q?gra?=", "viagra"),
        (b"=?utf-8?q?=C3?= =?utf-8?q?=A9?=", "é"),
        (b"=?bogus?x?as it is?=", "=?bogus?x?as it is?="),
        ("rohes Ü".encode(), "rohes Ü"),
    ],
)
def test_encoded_headers(value, subject):
    assert read_message(b"SUBJECT : " + value + b"\n\nbody").subject == subject


def test_of_alternatives_the_html_is_shown_and_the_other_doubtful():
    message = EmailMessage()
    message.set_content("decoy")
    message.add_alternative("<p>shown</p>", subtype="html")
    assert words(bytes(message)) == ["shown"]
    only_a_picture = read_message(bytes(message).replace(b"shown", b"<img>"))
    assert (only_a_picture.body, only_a_picture.doubtful) == ("", "decoy")


def test_attached_messages_and_pages_are_read_and_other_files_named():
    inner, outer = EmailMessage(), EmailMessage()
    inner["Subject"] = "innersubject"
    inner.set_content("innerbody", cte="base64")
    outer.set_content("outerbody")
    outer.add_attachment(inner)
    outer.add_attachment("<b>formpage</b>", subtype="html", filename="form.HTML")
    outer.add_attachment("logtext", filename="a.log")
    outer.add_attachment(b"MZ", "application", "octet-stream", filename="Rechnung für Mai " * 9 + ".exe")
    message = read_message(bytes(outer))
    assert message.body.split() == ["outerbody"]
    assert message.doubtful.split() == ["innersubject", "innerbody", "formpage", "logtext"]
    assert {"file .exe", "file .html", "file .log", "part application/octet-stream"} <= set(message.traits)


@pytest.mark.parametrize(
    "raw",
    [
        plain(b"shown", b"multipart/mixed"),
        plain(b"shown", b"multipart/mixed; boundary=never"),
        plain(b"preamble\n--b\n\nshown", b'multipart/mixed; boundary="b'),
        plain(b"--b \t\n\nshown\n--b--\nepilogue", b"Multipart/Mixed;\n\tBOUNDARY = b"),
        plain(b"--ab\n\nshown\n--ab--", b"multipart/mixed; boundary*0=a; boundary*1=b"),
        mixed(b"Content-Type: multipart/mixed; boundary=open\n\n--open\n", encoded(b"shown")),
        mixed(b"shown"),
        mixed(b"X-A: b\nno header\n" + encoded(b"shown")),
        plain(b"shown", b"nonsense"),
        b"Subject: no empty line\nshown",
        b"shown",
    ],
)
def test_broken_mime_shows_its_text(raw):
    assert words(raw) == ["shown"]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("Vi<b>ag</b><!-- x -->ra<br>now<p>buy", "Viagra now buy"),
        ("<title>t</title><STYLE>p{}</STYLE><script>'<p>'</script>a&nbsp;b &#x63;&amp;d", "a b c&d"),
        ("a <div style='DISPLAY: none'><div>x</div>y</div> b", "a b"),
        ('a<span style="font-size:0px">x</span>b', "ab"),
        ('<td style="font-size:0"><p style="font-size:0.9em">a</p></td>', "a"),
        ('<img style="display:none">a', "a"),
        ("<p>use display:none here</p>", "use display:none here"),
        ('<a title="x>y">a</a> 1 < 2', "a 1 < 2"),
        ("<noframes><style></noframes>a<style></style>", "a"),
        ('<a title="<style>">a', "a"),
        ("a<br>\n<b>b</b><i>c<div></div>d", "a bc d"),
        ("a" + "<p><b>" * 300 + "b", "a b"),
        ("<unclosed <br>a<br>b", "a b"),
        ("a<br><unclosed <br>b<br>c", "a b c"),
    ],
)
def test_html_as_its_reader_sees_it(html, text):
    assert words(page(html.encode())) == text.split()


def test_link_hosts_leave_out_the_decoy_before_an_at_sign():
    raw = page(b'<a href="HTTPS://bank.example@Evil.Example/x">go</a><!-- http://unseen.example -->')
    assert read_message(raw).links == ["evil.example"]


SAMPLE = mixed(b"\nfirst part", encoded(b"<p>second part", b"text/html"))
LONG = plain(b"\n".join(b"word%d" % n for n in range(20_000)))


@pytest.mark.parametrize("raw", [SAMPLE, LONG], ids=["short", "long"])
@pytest.mark.parametrize(
    "stored",
    [
        lambda raw: raw.replace(b"\n", b"\r\n"),
        lambda raw: raw.replace(b"\n", b"\r"),
        lambda raw: b"\xef\xbb\xbf" + raw,
        lambda raw: b"\n\n" + raw + b"\n\n",
        lambda raw: b"From a@example.com Mon Jan  1 00:00:00 2024\n" + raw,
        lambda raw: b"Received: from a\n\tby b\nDelivered-To: c\nX-Spam-Flag: YES\nStatus: RO\n" + raw,
    ],
)
def test_delivery_and_storage_do_not_change_the_terms(raw, stored):
    assert terms_of(read_message(stored(raw))).tolist() == terms_of(read_message(raw)).tolist()


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_mail_hides_nothing_and_stays_in_bounds(name):
    message = read_message(HOSTILE[name]())
    assert PAYLOAD.decode() in (message.doubtful if name in ONLY_DOUBTFUL else message.body)
    assert len(message.doubtful) <= MAX_DOUBTFUL
    assert len(message.body) <= MAX_TEXT
    assert len(terms_of(message)) <= MAX_TERMS


WORD = st.text("abcdefgäß", min_size=1, max_size=8)
TREE = st.recursive(
    st.tuples(WORD, st.sampled_from(["base64", "quoted-printable", "8bit"])),
    lambda children: st.lists(children, min_size=1, max_size=3),
    max_leaves=8,
)


def built(tree, leaves):
    message = EmailMessage()
    if isinstance(tree, tuple):
        leaves.append(tree[0])
        message.set_content(tree[0], cte=tree[1])
    else:
        message.make_mixed()
        for child in tree:
            message.attach(built(child, leaves))
    return message


@given(TREE)
def test_every_leaf_of_any_tree_is_read_in_order(tree):
    leaves = []
    assert words(bytes(built(tree, leaves))) == leaves


PIECES = [
    *SAMPLE.splitlines(keepends=True),
    b"Content-Type: message/rfc822\n",
    b"=?utf-7?q?+2AA-?=",
    b"<",
    b"--",
]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=8), max_size=30))
def test_any_bytes_give_sorted_terms_that_can_be_named(pieces):
    message = read_message(b"".join(pieces))
    assert terms_of(message).tolist() == sorted(named_terms(message))


def multipart(kind, *parts):
    return mixed(*parts).replace(b"mixed", kind, 1)


HTML, PLAIN = b"Content-Type: text/html\n\n", b"\n"


@pytest.mark.parametrize(
    ("raw", "body", "doubtful"),
    [
        (multipart(b"alternative", HTML + b"first", HTML + b"last"), "last", "first"),
        (multipart(b"alternative", HTML + b"rich", PLAIN + b"last"), "", "rich last"),
        (multipart(b"alternative", HTML + b"same", PLAIN + b"same"), "same", "same"),
        (multipart(b"related", HTML + b"root", HTML + b"other"), "root", "other"),
        (multipart(b'related; start="<r>"', HTML + b"other", b"Content-ID: <r>\n\nroot"), "root", "other"),
        (multipart(b"digest", b"\nSubject: topic\n" + encoded(b"text")), "", "topic text"),
        (mixed(PLAIN + b"note", encoded(plain(b"inner"), b"message/rfc822")), "note", "hostile inner"),
        (mixed(mixed(PLAIN + b"inner"), PLAIN + b"outer"), "inner outer", ""),
    ],
)
def test_which_parts_every_client_shows(raw, body, doubtful):
    message = read_message(raw)
    assert (message.body.split(), message.doubtful.split()) == (body.split(), doubtful.split())


def test_fields_are_bounded_at_both_ends_and_no_header_is_pushed_out():
    filler = b"X-Filler: %b\n" % (b"a" * 50) * 5000
    message = read_message(
        b"Received: top\n" + filler + b"Subject: middle\n" + filler + b"From: a@b.example\n\nx"
    )
    assert len(message.fields) == 1000
    assert (message.fields[0], message.fields[-1]) == (("received", "top"), ("from", "a@b.example"))
    assert message.subject == "middle"


def test_the_read_command(tmp_path):
    html = b'Shown <a href="//a.example">here</a><p style="color:white">faint www.b.example'
    (tmp_path / "mail").write_bytes(page(html))
    output = subprocess.check_output([sys.executable, "-m", "milterd", "read", tmp_path / "mail"])
    row = json.loads(output)
    assert (row["subject"], row["text"], row["doubtful"]) == ("hostile", "Shown here", "faint www.b.example")
    assert row["links"] == ["a.example", "www.b.example"]
    assert {"shown", "doubtful:faint", "link:a.example"} <= set(row["terms"])
