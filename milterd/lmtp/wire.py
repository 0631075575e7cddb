"""The parts of SMTP and LMTP (RFC 5321, RFC 2033) that have to come through unchanged. No I/O."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

MAX_XFORWARD_LINE = 510  # XFORWARD_README: 512 with CRLF
XFORWARD_NAMES = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")
# The parameters of MAIL and RCPT that are relayed, each with the extension that it belongs to.
EXTENSION_OF = {
    "BODY": "8BITMIME",
    "SMTPUTF8": "SMTPUTF8",
    "RET": "DSN",
    "ENVID": "DSN",
    "NOTIFY": "DSN",
    "ORCPT": "DSN",
}
PATH = re.compile(r'(FROM|TO): *<((?:[^">]|"(?:[^"\\]|\\.)*")*)>( .*)?', re.IGNORECASE)
ESCAPE = re.compile(r"\+([0-9A-F]{2})|\\x\{([0-9A-F]{2,5})\}")
LINE_BREAKERS = re.compile(r"[\r\n\0]")


class Path(NamedTuple):
    """The argument of MAIL or RCPT, spelled as it came. The null sender is the empty address."""

    address: str
    parameters: list[str]

    @property
    def original(self) -> str:
        """The recipient before aliases were expanded, if ORCPT tells it (RFC 3461 4.2)."""
        told = (each.partition(";")[2] for each in self.parameters if each.upper().startswith("ORCPT="))
        return from_xtext(next(told, ""))

    def command(self, verb: str, extensions: Mapping[str, list[str]]) -> str:
        """Leaves out parameters that the next hop does not offer, since it would refuse the mail."""
        offered = [p for p in self.parameters if EXTENSION_OF.get(p.partition("=")[0].upper()) in extensions]
        return " ".join([f"{verb}:<{self.address}>", *offered])


def parse_path(keyword: str, argument: str) -> Path | None:
    """Does not judge the address: the MTA has accepted it already."""
    match = None if LINE_BREAKERS.search(argument) else PATH.fullmatch(argument)
    if match is None or match[1].upper() != keyword:
        return None
    return Path(match[2], [word for word in (match[3] or "").split(" ") if word])


def parse_xforward(argument: str) -> dict[str, str] | None:
    """The values stay in xtext."""
    pairs = [word.partition("=") for word in argument.split(" ") if word]
    if LINE_BREAKERS.search(argument) or not all(equals for _, equals, _ in pairs):
        return None
    return {name.upper(): value for name, _, value in pairs if name.upper() in XFORWARD_NAMES}


def xforward_commands(attributes: Mapping[str, str], offered: list[str]) -> Iterator[str]:
    words = ""
    for name, value in attributes.items():
        if name in offered:
            word = f" {name}={value}"
            if words and len("XFORWARD" + words + word) > MAX_XFORWARD_LINE:
                yield "XFORWARD" + words
                words = ""
            words += word
    if words:
        yield "XFORWARD" + words


def from_xtext(text: str) -> str:
    """RFC 3461 4, and for an address in UTF-8, RFC 6533 3."""
    return ESCAPE.sub(lambda match: chr(int(match[1] or match[2], 16)), text)
