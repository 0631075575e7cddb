"""Splits a page into tags and text as a browser does (HTML, 13.2.5), in one pass over its UTF-8.

The result is a flat list: text, and then for each token its tag, its special, and the text after it.
One of the two is None, and the other lacks its `<`. A special is a comment or the like, an `html` or
`body` tag, or an element whose content is no markup, with that content but without its end tag.
"""

import re

from milterd.core.text.budget import Budget

WORK_A_TOKEN = 0.45
TOKENS_AT_ONCE = 20_000  # other threads wait while a pattern runs


def _any_case(names: str) -> bytes:
    """Much quicker than the flag, since the engine then rules out a choice by its first letter."""
    return "|".join("".join(f"[{c}{c.upper()}]" for c in name) for name in names.split()).encode()


def _compiled(pattern: bytes) -> re.Pattern[bytes]:
    """HTML's white space is not quite `\\s`, so here that stands only within brackets."""
    return re.compile(pattern.replace(rb"\s", rb" \t\r\n\f"))


_ANY_ATTRIBUTE = rb"""[^>\s/][^\s/>=]*+(?:[\s]*+=[\s]*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+)|)"""
_TO_END = rb'(?:>|(?: [a-z-]++="[^"]*+"|[\s/]++|%b)*+>?)' % _ANY_ATTRIBUTE
_RAW = "style script title textarea xmp iframe noembed noframes"
_RAW_ELEMENTS = b"|".join(
    rb"%b(?=[\s/>])%b[^<]*+(?:(?!</%b[\s/>])<[^<]*+|(?!))*+" % (name, _TO_END, name)
    for name in _any_case(_RAW).split(b"|")
)
_TOKEN = _compiled(
    rb"<(?:((?:/|(?!(?:%b)[\s/>]))[a-zA-Z][^\s/>]*+%b)" % (_any_case(f"{_RAW} html body plaintext"), _TO_END)
    + rb"|(!--(?:-?>|[^-]*+(?:(?!--!?>)-[^-]*+|(?!))*+(?:--!?>)?)|[!?/][^>]*+>?"
    + rb"|%b|(?:%b)%b|%b(?s:.*)))" % (_RAW_ELEMENTS, _any_case("html body"), _TO_END, _any_case("plaintext"))
)
_USUAL = ("style", "class", "id", "href", "src")
_HINTS = "hidden popover bgcolor background color text size open action"  # which tags.py reads
# A tag's name, the values of the usual attributes, and the `>` unless some other attribute matters or one
# of these is written in another way. A group that is taken does not match again, since the first one counts.
USUAL_PARTS = _compiled(
    rb'(/?[^\s/>]*+)(?:[\s]++(?:%b|(?!(?:%b)[\s/>=])(?:[a-z-]++="[^"]*+"|%b))){0,30}[\s/]*+(>?)'
    % (
        "|".join(f'{name}="(?({at})(?!))([^"]*+)"' for at, name in enumerate(_USUAL, 2)).encode(),
        _any_case(" ".join([*_USUAL, _HINTS])),
        _ANY_ATTRIBUTE,
    )
)
_VALUE = rb"""[\s]*+=[\s]*+["']?+((?<=")[^"]*+|(?<=')[^']*+|[^\s>]*+)["']?+"""
_ATTRIBUTE = _compiled(rb"[\s/]*+([^>][^\s/>=]*+)(?:%b|)|[\s/]++" % _VALUE)
_NAME = _compiled(rb"/?[^\s/>]*+")
_START_TAG = _compiled(rb"[a-zA-Z]++" + _TO_END)
_ANY_TAG = re.compile(rb"<[a-zA-Z/!?][^<>]*+>?")


def tokens_of(page: bytes, budget: Budget) -> tuple[list[bytes], bytes]:
    """The list, and the rest of the page that the budget did not reach."""
    tokens, allowed = [page], budget.grant(page.count(b"<"), WORK_A_TOKEN)
    while allowed > 0:
        count = min(allowed, TOKENS_AT_ONCE + len(tokens) // 30)
        more = _TOKEN.split(tokens.pop(), count)
        tokens += more
        if len(more) <= 3 * count:
            return tokens, b""
        allowed -= count
    if not _ANY_TAG.search(rest := tokens[-1]):
        return tokens, b""
    tokens[-1] = b""
    return tokens, rest


def unended(tokens: list[bytes]) -> bytes:
    """The last token if it runs to the end of the page, perhaps by way of an open quote."""
    if len(tokens) == 1 or tokens[-1]:
        return b""
    last = tokens[-3] or tokens[-2]
    is_whole = last.endswith(b"-->" if last.startswith(b"!--") else b">") and last.count(b"<") <= 2
    return b"" if is_whole else last


def attributes_of(tag: bytes) -> dict[bytes, bytes]:
    """By their names in lower case. Of repeated ones the first counts."""
    pairs = _ATTRIBUTE.findall(tag, _NAME.match(tag).end())  # type: ignore[union-attr]
    return {name.lower(): value for name, value in reversed(pairs) if name}


def tag_and_content(special: bytes) -> tuple[bytes, bytes]:
    """Of a special that is an element."""
    end = found.end() if (found := _START_TAG.match(special)) else 0
    return special[:end], special[end:]


def without_tags(markup: bytes) -> bytes:
    """Roughly, for text that is doubtful anyway."""
    return _ANY_TAG.sub(b" ", markup)
