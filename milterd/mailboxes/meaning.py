"""What a message's folder and flags say of it. `core/sightings.py` adds where it was before."""

from milterd.core.evidence import Evidence
from milterd.core.sightings import Place
from milterd.mailboxes.roles import Role
from milterd.mailboxes.source import Flags

DAY = 86400


def meaning_of(role: Role, flags: Flags, is_long_kept: bool) -> tuple[Place, Evidence]:
    if role == Role.TRASH or flags.deleted:
        return Place.UNKNOWN, Evidence.DELETED
    if role == Role.JUNK:
        return Place.JUNK, Evidence.JUNKED
    if flags.junk:
        return Place.KEPT, Evidence.NONE
    if role == Role.SENT:
        return Place.KEPT, Evidence.SENT
    if flags.engaged:
        return Place.KEPT, Evidence.ENGAGED
    if flags.read:
        return Place.KEPT, Evidence.KEPT if is_long_kept else Evidence.READ
    return Place.KEPT, Evidence.NONE


def is_no_rescue(role: Role) -> bool:
    """For `Sighting.may_be_trash`: whether spam that is found in such a folder stays spam."""
    return role not in (Role.WANTED, Role.JUNK)
