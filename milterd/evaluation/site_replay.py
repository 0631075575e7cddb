"""Lives through a site's last weeks as if milterd had been installed then, in a scratch store.

Each day's mail is judged on the daemon's path, and each night the Learner observes the folders. People
take a while to file their mail, so a message's folder stays unknown until the night after next.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import IO, NamedTuple

from milterd.core.delivery import Delivery, Envelope
from milterd.core.errors import MilterdError
from milterd.core.filter_tags import tagged_as_spam
from milterd.core.outcome import Verdict
from milterd.core.settings import Settings
from milterd.core.sightings import Sighting, flag_in
from milterd.evaluation.snapshot import Stored
from milterd.learning.examples import example_from, read_stored
from milterd.learning.learner import Learner
from milterd.learning.types import Observation
from milterd.mailboxes.marks import delivery_of, head_of
from milterd.mailboxes.meaning import DAY, is_no_rescue
from milterd.scoring.pipeline import judge
from milterd.scoring.reading import read_deliveries
from milterd.store.database import SITE, Store

MOST_DAYS = 60  # unless the administrator asks for more
DAYS_TO_FILE = 1


class Judged(NamedTuple):
    stored: Stored
    verdict: Verdict
    site_verdict: Verdict  # from the site's model alone
    tagged: bool | None  # the present filter's verdict


def days_to_replay(mail: Sequence[Stored], count: int | None) -> range:
    """By default they start after a third of what Junk still holds, since older spam has been thrown away."""
    days = sorted(each.day for each in mail if each.is_received)
    if not days:
        raise MilterdError("these mailboxes hold no received mail")
    if days[-1] - days[0] <= DAYS_TO_FILE:
        raise MilterdError("all this mail seems to have come within two days; copy it with cp -a")
    junk = sorted(each.day for each in mail if each.is_spam) or days
    first = days[-1] + 1 - count if count else max(junk[len(junk) // 3], days[-1] + 1 - MOST_DAYS)
    return range(max(first, days[0]), days[-1] + 1)


class SiteReplay:
    def __init__(
        self, store: Store, settings: Settings, spool: IO[bytes], report: Callable[[str], None]
    ) -> None:
        self._store, self._settings, self._spool, self._report = store, settings, spool, report
        self._now = 0.0
        self._owners: set[bytes] = set()
        self._learner = Learner(store, settings, lambda: self._now)

    def live(self, mail: Sequence[Stored], days: range) -> Iterator[list[Judged]]:
        """Yields each day's verdicts. The first night comes before the first day."""
        arrivals: dict[int, list[Stored]] = defaultdict(list)
        found: dict[int, list[tuple[Stored, bool]]] = defaultdict(list)  # with whether it is newly found
        for each in sorted(mail, key=attrgetter("address", "arrived", "source")):
            if each.is_received:
                arrivals[each.day].append(each)
            filed = max(each.day + 1 + DAYS_TO_FILE, days[0])
            found[filed].append((each, True))
            if self._long_kept_from(each) > filed and each.meaning(True) != each.meaning(False):
                found[self._long_kept_from(each)].append((each, False))
        for day in days:
            self._now = day * DAY
            self._night(found[day])
            yield [judged for each in arrivals[day] if (judged := self._judged(each))]

    def _long_kept_from(self, stored: Stored) -> int:
        return stored.day + 1 + self._settings.mailboxes.kept_days

    def _judged(self, stored: Stored) -> Judged | None:
        """None for mail that passes unscored, as the site's own does."""
        delivery = Delivery(stored.read(self._spool), Envelope(recipients=(stored.address,)))
        [reading] = read_deliveries([delivery], self._settings)
        for_the_site = reading._replace(delivery=Delivery(delivery.content))
        own, site = (
            judge(self._store, self._settings, [each])[0].verdict for each in (reading, for_the_site)
        )
        return Judged(stored, own, site or own, tagged_as_spam(reading.message.fields)) if own else None

    def _night(self, found: Sequence[tuple[Stored, bool]]) -> None:
        for address, in_mailbox in groupby(found, lambda each: each[0].address):
            [learned] = self._learner.observe([self._observation(address, in_mailbox)])
            if learned.problem:
                self._report(f"{address}: {learned.problem}")
            self._owners.add(self._learner.owner_of(address))
        self._learner.refit_if_due([SITE])
        self._learner.refit_if_due(self._learner.with_old_recipe(sorted(self._owners)))

    def _observation(self, address: str, found: Iterable[tuple[Stored, bool]]) -> Observation:
        sightings, examples = [], []
        for stored, is_new in found:
            raw = stored.read(self._spool)
            [reading] = read_stored([raw], self._settings)
            examples.append(example := example_from(reading))
            sightings.append(
                Sighting(
                    example.content,
                    delivery_of(head_of(raw)),
                    *stored.meaning(self._now >= self._long_kept_from(stored) * DAY),
                    stored.arrived,
                    stored.arrived + DAYS_TO_FILE * DAY,
                    is_new,
                    flag_in(reading.message.fields, self._settings.header_prefix),
                    may_be_trash=is_no_rescue(stored.role),
                )
            )
        owner = self._learner.owner_of(address)
        return Observation(owner, sightings, examples, self._learner.scan_of(owner), b"replay")
