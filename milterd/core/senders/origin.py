"""Names for where a message came from, which the method learns from as it does from words.

Each fact gives one name, since many for one fact would outvote the text. None depends on a hop below
the first outside one. Mail that shows no such hop has none.
"""

import re
from collections.abc import Sequence

from milterd.core.senders.hops import Hop
from milterd.core.senders.sender import Sender
from milterd.core.text.domains import registered_domain

_SIGNING_DOMAIN = re.compile(r"\bd=\s*([\w.-]{1,255})")


def origin_names(sender: Sender, links: Sequence[str]) -> list[str]:
    if not (hop := sender.hop):
        return []
    domain, host = sender.domain, hop.name and registered_domain(hop.name)
    signer = _SIGNING_DOMAIN.search(sender.header.get("dkim-signature", ""))
    others = (
        ("host", host),
        ("envelope", sender.envelope_domain),
        ("signature", signer and registered_domain(signer[1])),
        ("reply-to", sender.reply_domain),
    )
    names = [
        f"origin:network:{hop.network}",
        f"origin:host:{host or 'unnamed'}",
        f"origin:helo:{_helo_form(hop, host)}",
        f"origin:from-agrees:{'+'.join([name for name, other in others if other == domain]) or 'nothing'}",
    ]
    if sender.envelope is not None:
        names.append(f"origin:envelope:{sender.envelope_domain or 'empty'}")
    if links:
        own = [*map(registered_domain, links)].count(domain)
        names.append(f"origin:links:{'own' if own == len(links) else 'mixed' if own else 'foreign'}")
    if sender.checks.result in ("pass", "fail"):
        names.append(f"origin:checks:{sender.checks.result}")
    return names


def _helo_form(hop: Hop, host: str) -> str:
    helo = hop.helo.rstrip(".")
    if helo.endswith("]") or helo.rpartition(".")[2].isdigit():
        return "an address"
    if "." not in helo:
        return "no domain"
    return "agrees" if helo == hop.name or registered_domain(helo) == host else "differs"
