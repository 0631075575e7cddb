"""The rows of bench.speed that compare servers' CPU time."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import product

from bench import peers
from bench.clients import at_once, costs_of, play_lmtp, play_milter, play_spamd, server_of
from bench.mail import Feed
from bench.measuring import NO_TARGET, Target, print_amount, print_ratio, server_cpu
from bench.peers import Server
from bench.stores import address
from bench.workbench import MAILBOXES, Workbench
from tests.lmtp.peers import NextHop

UNIT = "CPU µs a message"
CONNECTIONS = {"new connections": False, "kept connection": True}
IN_FLIGHT = (1, 4)
CLIENTS = (2, 4, 16)
PAUSE_SECONDS = 0.05


def _against_milter(
    bench: Workbench,
    peer: Server,
    chosen: Mapping[str, Feed],
    target: Target,
    loads: Sequence[int] = (1,),
) -> None:
    with bench.daemon() as daemon:
        for (name, feed), (connection, kept), load in product(chosen.items(), CONNECTIONS.items(), loads):
            if load == 1 or name in bench.corpora:
                play = partial(at_once, load, partial(play_milter, kept=kept))
                ways = {"theirs": (play, peer), "ours": (play, server_of(daemon))}
                costs = costs_of(ways, feed, bench.rounds)
                what = f"{peer.name} / milter, {connection}, {load} in flight"
                print_ratio(what, name, UNIT, *costs.values(), target if name in bench.corpora else NO_TARGET)


def milter(bench: Workbench) -> None:
    with peers.rspamd(bench.directory / "rspamd", bench.to_learn) as rspamd:
        _against_milter(bench, rspamd, bench.all_feeds(), Target(least=5), IN_FLIGHT)


def paced(bench: Workbench) -> None:
    """At the pace of a busy site, where each message finds the CPU's caches cold."""
    play = partial(play_milter, pause=PAUSE_SECONDS)
    with peers.rspamd(bench.directory / "paced", bench.to_learn) as rspamd, bench.daemon() as daemon:
        ways = {"theirs": (play, rspamd), "ours": (play, server_of(daemon))}
        for name, feed in bench.feeds(bench.options.slow_messages).items():
            what = f"rspamd / milter, new connections, {1 / PAUSE_SECONDS:g} messages a second"
            print_ratio(what, name, UNIT, *costs_of(ways, feed, bench.rounds).values())


def installed(bench: Workbench) -> None:
    with peers.rspamd(bench.directory / "installed", bench.to_learn, with_rules=True) as rspamd:
        _against_milter(bench, rspamd, bench.feeds(bench.options.slow_messages), NO_TARGET)


def pymilter(bench: Workbench) -> None:
    with peers.pymilter(bench.directory / "pymilter.log", bench.store) as peer:
        _against_milter(bench, peer, bench.feeds(bench.options.slow_messages), Target(least=1))


def spamd(bench: Workbench) -> None:
    with (
        peers.spamd(bench.directory / "spamd", bench.learned_files) as peer,
        bench.daemon(listeners=("spamd",)) as daemon,
    ):
        ways = {"theirs": (play_spamd, peer), "ours": (play_spamd, server_of(daemon, "spamd"))}
        for name, feed in bench.feeds(bench.options.slow_messages).items():
            costs = costs_of(ways, feed, bench.rounds)
            print_ratio("spamd / spamd listener", name, UNIT, *costs.values(), Target(least=20))


def lmtp(bench: Workbench) -> None:
    everyone = [address(number) for number in range(MAILBOXES)]
    with NextHop() as hop, ExitStack() as daemons:

        def own(listener: str) -> Server:
            """A daemon for each way, or one would warm the caches for the next."""
            arguments = ("--next-hop", hop.address) if listener == "lmtp" else ()
            return server_of(daemons.enter_context(bench.daemon(*arguments, listeners=(listener,))), listener)

        ways = {
            "scoring alone": (partial(play_milter, kept=True, recipients=lambda: everyone), own("milter")),
            "with its copy": (partial(play_lmtp, hop=hop, kept=True, recipients=everyone), own("lmtp")),
        }
        for connection, kept in CONNECTIONS.items():
            ways[f"milter {kept}"] = (partial(play_milter, kept=kept), own("milter"))
            ways[connection] = (partial(play_lmtp, hop=hop, kept=kept), own("lmtp"))
        for name, feed in bench.feeds(bench.options.messages).items():
            costs = costs_of(ways, feed, bench.rounds)
            for connection, kept in CONNECTIONS.items():
                pair = costs[connection], costs[f"milter {kept}"]
                print_ratio(f"LMTP filter / milter, {connection}", name, UNIT, *pair, Target(most=3))
            first = costs["kept connection"]
            for what, one, target in (
                ("scoring alone", costs["milter True"], Target(most=0.2)),
                ("with its copy", first, NO_TARGET),
            ):
                more = [
                    (many - single) / (MAILBOXES - 1) for many, single in zip(costs[what], one, strict=True)
                ]
                print_ratio(f"one more recipient, {what} / LMTP's first", name, "CPU µs", more, first, target)


def workers(bench: Workbench) -> None:
    name = bench.first_name
    feed = bench.feeds(3 * bench.options.messages)[name]
    with bench.daemon("--workers", 2) as two, bench.daemon() as one:
        before = list(map(server_cpu, two.children()))
        for (connection, kept), clients in product(CONNECTIONS.items(), CLIENTS):
            play = partial(at_once, clients, partial(play_milter, kept=kept))
            ways = {"two": (play, server_of(two)), "one": (play, server_of(one))}
            costs = costs_of(ways, feed, bench.rounds)
            what = f"two workers / one, {clients} clients, {connection}"
            print_ratio(what, name, UNIT, *costs.values(), Target(most=1.1))
        spent = [server_cpu(pid) - start for pid, start in zip(two.children(), before, strict=True)]
    print_amount(
        "the busier worker's share of CPU", name, "%", [100 * max(spent) / sum(spent)], Target(most=55)
    )
