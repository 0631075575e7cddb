"""Terms that describe a message instead of quoting it: where it links to, and how it was made.

A header yields one or two, since many terms for one fact would outvote the text.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain

from milterd.core.text.domains import MAX_HOST, provider_domain, registered_domain

_RUN = re.compile(r"[A-Za-z0-9]+")
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]++@([\w.-]+)")
_ZONE = re.compile(r":\d\d\s+([+-]\d{4}|[A-Z]{1,4})")
_TELLING_BY_PRESENCE = {"in-reply-to", "list-unsubscribe", "reply-to", "cc"}
_TELLING_BY_VALUE = {"list-id", "x-priority", "content-transfer-encoding"}


def link_names(hosts: Sequence[str]) -> list[str]:
    return [*chain.from_iterable(map(_names_of_link, hosts))]


def header_forms(headers: Mapping[str, str]) -> list[str]:
    forms = []
    for name, value in headers.items():
        if name in _TELLING_BY_PRESENCE:
            forms.append(f"has {name}")
        elif name in _TELLING_BY_VALUE:
            forms.append(f"{name}:{value[-40:].strip().lower()}")
        elif name == "from" and (sender := _ADDRESS.search(value.rpartition("<")[2].lower())):
            forms += (f"from:{sender[0]}", f"from-domain:{_domain_of(sender[1])}")
        elif name == "date" and (zone := _ZONE.search(value)):
            forms.append(f"zone:{zone[1]}")
        elif name == "message-id":
            local, _, host = value.strip("<> \t\n").rpartition("@")
            forms += (f"id-shape:{_RUN.sub('x', local[:80])}", f"id-domain:{_domain_of(host.lower())}")
    if len(headers) > 2:
        forms.append("header-order:" + " ".join(headers))
    return forms


@lru_cache(1024)
def _names_of_link(host: str) -> tuple[str, ...]:
    """The host, its domain and that domain's provider, since spammers vary what stands before each."""
    names = host.removeprefix("www."), _domain_of(host), _domain_of(provider_domain(host))
    return tuple(f"link:{name}" for name in dict.fromkeys(names))


def _domain_of(host: str) -> str:
    return "an IP address" if host.rpartition(".")[2].isdigit() else registered_domain(host[-MAX_HOST:])
