"""Messages built to be slow, large or misleading. Each holds PAYLOAD where a mail client would show it."""

import base64
import random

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
        b"\xff\xfe\x81" * MB + b" " + PAYLOAD, b'text/plain; charset="\xff\0/../x"'
    ),
    "undecodable text": lambda: plain(
        salad(2 * MB).translate(bytes(range(128, 256)) * 2) + b"  " + PAYLOAD, b"text/plain; charset=big5"
    ),
    "base64 of padding": lambda: mixed(
        b"Content-Transfer-Encoding: base64\n\n" + b"a=" * (5 * MB), encoded(PAYLOAD)
    ),
}
