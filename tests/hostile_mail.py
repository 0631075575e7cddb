"""Messages built to be slow, large or misleading. Each holds PAYLOAD where a mail client would show it."""

import base64
import random
import struct
import zlib

PAYLOAD = b"Claim your jackpot winnings from our pharmacy"
HEAD = b"From: sender@example.com\nSubject: hostile\n"
MB = 1 << 20


def plain(body, content_type=b"text/plain; charset=utf-8"):
    return HEAD + b"Content-Type: " + content_type + b"\n\n" + body + b"\n"


def page(body):
    return plain(body, b"text/html")


def mixed(*parts):
    return plain(
        b"".join(b"--b\n" + part + b"\n" for part in parts) + b"--b--", b"multipart/mixed; boundary=b"
    )


def encoded(content, content_type=b"text/plain"):
    return b"Content-Type: %s\nContent-Transfer-Encoding: base64\n\n" % content_type + base64.encodebytes(
        content
    )


def salad(size):
    """Words that never repeat."""
    letters = bytes(32 if byte % 8 == 0 else 10 if byte == 1 else 97 + byte % 26 for byte in range(256))
    return random.Random(size).randbytes(size).translate(letters)


def nested(depth):
    opening = b"".join(
        b"Content-Type: multipart/mixed; boundary=n%d\n\n--n%d\n" % (n, n) for n in range(depth)
    )
    return HEAD + opening + encoded(PAYLOAD) + b"".join(b"--n%d--\n" % n for n in reversed(range(depth)))


def after_attachment(size):
    return mixed(encoded(random.Random(1).randbytes(size * 57 // 77), b"application/pdf"), encoded(PAYLOAD))


HOSTILE = {
    "100 MB of text": lambda: plain(salad(100 * MB) + b" " + PAYLOAD),
    "100 MB attachment in front": lambda: after_attachment(100 * MB),
    "100 MB of HTML tags": lambda: page(b"<b></b>\n" * (100 * MB // 8) + PAYLOAD),
    "100 MB of dashed lines": lambda: mixed(b"\n" + b"--x\n" * (25 * MB), encoded(PAYLOAD)),
    "MIME 10,000 deep": lambda: nested(10_000),
    "attached messages 10,000 deep": lambda: (
        HEAD + b"Content-Type: message/rfc822\n\n" * 10_000 + b"\n" + PAYLOAD
    ),
    "100,000 parts": lambda: mixed(*[b"Content-Type: text/html\n\n<p>x"] * 100_000, encoded(PAYLOAD)),
    "100,000 headers": lambda: (
        b"".join(b"To: user%d@example.com\n" % n for n in range(100_000)) + plain(PAYLOAD)
    ),
    "parts with huge headers": lambda: mixed(
        *[b"Content-Type: a/b" + b";a=b" * 250 + b"\n"] * 10_000, encoded(PAYLOAD)
    ),
    "one 10 MB line": lambda: plain(salad(10 * MB).replace(b"\n", b" ") + b" " + PAYLOAD),
    "one 10 MB word": lambda: plain(b"a" * (10 * MB) + b" " + PAYLOAD),
    "HTML 100,000 deep": lambda: page(b"<div>" * 100_000 + PAYLOAD + b"</div>" * 100_000),
    "misnested HTML": lambda: page(
        b"".join(b"<b a=%d>" % n for n in range(20_000)) + b"<p>x" * 20_000 + b" " + PAYLOAD
    ),
    "hidden HTML in front": lambda: page(
        b'<div style="display:none"><p>' + salad(10 * MB) + b"</div>" + PAYLOAD
    ),
    "hidden HTML all round": lambda: page(
        PAYLOAD.join([b"<i style='display: none'>%s</i>" % salad(MB // 2)] * 2)
    ),
    "unclosed hidden elements": lambda: page(b'<p style="display:none">' * 50_000 + b"<p>" + PAYLOAD),
    "unclosed quotes in tags": lambda: page(PAYLOAD + b"<a b=' <a c=\" " * 100_000),
    "a comment of dashes": lambda: page(b"<!--" + b"- <" * 600_000 + b"-->" + PAYLOAD),
    "entities": lambda: page(b"".join(b"&#%d;" % (n % 30 + 1) for n in range(500_000)) + b" " + PAYLOAD),
    "filler all round": lambda: plain(PAYLOAD.join([" \u200b\u00a0.\n".encode() * MB] * 2)),
    "every character": lambda: plain("".join(map(chr, range(0xE000, 0x110000))).encode() + b" " + PAYLOAD),
    "links": lambda: plain(b"".join(b"http://h%d.example " % n for n in range(200_000)) + PAYLOAD),
    "NUL bytes": lambda: b"Subject: \0\0\n" + plain(b"\0" * MB + PAYLOAD),
    "invalid charset": lambda: plain(
        b"\x81\xff\xfe" * MB + b" " + PAYLOAD, b'text/plain; charset="\xff\0/../x"'
    ),
    "undecodable text": lambda: plain(
        salad(2 * MB).translate(bytes(range(128, 256)) * 2) + b"  " + PAYLOAD, b"text/plain; charset=big5"
    ),
    "base64 of padding": lambda: mixed(
        b"Content-Transfer-Encoding: base64\n\n" + b"a=" * (5 * MB), encoded(PAYLOAD)
    ),
}


def attached(content, content_type):
    return mixed(encoded(PAYLOAD), encoded(content, content_type))


def many_attached(content, content_type, count):
    return mixed(encoded(PAYLOAD), *[encoded(content, content_type)] * count)


def between(padding):
    return page(padding + b"<p>" + PAYLOAD + b"</p>" + padding)


def numbered(pattern, count):
    return b"".join(pattern % ((n,) * pattern.count(b"%d")) for n in range(count))


def object_stream(content):
    return b"1 0 obj<</Type/ObjStm/Filter/FlateDecode>>stream\n%b\nendstream endobj\n" % zlib.compress(
        content
    )


def tnef(*attributes):
    records = (struct.pack("<BII", 1, kind, len(data)) + data + b"\0\0" for kind, data in attributes)
    return b"\x78\x9f\x3e\x22\1\0" + b"".join(records)


def mapi(name, value, kind=0x102):
    """A TNEF attribute with one property."""
    return 0x69003, struct.pack("<IHHII", 1, kind, name, 1, len(value)) + value + bytes(-len(value) % 4)


def signed(pieces):
    """S/MIME as streaming signers write it: in pieces, with open lengths."""
    start = "3080 06092a864886f70d010702 a080 3080 020101 3100 3080 06092a864886f70d010701 a080 2480"
    return (
        bytes.fromhex(start)
        + b"".join(b"\4\x82" + len(each).to_bytes(2) + each for each in pieces)
        + bytes(6)
    )


def encoded_in_itself(depth):
    raw = plain(salad(MB // 4))
    for _ in range(depth):
        raw = encoded(raw, b"message/rfc822")
    return raw


HOSTILE |= {
    "2,000 parts of base64 padding": lambda: mixed(
        encoded(PAYLOAD), *[b"Content-Transfer-Encoding: base64\n\n" + b"A=" * 2300] * 2000
    ),
    "9 MB of hidden words all round": lambda: between(b"<div hidden>%b</div>" % salad(9 * MB // 2)),
    "hidden elements all round": lambda: between(
        b"<div hidden>%b</div>" % numbered(b"<p>word%d</p>", 100_000)
    ),
    "words hidden by a sheet all round": lambda: between(
        b"<style>.k{display:none}</style><p class=k>%b</p>" % salad(2 * MB)
    ),
    "ever-different styles": lambda: page(PAYLOAD + numbered(b'<i style="color:rgb(%d 0 0)">x</i>', 200_000)),
    "one huge style": lambda: page(
        PAYLOAD + b'<i style="%b">x' % numbered(b"color:hsl(%d,9%%,9%%);", 20_000)
    ),
    "ever-different declarations": lambda: page(
        PAYLOAD + b"".join(b'<i style="%b">x</i>' % numbered(b"top:%d%%d;" % n, 80) for n in range(5000))
    ),
    "ever-different tags under a sheet": lambda: page(
        b"<style>i{opacity:.9}</style>" + PAYLOAD + numbered(b'<i class="c%d">x</i>', 100_000)
    ),
    "a tag of a million attributes": lambda: page(PAYLOAD + b"<i hidden" + b" a" * 2_000_000 + b">"),
    "rules for every element": lambda: page(
        b"<style>%b</style>" % numbered(b"* * :not(.a%d){opacity:.9%d}", 2000)
        + PAYLOAD
        + numbered(b"<i id=%d>", 5000)
    ),
    "many rules for one frequent tag": lambda: page(
        b"<style>%b</style>" % (b"i{color:red}" * 1500) + PAYLOAD + b"<i></i>" * 200_000
    ),
    "nested rules": lambda: page(PAYLOAD + b"<style>" + b"&&&&,a{color:red;" * 20_000 + b"</style>"),
    "a long selector": lambda: page(
        PAYLOAD + b"<style>" + b":a((" * 20_000 + b" " * 50_000 + b"{opacity:0}</style>"
    ),
    "stray end tags": lambda: page(PAYLOAD + b"<span hidden>" + b"<span>" * 50_000 + b"</i></td>" * 200_000),
    "a tag of spaces": lambda: page(b"<p" + b" " * 100_000 + b"x" + b" " * 100_000 + b">" + PAYLOAD),
    "CSS variables": lambda: page(PAYLOAD + b" var(--a," * 200_000 + b"--" * 200_000),
    "conditional comments": lambda: page(PAYLOAD + b"<!--[if mso]><xml><a href=x>y<![endif]-->" * 200_000),
    "dotted words": lambda: plain(PAYLOAD + b" " + b"a.com/" * 100_000 + b"www." * 100_000),
    "wrapped links": lambda: page(
        PAYLOAD + numbered(b'<a href="//\xc3\xbc%d.example/?u=' + b"%%253A=//@" * 300 + b'">x</a>', 3000)
    ),
    "Japanese vendor characters": lambda: mixed(
        encoded(PAYLOAD), *[b"Content-Type: text/plain; charset=iso-2022-jp\n\n\x1b$B" + b"-!" * 50_000] * 100
    ),
    "comments in labels": lambda: mixed(
        encoded(PAYLOAD), *[b"Content-Type: a/b" + b"()" * 50_000 + b"\n"] * 100
    ),
    "messages encoded in each other": lambda: mixed(encoded(PAYLOAD), encoded_in_itself(10)),
    "PDFs that inflate": lambda: many_attached(
        b"%PDF-" + object_stream(b"/URI(" * 4 * MB) * 3, b"application/pdf", 100
    ),
    "a PDF of open streams": lambda: attached(b"%PDF-" + b"/ObjStm" * 400_000, b"application/pdf"),
    "calendars": lambda: many_attached(b"SUMMARY:a\n b\n" * 100_000, b"text/calendar", 6),
    "TNEF of tiny properties": lambda: many_attached(
        tnef(*[mapi(0x1000, b"a")] * 80_000), b"application/ms-tnef", 3
    ),
    "RTF that inflates": lambda: many_attached(
        tnef(mapi(0x1009, bytes(8) + b"LZFu" + bytes(4) + (b"\xff" + b"\0\x0f" * 8) * 4000)),
        b"application/ms-tnef",
        50,
    ),
    "S/MIME in tiny pieces": lambda: many_attached(signed([b"a"] * 500_000), b"application/pkcs7-mime", 3),
}
# Where the payload is attached, or the budget ends before it is known to be shown.
ONLY_DOUBTFUL = {
    "100 MB of HTML tags",
    "attached messages 10,000 deep",
    "misnested HTML",
    "nested rules",
    "a long selector",
    "conditional comments",
}

# A valid file for each reader, to damage or to fuzz from.
FORMATS = [
    (
        b"<style>@media x{.a>b{color:hsl(0 0% 99%)}}</style><table class=a><b style='font:0/0 a'>x<td>y",
        b"text/html",
    ),
    (b"BEGIN:VCALENDAR\nSUMMARY;A=b:c\n d\nX-ALT-DESC:<a href=//e.example>f</a>\n", b"text/calendar"),
    (
        b"%PDF-1.7 /URI(http://a\\056example) /URI<6162>" + object_stream(b"/URI 1 0 R (http://b)"),
        b"application/pdf",
    ),
    (
        tnef((0x69007, b"\xe4\4\0\0"), mapi(0x1009, bytes(8) + b"LZFu" + bytes(4) + b"\2a\0\x0f")),
        b"application/ms-tnef",
    ),
    (rb"{\rtf1\ansicpg932{\*\a b}\'82\'a0\u-10179?\par c}", b"application/rtf"),
    (signed([encoded(b"signed")]), b"application/pkcs7-mime"),
    (plain(b"\x1b$B-!", b"text/plain (a); charset*0*=''iso-2022; charset*1=-jp"), b"message/rfc822"),
]
