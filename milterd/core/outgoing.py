"""Tells the site's own outgoing mail from incoming mail, where there is no login to go by.

The client's address is not enough: a relay, a container's NAT and fetchmail all bring strangers' mail
from inside the site. But that mail is for the site's domains, and outgoing mail is not.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest

from milterd.core.addresses import is_in_domains
from milterd.core.delivery import Delivery
from milterd.core.senders.hops import is_inside
from milterd.core.settings import Settings

LOOPBACK = ("127.0.0.1", "::1")
# Sendmail's sendmail(1) hands mail to the daemon over SMTP, with a Received header that names a local user.
SUBMITTED_TO_SENDMAIL = b"Received: (from "


def with_direction(
    delivery: Delivery, settings: Settings, before_aliases: Sequence[str] = (), may_have_login: bool = False
) -> Delivery:
    """The delivery, marked as ours if it is on its way out.

    The content filter sees recipients after aliases are expanded, so it also says what each was before.
    `may_have_login` is for a listener that cannot tell whether there was one.
    """
    if delivery.connection.is_ours or not _is_outgoing(delivery, settings, before_aliases, may_have_login):
        return delivery
    return delivery._replace(connection=delivery.connection._replace(is_ours=True))


def _is_outgoing(
    delivery: Delivery, settings: Settings, before_aliases: Sequence[str], may_have_login: bool
) -> bool:
    client, envelope, domains = delivery.connection, delivery.envelope, settings.trust.domains
    is_on_this_host, sender = client.address in LOOPBACK, envelope.sender or ""
    if is_on_this_host and delivery.content.startswith(SUBMITTED_TO_SENDMAIL):
        return True
    if not domains:  # the host's own name is then all that is known to be the site's
        domains = _names_of(client.server)
        if not (is_on_this_host and is_in_domains(sender, domains)):
            return False
    for now, before in zip_longest(envelope.recipients, before_aliases, fillvalue=""):
        if not (is_in_domains(now, domains) or is_in_domains(before, domains)):
            return is_on_this_host or (
                is_in_domains(sender, domains)
                and (may_have_login or is_inside(client.address, settings.trust.networks))
            )
    return False


@lru_cache(8)
def _names_of(server: str) -> tuple[str, ...]:
    return server, "localhost"
