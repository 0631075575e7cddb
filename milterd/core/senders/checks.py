"""Reads what the site's own checkers found, from Authentication-Results headers (RFC 8601).

Nothing signs these headers, and a sender can write one with the site's id. So a result counts only if
- it is of a kind that the site checks (`trust.checks`),
- it stands where checkers insert theirs: above the sender's own Received, From, Subject and the like,
- and no header above it gives a result of its kind.
A checker that writes several kinds in one header has said all: no other header counts beside it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from milterd.core.senders.signatures import is_given_up, is_verified
from milterd.core.settings import Trust
from milterd.core.text.domains import registered_domain
from milterd.core.text.message import Field

MAX_HEADERS = 8  # of the site's id
MAX_VALUE = 4096  # a dozen signatures' worth
MAX_COMMENT_DEPTH = 4

_SENDERS_OWN = frozenset(("from", "to", "subject", "date", "message-id"))
_QUOTED_OR_COMMENT = re.compile(r'"(?<!\\")(?:[^"\\]++|\\.)*+"|\((?<!\\\()(?:[^()\\]++|\\.)*+\)', re.DOTALL)
_PLAIN_QUOTED = re.compile(r'"[\w.@+-]*"')
_AUTHSERV_ID = re.compile(r"\s*([^\s;/]+)")
_RESULT = (  # compiled on first use, since not every site has checkers
    r";\s*+(spf|dkim|dmarc|arc|none)(?:(?:/1)?\s*+=\s*+(\w++)|\s*+$)"
    r"(?:(?:\s++[^\s;]++)*?\s++(?:smtp\.mailfrom|header\.(?:d|i|from))\s*+=\s*+(?:[^\s;@]*+@)*+([\w.-]+))?"
)

_Result: TypeAlias = tuple[str, str, str]  # the kind, the value, and the host that it is about or nothing


class Checks(NamedTuple):
    result: Literal["pass", "fail", "none", "unsure"] = "none"  # for the From domain. Unsure: a DNS fault
    passed: frozenset[str] = frozenset()  # all the registered domains for which SPF or DKIM passed


def checks_of(fields: Sequence[Field], below: int, trust: Trust, domain: str, envelope_domain: str) -> Checks:
    """`below` is where the site's own Received headers end, and `domain` the registered one in From."""
    if not trust.authserv_id or not (own := [*_own_headers(fields, below, trust.authserv_id.lower())]):
        return UNCHECKED
    headers = _believed(own, trust.checks)
    passed, dmarc, spf_fails, is_unsure = set(), "", False, False
    is_always_checked = "dmarc" in trust.checks or "spf" in trust.checks  # then the top header is the site's
    for place, results in enumerate(headers):
        for kind, value, host in results:
            about = host and registered_domain(host)
            if kind == "dkim" and (place or not is_always_checked) and not is_verified(fields):
                continue
            is_about_from = (about or (envelope_domain if kind == "spf" else domain)) == domain
            is_unsure |= value == "temperror" and is_about_from  # a sender can break any other domain's DNS
            if kind == "dmarc":
                # Under another checker's header, a pass may be a forgery that the checker left in place.
                # And OpenDMARC, which writes a header of its own, believes whatever OpenDKIM leaves.
                is_doubtful = value == "pass" and (place or (len(results) == 1 and is_given_up(fields)))
                if is_about_from and not is_doubtful:
                    dmarc = dmarc or value
            elif value == "pass" and about:
                passed.add(about)
            elif kind == "spf" and value == "fail":
                spf_fails |= is_about_from
    if dmarc == "fail":
        return Checks("unsure" if is_unsure else "fail", frozenset(passed - {domain}))
    if domain and (dmarc == "pass" or domain in passed):
        return Checks("pass", frozenset(passed))
    return Checks("unsure" if is_unsure else "fail" if spf_fails else "none", frozenset(passed))


UNCHECKED = Checks()


def _own_headers(fields: Sequence[Field], below: int, authserv_id: str) -> Iterator[list[_Result]]:
    count = 0
    for index, (name, value) in enumerate(fields):
        if name == "authentication-results" and authserv_id in (value := value[:MAX_VALUE].lower()):
            value = _without_comments(value)
            if (found := _AUTHSERV_ID.match(value)) and found[1] == authserv_id:
                yield re.findall(_RESULT, value)
                count += 1
        elif index >= below and (name == "received" or name in _SENDERS_OWN):
            return
        if count == MAX_HEADERS:
            return


def _believed(headers: Sequence[list[_Result]], kinds: Sequence[str]) -> list[list[_Result]]:
    believed: list[list[_Result]] = []
    unseen = set(kinds)
    for results in headers:
        own_kinds = {result[0] for result in results}
        is_whole = len(own_kinds) > 1 or "none" in own_kinds
        if is_whole and believed:  # no checker beside another writes such a header, so it can only accuse
            results = [result for result in results if result[1] != "pass"]
        if not own_kinds <= {"arc"}:
            believed.append([result for result in results if result[0] in unseen])
        unseen -= own_kinds
        if is_whole:
            break
    return believed


def _without_comments(value: str) -> str:
    """Comments and quoted strings may hold the sender's own text, with any `;` and `=`."""
    for _ in range(MAX_COMMENT_DEPTH):
        if "(" not in value and '"' not in value:
            return value
        value = _QUOTED_OR_COMMENT.sub(_plain_content if '"' in value else " ", value)
    return value.partition("(")[0].partition('"')[0]


def _plain_content(found: re.Match[str]) -> str:
    if found[0][0] == "(":
        return " "
    return found[0][1:-1] if _PLAIN_QUOTED.fullmatch(found[0]) else "quoted"
