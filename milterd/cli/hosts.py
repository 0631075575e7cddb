"""Connects the commands that learn to the site's other hosts, if it has a hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

from milterd.cli.missing_store import open_to_change
from milterd.cli.terminal import Problems, warn
from milterd.core.settings import Settings
from milterd.learning.learner import Learner
from milterd.learning.peers import Peers
from milterd.upgrading.refitting import Refitter

UPGRADE_SECONDS = 5.0


def peers_of(learner: Learner) -> Peers:
    if not learner.settings.hub:
        return Peers()
    from milterd.hub.publisher import Publisher

    return Publisher(learner.settings.hub, learner, warn)


@contextmanager
def learning(
    settings: Settings, problems: Problems, finish_upgrade: bool = False
) -> Iterator[tuple[Learner, Peers]]:
    """Starts from the hub's models, and ends by publishing whatever has changed.

    After an upgrade it refits the site's model first, and the others last, for a while or to the finish.
    """
    with open_to_change(settings) as store, peers_of(learner := Learner(store, settings)) as peers:
        peers.catch_up()
        try:
            (refitter := Refitter(learner, peers, warn)).refit([])
            yield learner, peers
            refitter.refit_all(inf if finish_upgrade else UPGRADE_SECONDS)
            peers.send()
        finally:
            if peers.problem:
                problems.report(f"{peers.problem}; changes stay on this host until the next run sends them")
