"""Random messages in odd but legal MIME: milterd must read each word that Dovecot decodes."""

import base64
import random
import re

from milterd.core.text.reading import read_message
from tests.servers.dovecot import Dovecot

USER = "ann@example.com"
WORD = re.compile(r"w\d+[éд会]")
CHARSETS = {
    "é": ["utf-8", "iso-8859-1", "cp1252"],
    "д": ["koi8-r", "windows-1251"],
    "会": ["gbk", "shift_jis"],
}


def random_message(seed):
    """Its bytes, and the words in it."""
    dice, words = random.Random(seed), []

    def gap():
        return dice.choice(["", " ", "\r\n ", "\r\n\t", " (a (nested) \\) charset=x;) "])

    def case(text):
        return dice.choice([text, text.upper(), text.title()])

    def parameter(name, value):
        decoy = dice.choice(["", f'; x="; {name}=no"', ';\r\n y="aaaaaaaaaaaaaaaaaaaa"' * 60])
        forms = [f"{case(name)}{gap()}={gap()}{value}", f'{name}="{value}"']
        forms += [f'{name}="\\{value}"', f"{name}*1={value[2:]}; {name}*0={value[:2]}"]
        return f"{decoy};{gap()}{dice.choice(forms)}"

    def leaf():
        letter = dice.choice([*CHARSETS])
        words.append(f"w{len(words)}{letter}")
        charset, encoding = dice.choice(CHARSETS[letter]), dice.choice(["base64", "quoted-printable", "8bit"])
        data = f" {words[-1]} ".encode(charset)
        if encoding == "base64":
            data = base64.b64encode(data)
            data = data[:4] + dice.choice([b"", b"\r\n", b" \r\n"]) + data[4:]
        elif encoding == "quoted-printable":
            data = b"".join(b"=%02X" % byte + dice.choice([b"", b"=\r\n", b"= \t\r\n"]) for byte in data)
        subtype = dice.choice(["plain", "html"])
        headers = [
            f"{case('content-type')}:{gap()}text/{subtype}{parameter('charset', charset)}",
            f"{case('content-transfer-encoding')}:{gap()}{case(encoding)}{gap().rstrip()}",
        ]
        return "\r\n".join(dice.sample(headers, 2)).encode() + b"\r\n\r\n" + data

    def part(depth):
        kind = (
            dice.choice(["leaf", "mixed", "alternative", "related", "digest", "message"]) if depth else "leaf"
        )
        if kind == "leaf":
            return leaf()
        if kind == "message":
            return b"Content-Type: message/rfc822\r\n\r\n" + part(depth - 1)
        boundary = f"b{depth}x{dice.randrange(1000):03}"
        lead = b"\r\n" if kind == "digest" else b""
        line = b"\r\n--" + boundary.encode()
        parts = [line + dice.choice([b"", b" \t"]) + b"\r\n" + lead + part(depth - 1) for _ in range(2)]
        head = f"Content-Type:{gap()}multipart{gap()}/{case(kind)}{parameter('boundary', boundary)}\r\n"
        return head.encode() + b"".join(parts) + line + b"--"

    return b"MIME-Version: 1.0\r\n" + part(3) + b"\r\n", words


def test_every_word_that_dovecot_decodes_is_read():
    messages = [*map(random_message, range(200))]
    with Dovecot() as dovecot:
        dovecot.deliver(USER, *(raw for raw, _ in messages))
        decoded = dovecot.doveadm("fetch", "-u", USER, "text.utf8", "all").split("text.utf8:")[1:]
    for seed, ((raw, words), theirs) in enumerate(zip(messages, decoded, strict=True)):
        message = read_message(raw)
        ours = set(WORD.findall(f"{message.body} {message.doubtful}"))
        assert ours == set(WORD.findall(theirs)) == set(words), seed
