"""Host names: one spelling for each, and the domain that someone registered.

Domains come from the public suffix list (publicsuffix.org) that the `publicsuffixlist` package ships.
Nothing is downloaded. The list is loaded by the first host that needs it.
"""

from functools import cache, lru_cache

from publicsuffixlist import PSLFILE, PublicSuffixList

MAX_HOST = 253  # RFC 1035
MAX_RULE_LABELS = 10  # the longest rule has 7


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


@lru_cache(256)  # a link is asked for both
def _domains_of(host: str) -> tuple[str, str]:
    """By the registries' rules, and by the providers' if one of them applies."""
    host = ascii_host(host)
    labels = host.split(".")
    if len(labels) < 3 or labels[-1].isdigit() or ":" in host or "" in labels:
        return host, ""
    spelled = unicode_host(host)
    suffix, *others = spelled.encode("utf-8", "replace").rsplit(b".", MAX_RULE_LABELS)[::-1]
    possible = [b"*." + suffix]  # the rules that could make more of the host public than its last label
    for label in others:
        suffix = label + b"." + suffix
        possible += suffix, b"*." + suffix, b"!" + suffix
    registries, providers = _lines()
    rules, private_rules = registries.intersection(possible), providers.intersection(possible)
    registered = _domain_by(rules, spelled, labels) if rules else f"{labels[-2]}.{labels[-1]}"
    return registered or host, _domain_by(private_rules, spelled, labels) if private_rules else ""


def _domain_by(rules: frozenset[bytes], spelled: str, labels: list[str]) -> str:
    """The library gets only the rules that apply, since loading all would cost a command 50 ms."""
    domain = _list_of(rules).privatesuffix(spelled)
    return ".".join(labels[-1 - domain.count(".") :]) if domain else ""


@lru_cache(256)
def _list_of(rules: frozenset[bytes]) -> PublicSuffixList:
    return PublicSuffixList([rule.decode() for rule in rules], accept_encoded_idn=False)


def is_top_level(label: str) -> bool:
    return label.lower() in ("com", "net", "org") or label.lower().encode("utf-8", "replace") in _top_levels()


@cache
def _top_levels() -> frozenset[bytes]:
    return frozenset([line.rpartition(b".")[2] for line in _lines()[0] if line[:1] not in b"/"])


@cache
def _lines() -> list[frozenset[bytes]]:
    """Of the registries' section and of the providers'. Each is a rule or a comment."""
    with open(PSLFILE, "rb") as file:
        return [frozenset(each.splitlines()) for each in file.read().split(b"===BEGIN PRIVATE DOMAINS===")]
