"""What learning asks of the site's other hosts. This class answers for a site that has none.

With a hub, milterd/hub/publisher.py answers. No method fails because the hub does: the work goes
on in the local store, and `problem` says why the others have not heard of it.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, Self


class Fingerprint(NamedTuple):
    """A mailbox from outside. Hosts that mount the same one see the same."""

    inode: int = 0  # 0 if it could not be read
    stamp: int = 0


class Claim(NamedTuple):
    """The mailboxes in neither have been read by another host."""

    mine: Collection[bytes]
    busy: Collection[bytes] = ()  # another host is at work on these


class Peers:
    problem: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def catch_up(self) -> None:
        """Takes every new model, and sends what earlier runs could not."""

    def fetch(self, owners: Collection[bytes]) -> None:
        """Brings all that these owners have learned up to date, before they learn more."""

    def send(self, owners: Collection[bytes] | None = None) -> None:
        """Publishes the changes to these owners, or to all."""

    def claim(self, fingerprints: Mapping[bytes, Callable[[], Fingerprint]], since: float) -> Claim:
        """For a run that began at `since`. The claim lasts until the end of the `with`."""
        return Claim(fingerprints)

    def visited(self, owners: Collection[bytes]) -> None:
        """Of the claimed mailboxes, these have been read in full."""

    def wait_for_site(self) -> None:
        """Until the end of the `with`, no other host's nightly run refits the site."""

    def has_moved(self, owner: bytes) -> bool:
        """Whether another host was the last to find this mailbox."""
        return False

    def unseen_since(self, owner: bytes, when: float) -> bool:
        """Whether it is certain that no host has found this mailbox since then."""
        return True
