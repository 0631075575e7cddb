"""Tells from a message's DKIM signatures (RFC 6376 3.2, 3.5) whether OpenDKIM can have judged it.

OpenDKIM 2.11 writes no result for unsigned mail. And at a signature that it cannot parse, it lets the
message go as it is, with any forged results. So wherever it may have done that, no result is its own.
"""

import re
from collections.abc import Sequence

from milterd.core.text.message import Field
from milterd.core.text.mime import MAX_FIELD_VALUE, MAX_FIELDS

_TAG = r"\s*+(?:[tx]\s*+=\s*+\d{1,15}+\s*+|(?![tx]\s*=)[a-z][a-z0-9]*+\s*+=[\t\n -:<-~]*+)"
_TAG_LIST = rf"(?a){_TAG}(?:;{_TAG}|(?!))*+;?\s*"  # core/text/__init__.py explains (?!)
_REQUIRED = frozenset("vadshb")


def is_verified(fields: Sequence[Field]) -> bool:
    return any(name == "dkim-signature" for name, _ in fields) and not is_given_up(fields)


def is_given_up(fields: Sequence[Field]) -> bool:
    """Also if there are more headers than were read."""
    signatures = [value for name, value in fields if name == "dkim-signature"]
    return len(fields) >= MAX_FIELDS or not all(map(_is_well_formed, signatures))


def _is_well_formed(signature: str) -> bool:
    if len(signature) >= MAX_FIELD_VALUE or not re.fullmatch(_TAG_LIST, signature):
        return False
    return _REQUIRED.issubset([tag.partition("=")[0].strip() for tag in signature.split(";")])
