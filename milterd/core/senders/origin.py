"""Names for where a message came from, which the method learns from as it does from words.

Each fact gives one name, since many for one fact would outvote the text. None depends on a hop below
the first outside one. Mail that shows no such hop has none.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from milterd.core.senders.hops import Hop
from milterd.core.senders.sender import Sender
from milterd.core.text.domains import registered_domain

_SIGNING_DOMAIN = re.compile(r"d=(?<!\wd=)\s*([\w.-]{1,255})")


def origin_names(sender: Sender, links: Sequence[str]) -> list[str]:
    if not (hop := sender.hop):
        return []
    domain, (host, *names) = sender.domain, _host_and_names(hop)
    signer = _SIGNING_DOMAIN.search(sender.header.get("dkim-signature", ""))
    agreeing = (
        " host" * (host == domain)
        + " envelope" * (sender.envelope_domain == domain)
        + " signature" * bool(signer and registered_domain(signer[1]) == domain)
        + " reply-to" * (sender.reply_domain == domain)
    )
    names.append(
        "origin:from-agrees:" + (agreeing.lstrip().replace(" ", "+") if domain and agreeing else "nothing")
    )
    if sender.envelope is not None:
        names.append(f"origin:envelope:{sender.envelope_domain or 'empty'}")
    if links:
        own = [*map(registered_domain, links)].count(domain)
        names.append(f"origin:links:{'own' if own == len(links) else 'mixed' if own else 'foreign'}")
    if sender.checks.result in ("pass", "fail"):
        names.append(f"origin:checks:{sender.checks.result}")
    return names


@lru_cache(1024)
def _host_and_names(hop: Hop) -> tuple[str, ...]:
    host = hop.name and registered_domain(hop.name)
    return (
        host,
        f"origin:network:{hop.network}",
        f"origin:host:{host or 'unnamed'}",
        f"origin:helo:{_helo_form(hop, host)}",
    )


def _helo_form(hop: Hop, host: str) -> str:
    helo = hop.helo.rstrip(".")
    if helo.endswith("]") or helo.rpartition(".")[2].isdigit():
        return "an address"
    if "." not in helo:
        return "no domain"
    return "agrees" if helo == hop.name or registered_domain(helo) == host else "differs"
