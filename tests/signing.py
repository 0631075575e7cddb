"""DKIM signatures, with a key that is made for the run."""

import base64
import subprocess
from functools import cache

import dkim

from tests.servers.process import require_program


def _openssl(*arguments, **options):
    command = [require_program("openssl", "apt-get install openssl"), *arguments]
    return subprocess.run(command, capture_output=True, check=True, **options).stdout


@cache
def _key():
    return _openssl("genrsa", "-traditional", "1024")


def signed(message):
    """With simple canonicalization, which any changed byte breaks."""
    strict = (b"simple", b"simple")
    return dkim.sign(message, b"test", b"example.org", _key(), canonicalize=strict) + message


def is_intact(message):
    public = base64.b64encode(_openssl("rsa", "-pubout", "-outform", "DER", input=_key()))
    return dkim.verify(message, dnsfunc=lambda name, timeout: b"v=DKIM1; k=rsa; p=" + public)
