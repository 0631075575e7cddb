"""Connects the commands that learn to the site's other hosts, if it has a hub."""

from collections.abc import Iterator
from contextlib import contextmanager

from milterd.cli.terminal import Problems, warn
from milterd.core.settings import Settings
from milterd.learning.learner import Learner
from milterd.learning.peers import Peers
from milterd.store.faults import open_store


def peers_of(learner: Learner) -> Peers:
    if not learner.settings.hub:
        return Peers()
    from milterd.hub.publisher import Publisher

    return Publisher(learner.settings.hub, learner, warn)


@contextmanager
def learning(settings: Settings, problems: Problems) -> Iterator[tuple[Learner, Peers]]:
    """Starts from the hub's models, and ends by publishing whatever has changed."""
    with open_store(settings.store) as store, peers_of(learner := Learner(store, settings)) as peers:
        peers.catch_up()
        try:
            yield learner, peers
            peers.send()
        finally:
            if peers.problem:
                problems.report(f"{peers.problem}; changes stay on this host until the next run sends them")
