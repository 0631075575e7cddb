"""Why a message is believed to be ham or spam."""

from enum import IntEnum


class Evidence(IntEnum):
    """The numbers are stored, so they never change. Their order means nothing."""

    NONE = 0  # unread
    FILTERED = 1  # filed in Junk by a filter, and not rescued
    KEPT = 2  # read and long kept
    ENGAGED = 3  # answered or starred
    SENT = 4
    RESCUED = 5  # moved out of Junk
    JUNKED = 6  # moved into Junk by a person
    TAUGHT_HAM = 7  # given to `train`
    TAUGHT_SPAM = 8
    READ = 9  # read, and not yet long kept
    DELETED = 10  # put in Trash from outside Junk, which people do with ham and spam alike

    @property
    def is_label(self) -> bool:
        """Whether a person's act says which class it is."""
        return Evidence.KEPT <= self <= Evidence.TAUGHT_SPAM

    @property
    def is_spam(self) -> bool:
        """Whether a person called it spam."""
        return self in (Evidence.JUNKED, Evidence.TAUGHT_SPAM)


TAUGHT = frozenset((Evidence.TAUGHT_HAM, Evidence.TAUGHT_SPAM))
CORRECTIONS = TAUGHT | {Evidence.RESCUED, Evidence.JUNKED}  # a person's deliberate acts
SPAM = frozenset(evidence for evidence in Evidence if evidence.is_spam)
WANTED = frozenset(
    (Evidence.READ, Evidence.KEPT, Evidence.ENGAGED, Evidence.SENT)
)  # by what people do anyway
