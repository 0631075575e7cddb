"""Whether a filter in front of milterd has flagged the message.

A sender can write such a flag too, and only harms their own mail by it. No header ever lowers a score.
"""

from milterd.core.filter_tags import header_verdict
from milterd.core.senders.sender import Sender


def is_flagged_upstream(sender: Sender, may_be_stored: bool) -> bool:
    status = sender.header.get("x-spam-status", "")
    if not (may_be_stored and " model=" in status):
        return bool(header_verdict(sender.fields))
    # These headers are milterd's own, from the message's delivery. They replaced any others of their names.
    others = [field for field in sender.fields if field[0] not in ("x-spam-status", "x-spam-flag")]
    return "upstream" in status or bool(header_verdict(others))
