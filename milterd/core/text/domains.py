"""Host names: one spelling for each, and the domain that someone registered.

Domains come from the public suffix list (publicsuffix.org) that the `publicsuffixlist` package ships.
Nothing is downloaded. The list is loaded by the first host that needs it.
"""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

MAX_HOST = 253  # RFC 1035


def ascii_host(host: str) -> str:
    """In lower case and punycode (UTS #46), without a final dot."""
    if not host.isascii():
        import idna

        try:
            host = idna.uts46_remap(host[-MAX_HOST:], std3_rules=False)
        except idna.IDNAError:
            return host.lower().rstrip(".")
        host = ".".join(
            label if label.isascii() else "xn--" + label[:63].encode("punycode").decode()
            for label in host.split(".")
        )
    return host.lower().rstrip(".")


def unicode_host(host: str) -> str:
    """A lower-case host as a browser may display it."""
    return ".".join(map(_unicode_label, host.split("."))) if "xn--" in host else host


def _unicode_label(label: str) -> str:
    try:
        return label[4:63].encode().decode("punycode") if label.startswith("xn--") else label
    except UnicodeError:
        return label


@lru_cache(4096)
def registered_domain(host: str) -> str:
    """`gmx.de` for `mail.gmx.de`, `shop.co.uk` for `www.shop.co.uk`, `ann.github.io` for `x.ann.github.io`.

    The result is spelled as by `ascii_host`. An IP address or a public suffix is its own domain.
    """
    return max(_domains_of(host), key=len)


def provider_domain(host: str) -> str:
    """The same, but a provider's customers count as the provider: `github.io` for `ann.github.io`."""
    return _domains_of(host)[0]


def _domains_of(host: str) -> tuple[str, str]:
    """By the registries' rules, and by the providers' if one of them applies."""
    host = ascii_host(host)
    labels = host.split(".")
    if len(labels) < 3 or labels[-1].isdigit() or ":" in host:
        return host, ""
    spelled = unicode_host(host)
    second_level, top_level = spelled.rsplit(".", 2)[1:]
    top_level = top_level if is_top_level(top_level) else ""
    if _second_levels(top_level).isdisjoint((second_level, "*")) and "" not in labels:  # as for most hosts
        return f"{labels[-2]}.{labels[-1]}", ""
    registered, provided = (
        (found := _list_for(top_level, private).privatesuffix(spelled))
        and ".".join(labels[-1 - found.count(".") :])
        for private in (False, True)
    )
    return registered or host, provided or ""


def is_top_level(label: str) -> bool:
    return label.lower() in ("com", "net", "org") or label.lower() in _rules_by_top_level(private=False)


@cache
def _second_levels(top_level: str) -> frozenset[str]:
    """The labels that some rule has just before it."""
    rules = (
        rule for private in (False, True) for rule in _rules_by_top_level(private=private).get(top_level, ())
    )
    return frozenset(rule.rsplit(".", 2)[-2].lstrip("!") for rule in rules if "." in rule)


@cache
def _list_for(top_level: str, private: bool) -> "PublicSuffixList":
    """Loading all the rules at once would cost a command 50 ms."""
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(_rules_by_top_level(private=private).get(top_level, []), accept_encoded_idn=False)


@cache
def _rules_by_top_level(*, private: bool) -> dict[str, list[str]]:
    rules: dict[str, list[str]] = {}
    for rule in re.findall(r"\n([^/\s]++)", _sections()[private]):
        rules.setdefault(rule.rpartition(".")[2], []).append(rule)
    return rules


def _sections() -> list[str]:
    """The registries' suffixes, and the providers'."""
    from publicsuffixlist import PSLFILE

    with open(PSLFILE, encoding="utf-8") as file:
        return file.read().split("===BEGIN PRIVATE DOMAINS===")
