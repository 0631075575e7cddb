"""The limits on buffered bytes and time, which take too much of either to reach through a socket."""

from unittest.mock import Mock

from hypothesis import given
from hypothesis import strategies as st

from milterd.core.settings import Listen
from milterd.serving.connections import (
    MAX_HELD_BYTES,
    MAX_MESSAGE_BYTES,
    MIB,
    RESERVE_BYTES,
    STALL_SECONDS,
    Connections,
)


def admitted(count):
    connections = Connections(Listen(), Mock())
    return connections, [connections.admit("milter", Mock()) for _ in range(count)]


def test_large_messages_share_a_budget_and_small_ones_have_a_reserve():
    _, (first, second, third) = admitted(3)
    assert first.hold(MAX_MESSAGE_BYTES)
    assert not first.hold(1)
    assert second.hold(MAX_MESSAGE_BYTES)
    assert third.hold(MIB)
    assert not third.hold(1)
    first.end_message()
    assert third.hold(1)


def test_when_the_reserve_is_used_up_the_largest_holder_makes_way():
    connections, (largest, large, *small) = admitted(2 + 70)
    assert largest.hold(MAX_MESSAGE_BYTES)
    assert large.hold(MAX_MESSAGE_BYTES - 1)
    assert all(connection.hold(MIB) for connection in small)
    assert connections.everyone() == [large, *small]
    largest.transport.abort.assert_called_once()


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["hold", "release"]), st.integers(0, 100 * MIB)))
)
def test_the_total_is_exact_and_bounded(steps):
    connections, peers = admitted(6)
    for number, action, size in steps:
        getattr(peers[number], action)(size)
        assert connections.held == sum(peer.held for peer in peers) <= MAX_HELD_BYTES + RESERVE_BYTES


def test_silence_within_a_large_message_is_cut_off_sooner():
    connections, (large, small) = admitted(2)
    for connection, size in ((large, 2 * MIB), (small, 1000)):
        connection.hold(size)
        connection.last_heard -= STALL_SECONDS + 1
    connections.sweep()
    assert (connections.everyone(), connections.held) == ([small], 1000)
