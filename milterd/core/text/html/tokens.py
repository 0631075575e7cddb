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


_S = rb" \t\r\n\f"
# No possessive group here has a last round that fails halfway, which Python before 3.11.5 gets wrong.
_ATTRIBUTES = (
    rb"""(?: [a-z-]++="[^"]*+"|[%b/]++|[^>][^%b/>=]*+"""
    rb"""(?:[%b]*+=[%b]*+(?:"[^"]*+"?|'[^']*+'?|[^%b>]*+)|))*+>?""" % ((_S,) * 5)
)
_RAW = "style script title textarea xmp iframe noembed noframes"
_RAW_ELEMENTS = b"|".join(
    rb"%b(?=[%b/>])%b[^<]*+(?:(?!</%b[%b/>])<[^<]*+)*+" % (name, _S, _ATTRIBUTES, name, _S)
    for name in _any_case(_RAW).split(b"|")
)
_TOKEN = re.compile(
    rb"<(?:((?:/[a-zA-Z]|(?!(?:%b)[%b/>])[a-zA-Z])[^%b/>]*+%b)"
    % (_any_case(f"{_RAW} html body plaintext"), _S, _S, _ATTRIBUTES)
    + rb"|(!--(?:-?>|[^-]*+(?:(?!--!?>)-[^-]*+)*+(?:--!?>)?)|[!?/][^>]*+>?"
    + rb"|%b|(?:%b)%b|%b(?s:.*)))"
    % (_RAW_ELEMENTS, _any_case("html body"), _ATTRIBUTES, _any_case("plaintext"))
)
_START_TAG = re.compile(rb"[a-zA-Z]++" + _ATTRIBUTES)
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


def tag_and_content(special: bytes) -> tuple[bytes, bytes]:
    """Of a special that is an element."""
    end = found.end() if (found := _START_TAG.match(special)) else 0
    return special[:end], special[end:]


def without_tags(markup: bytes) -> bytes:
    """Roughly, for text that is doubtful anyway."""
    return _ANY_TAG.sub(b" ", markup)
