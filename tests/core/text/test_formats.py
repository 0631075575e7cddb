import struct
import subprocess

import pytest
from compressed_rtf import compress
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.text.reading import read_message
from tests.hostile_mail import (
    FORMATS,
    HEAD,
    PAYLOAD,
    attached,
    encoded,
    mapi,
    object_stream,
    page,
    plain,
    signed,
    tnef,
)

PAGE = '<html><form action="https://form.example/">Log in</form>'
OCTETS = b"application/octet-stream"


def doubtful(content, content_type=OCTETS):
    message = read_message(attached(content, content_type))
    assert message.body.strip() == PAYLOAD.decode()
    return " ".join([*message.doubtful.split(), *message.doubtful_links])


@pytest.mark.parametrize(
    ("content", "content_type"),
    [
        (PAGE.encode(), b"image/png"),
        (PAGE.encode("utf-16"), OCTETS),
        (b"\xfe\xff" + PAGE.encode("utf-16-be"), OCTETS),
        (PAGE[6:].replace("<", "<x></x><", 1).encode(), OCTETS + b"; name*=utf-8''a%2EsHtml"),
        (
            b'<svg><a xlink:href="https://form.example/"><text><![CDATA[Log]]> in</text></a></svg>',
            b"image/svg+xml",
        ),
        (
            b'<svg><text>Log in</text><script>location="https://form.example/"</script></svg>',
            b"image/svg+xml",
        ),
        (page(PAGE.encode()).replace(b"hostile", b""), OCTETS + b"; name=saved.mht"),
    ],
)
def test_a_page_under_any_type(content, content_type):
    assert doubtful(content, content_type) == "Log in form.example"


def test_a_calendar_invitation():
    event = b'BEGIN:VCALENDAR\r\nUID:1\r\nsummary;X="a:b":Gr\xc3\r\n \xbc\xc3\x9fe\\, Ann\\nCall\r\nURL:https://c.example\r\n'
    assert doubtful(event) == "Grüße, Ann Call https://c.example c.example"


@pytest.mark.parametrize(
    "body",
    [
        b"/URI (https://p\\056exa\\\nmple/\\(x\\))",
        b"/URI<%b>" % b"https://p.example".hex().encode(),
        b"/#55RI(https://p.example)",
        b"/URI 9 0 R>> 9 0 obj (https://p.example) endobj",
        object_stream(b"<</S/URI/URI(https://p.example)>>"),
    ],
)
def test_the_links_of_a_pdf(body):
    assert doubtful(b"%PDF-1.7\n" + body) == "p.example"


@pytest.mark.parametrize(
    ("attributes", "text"),
    [
        ([(0x69007, struct.pack("<II", 1251, 0)), (0x2800C, "Привет\0".encode("cp1251"))], "Привет"),
        ([mapi(0x1000, "Grüße\0".encode("utf-16-le"), kind=0x1F)], "Grüße"),
        ([mapi(0x1013, PAGE.encode())], "Log in form.example"),
        ([mapi(0x1009, compress(rb"{\rtf1{\fonttbl{\f0 Arial;}}Gr\'fc\u223?e\par Ann}"))], "Grüße Ann"),
        ([(0x69002, bytes(14)), (0x18010, b"a.htm\0"), (0x6800F, b"Log in")], "Log in"),
    ],
)
def test_tnef(attributes, text):
    assert doubtful(tnef(*attributes), b"application/ms-tnef") == text


@pytest.mark.parametrize("options", [[], ["-stream"]], ids=["DER", "BER"])
def test_mail_that_openssl_signed_is_shown(tmp_path, options):
    key = tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ann"
    subprocess.run([*request.split(), "-keyout", key, "-out", key], check=True, capture_output=True)
    sign = ["openssl", "cms", "-sign", "-nodetach", "-signer", key, *options]
    raw = subprocess.run(sign, input=encoded(b"budget " * 2000), check=True, capture_output=True).stdout
    assert read_message(HEAD + raw).body.split() == ["budget"] * 2000


def test_a_signed_attachment_is_doubtful():
    assert doubtful(signed([b"\nLog", b" in"]), b"application/pkcs7-mime") == "Log in"


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (plain("会议".encode("gbk"), b"text/plain; charset=x-gbk"), "会议"),
        (plain("€ş".encode("cp1254"), b"text/plain; charset=latin5"), "€ş"),
        (plain("é".encode("cp850"), b"text/plain; charset=ibm850"), "é"),
        (plain(b"a b", b"text/plain; charset=ibm500"), "a b"),
        (plain(b"a b c", b"text/plain; charset=utf-16"), "a b c"),
        (plain(b"\xef\xbb\xbf\xc3\xa9", b"text/plain; charset=koi8-r"), "é"),
        (plain(b"\x1b$B-!yu\x1b(I1\x1b(B", b"text/plain; charset=iso-2022-jp"), "①﨑ｱ"),
        (plain(b"\xad\xa1", b"text/plain; charset=euc-jp"), "①"),
        (page("<!--<meta charset=gbk>--><meta charset='koi8-r'>да".encode("koi8-r")), "да"),
        (plain("<meta charset=gbk>да".encode("koi8-r"), b"text/html; charset=koi8-r"), "да"),
        (plain(b"> pre \n> fix \n  two", b"text/plain; format=flowed; DelSp=Yes"), "> prefix two"),
        (HEAD + b"Content-Transfer-Encoding: x-uuencode\n\nbegin 644 a\n#8V%T\n`\nend\n", "cat"),
    ],
)
def test_charsets_and_encodings(raw, text):
    assert read_message(raw).body.strip() == text


@pytest.mark.parametrize("charset", ["koi8-r", "iso-2022-jp", "euc-kr"])
def test_a_raw_subject_is_in_the_bodys_charset(charset):
    label = (
        b"Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/plain; charset="
        + charset.encode()
    )
    assert (
        read_message(b"Subject: " + "Привет".encode(charset) + b"\n" + label + b"\n\nx").subject == "Привет"
    )


@given(st.sampled_from(FORMATS), st.lists(st.tuples(st.integers(0, 400), st.binary(max_size=6)), max_size=6))
def test_a_damaged_file_does_not_cost_the_body(sample, changes):
    content, content_type = sample
    for place, new in changes:
        place %= len(content) + 1
        content = content[:place] + new + content[place + 3 :]
    doubtful(content, content_type + b"\nContent-Disposition: attachment")
