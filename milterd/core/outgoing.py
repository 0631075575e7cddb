"""Tells the site's own outgoing mail from incoming mail, where there is no login to go by.

The client's address is not enough: a relay, a container's NAT and fetchmail all bring strangers' mail
from inside the site. But that mail is for the site's domains, and outgoing mail is not.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from milterd.core.addresses import is_in_domains
from milterd.core.delivery import Delivery
from milterd.core.rewriting import head_end
from milterd.core.senders.hops import is_inside
from milterd.core.settings import Settings, Trust

LOOPBACK = ("127.0.0.1", "::1")
RECEIVED = re.compile(rb"^Received:", re.IGNORECASE | re.MULTILINE)
# Sendmail's sendmail(1) hands mail to the daemon over SMTP, with a Received header that names a local user.
SUBMITTED_TO_SENDMAIL = b"Received: (from "


class View(NamedTuple):
    """How a listener's view of a delivery differs from the milter's."""

    before_aliases: Sequence[str] = ()  # what each recipient was, if the MTA has expanded its aliases
    own_hops: int = 0  # Received headers of the MTA's own
    may_have_login: bool = False  # it cannot tell


AS_A_MILTER = View()


def with_direction(delivery: Delivery, settings: Settings, view: View = AS_A_MILTER) -> Delivery:
    """The delivery, marked as ours if it is on its way out."""
    if delivery.connection.is_ours or not _is_outgoing(delivery, settings.trust, view):
        return delivery
    return delivery._replace(connection=delivery.connection._replace(is_ours=True))


def _is_outgoing(delivery: Delivery, trust: Trust, view: View) -> bool:
    content, envelope, client = delivery
    is_on_this_host, sender, domains = client.address in LOOPBACK, envelope.sender or "", trust.domains
    if not (is_on_this_host or view.may_have_login or is_inside(client.address, trust.networks)):
        return False
    if is_on_this_host and content.startswith(SUBMITTED_TO_SENDMAIL):
        return True
    if not domains:  # the host's own name is then all that is known to be the site's
        domains = _names_of(client.server)
        if not (is_on_this_host and is_in_domains(sender, domains)):
            return False
    recipients = zip_longest(envelope.recipients, view.before_aliases, fillvalue="")
    if all(is_in_domains(now, domains) or is_in_domains(before, domains) for now, before in recipients):
        return False
    if is_in_domains(sender, domains):
        return True
    # A program may use any sender. Unlike what a proxy passes on, its mail has been nowhere before.
    return is_on_this_host and len(RECEIVED.findall(content, 0, head_end(content))) <= view.own_hops


@lru_cache(8)
def _names_of(server: str) -> tuple[str, ...]:
    return server, "localhost"
