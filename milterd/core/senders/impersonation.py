"""Whether a message poses as one of the site's domains or as someone whom the mailbox knows."""

from milterd.core.senders.domains import OwnDomains
from milterd.core.senders.known import NOBODY, Known, Role
from milterd.core.senders.lookalikes import embedded_shapes, name_shape, shapes_of
from milterd.core.senders.record import key_of, list_address, way_of
from milterd.core.senders.sender import Sender, domain_of, person_in
from milterd.core.text.domains import registered_domain

# Large providers whose servers have another name than the addresses that they forward for.
_ALSO_SERVES = {"google.com": ("gmail.com", "googlegroups.com"), "outlook.com": ("hotmail.com", "live.com")}


def is_forged(sender: Sender, known: Known, domains: OwnDomains, address: int | None) -> bool:
    """`address` is the key of a correspondent's. Not for an identity that the user is known to want."""
    result = sender.checks.result
    if not sender.hop or result in ("pass", "unsure"):
        return False
    is_local = domains.hold(sender.address)
    if not is_local and address is None:
        return False
    replies_elsewhere = sender.reply_domain != sender.domain
    if result == "none":
        # Nothing has failed outright, so it takes a break with what the owner's mail always does.
        is_out_of_character = sender.is_own or (is_local and replies_elsewhere)
        if address is not None:
            is_out_of_character |= known.has(Role.ALWAYS_PASSES, address)
            is_out_of_character |= replies_elsewhere and known.has(Role.REPLIES_HOME, address)
        if not is_out_of_character or known.has(Role.WAY, way_of(sender)):
            return False
    return not _is_passed_on(sender, known, domains)


def is_look_alike(sender: Sender, known: Known, domains: OwnDomains) -> bool:
    domain = sender.domain
    if not domain or domain in domains.registered or sender.arrival.is_inside:
        return False
    if (not domains.registered) if known is NOBODY else known.has(Role.SEEN, key_of(domain)):
        return False
    shapes = shapes_of(domain)
    if not sender.is_from_list:  # some lists disarm a From by putting a domain of theirs after it
        shapes += embedded_shapes(sender.address.rpartition("@")[2], domain)
    return not domains.shapes.isdisjoint(shapes) or known.has_any(Role.SHAPE, shapes)


def borrows_name(sender: Sender, known: Known, domains: OwnDomains, address: int) -> bool:
    """For an address that is no correspondent's."""
    if not sender.name or sender.arrival.is_inside or domains.hold(sender.address):
        return False
    if "@" in sender.name and (shown := person_in(sender.name.encode().decode("latin-1")).address):
        is_known = domains.hold(shown) or known.has(Role.CORRESPONDENT, key_of(shown))
        is_borrowed = is_known and domain_of(shown) != sender.domain and not sender.is_from_list
    else:
        is_borrowed = known is not NOBODY and known.has(Role.NAME, name_shape(sender.name))
    if not is_borrowed or known.has(Role.SEEN, address):
        return False
    # Whoever poses as a friend writes to their victim, and not to a list.
    return not (sender.hop and sender.is_circulated and known.has(Role.CARRIER, key_of(sender.hop.owner)))


def _is_passed_on(sender: Sender, known: Known, domains: OwnDomains) -> bool:
    """Anyone can write a list's or a forwarder's headers, so the server behind them must fit."""
    assert sender.hop
    owner = sender.hop.owner
    if owner == sender.domain or owner in domains.registered:
        return True
    if not (sender.is_from_list or sender.is_forwarded or sender.hop_before):
        return False
    if known.has(Role.CARRIER, key_of(owner)):
        return True
    # An unknown list or forwarder sends answers to the author or to the list, and nowhere else.
    if sender.reply_domain not in (sender.domain, domain_of(list_address(sender))):
        return False
    backed = sender.checks.passed | {owner, *_ALSO_SERVES.get(owner, ())}
    if sender.is_from_list:
        post_to = list_address(sender)
        if sender.envelope_domain == domain_of(post_to) and known.has(Role.CORRESPONDENT, key_of(post_to)):
            return True
        named = {domain_of(post_to), *map(registered_domain, sender.ids_in("list-id"))}
        if sender.envelope_domain in backed & named:
            return True
    if sender.has_rewritten_envelope and sender.envelope_domain in backed:
        return True
    addressed = {person.domain for person in sender.people_in("to", "cc")}
    addressed.update(person_in(value).domain for value in sender.earlier_recipients)
    return not backed.isdisjoint(addressed)
