"""The work that one message may cost, so that no sender decides how long reading takes.

Work is counted, not timed, so a message reads the same on every machine and under any load.
A unit is about a microsecond. Each reader pays before it works, and does less when it cannot pay.
"""

MAX_WORK = 450_000


class TooSlowError(Exception):
    """The message needs more work than the caller has patience for."""


class OutOfWorkError(Exception):
    """Ends a reader's work early. That reader catches it."""


class Budget:
    __slots__ = ("_give_up_below", "left")

    def __init__(self, patience: float | None = None) -> None:
        self.left: float = MAX_WORK
        self._give_up_below = float("-inf") if patience is None else MAX_WORK - patience

    def spend(self, work: float) -> bool:
        """Whether there was that much left. If not, there is none now."""
        self.left -= work
        if self.left < self._give_up_below:
            raise TooSlowError
        return self.left >= 0

    def pay(self, work: float) -> None:
        """For a reader that has nothing cheaper to do instead."""
        if not self.spend(work):
            raise OutOfWorkError

    def grant(self, wanted: int, work_each: float) -> int:
        """Pays for as many as it can, with at most three quarters of what is left, and returns how many."""
        granted = min(wanted, max(int(self.left * 0.75 / work_each), 0))
        self.spend(granted * work_each)
        return granted
