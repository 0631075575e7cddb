"""Reads the verdicts that spam filters leave in a message's headers. None means that there is none."""

import re
from collections.abc import Iterable, Sequence

from milterd.core.text.message import Field

# By header: how its value starts on spam, and on ham.
_STARTS = {
    "x-spam-status": ("yes", "no"),  # SpamAssassin and its imitators
    "x-spamd-result": (r"\w+: *true", r"\w+: *false"),  # rspamd
    "x-bogosity": ("spam|yes", "ham|no|unsure"),
    "x-dspam-result": ("spam", "innocent|whitelisted"),
    "x-rspamd-action": ("reject|add header|rewrite subject", "no action|greylist|soft reject"),
    "x-spam-flag": ("yes|true", "no|false"),
    "x-spam": ("yes|true", "no|false"),
}
_VALUES = {name: rf"(?i)\s*(?:({spam})|{ham})\b" for name, (spam, ham) in _STARTS.items()}
# Such as ***SPAM***, [SPAM], {Spam?} and *** SPAM(7.3) ***.
_SUBJECT_TAG = re.compile(r"\s*(?:\*{2,5} ?|[\[{])spam\b(?:[^*\]}]{0,12}(?:\*{2,5}|[\]}]))?", re.IGNORECASE)


def own_verdict(fields: Sequence[Field], prefix: str) -> bool | None:
    """From the headers of our names. No sender can have written those in mail that has passed milterd."""
    names = (f"{prefix}-flag".lower(), f"{prefix}-status".lower())
    return next((value.lstrip()[:3].lower() == "yes" for name, value in fields if name in names), None)


def header_verdict(fields: Sequence[Field]) -> bool | None:
    """From any known filter's headers. A sender can write these too, so no "ham" outweighs a "spam"."""
    verdicts = [
        bool(found[1])
        for name, value in fields
        if (known := "x-spam-flag" if name.endswith("spam-flag") else name) in _VALUES
        and (found := re.match(_VALUES[known], value))
    ]
    return any(verdicts) if verdicts else None


def tagged_as_spam(fields: Sequence[Field]) -> bool | None:
    """From those headers, or from a tag at the start of the Subject."""
    is_tagged = any(name == "subject" and _SUBJECT_TAG.match(value) for name, value in fields)
    return is_tagged or header_verdict(fields)


def untagged(subject: str, own_tags: Iterable[str]) -> str:
    """A tag is in nearly all of Junk and in no new mail, so a model that learned it would miss new spam."""
    for tag in own_tags:
        if f"{subject} ".startswith(f"{tag} "):
            subject = subject[len(tag) + 1 :]
            break
    while found := _SUBJECT_TAG.match(subject):  # each filter on its way may have added one
        subject = subject[found.end() :].lstrip()
    return subject
