"""The rows of bench.speed that compare servers' CPU time."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product

from bench import peers
from bench.clients import Play, at_once, cpu_a_message, play_lmtp, play_milter, play_spamd, server_of
from bench.mail import Mail
from bench.measuring import NO_TARGET, Target, interleaved, print_amount, print_ratio, server_cpu
from bench.peers import Server
from bench.stores import address
from bench.workbench import MAILBOXES, Workbench
from tests.lmtp.peers import NextHop

UNIT = "CPU µs a message"
CONNECTIONS = {"new connections": False, "kept connection": True}
IN_FLIGHT = (1, 4)
CLIENTS = (2, 4, 16)


def _costs(
    bench: Workbench, mails: Sequence[Mail], ways: Mapping[str, tuple[Play, Server]]
) -> dict[str, list[float]]:
    for play, server in ways.values():
        play(server, mails[:10])  # what a server loads on first use is no cost of a message
    return interleaved(
        bench.rounds, {name: partial(cpu_a_message, *way, mails) for name, way in ways.items()}
    )


def _against_milter(
    bench: Workbench,
    peer: Server,
    chosen: Mapping[str, list[Mail]],
    target: Target,
    loads: Sequence[int] = (1,),
) -> None:
    with bench.daemon() as daemon:
        for (name, mails), (connection, kept), load in product(chosen.items(), CONNECTIONS.items(), loads):
            if load == 1 or name in bench.corpora:
                play = partial(at_once, load, partial(play_milter, kept=kept))
                costs = _costs(bench, mails, {"theirs": (play, peer), "ours": (play, server_of(daemon))})
                what = f"{peer.name} / milter, {connection}, {load} in flight"
                print_ratio(what, name, UNIT, *costs.values(), target if name in bench.corpora else NO_TARGET)


def milter(bench: Workbench) -> None:
    with peers.rspamd(bench.directory / "rspamd", bench.to_learn) as rspamd:
        _against_milter(bench, rspamd, bench.all_mail, Target(least=5), IN_FLIGHT)


def installed(bench: Workbench) -> None:
    with peers.rspamd(bench.directory / "installed", bench.to_learn, with_rules=True) as rspamd:
        _against_milter(bench, rspamd, bench.real_mail(bench.options.slow_messages), NO_TARGET)


def pymilter(bench: Workbench) -> None:
    with peers.pymilter(bench.directory / "pymilter.log", bench.store) as peer:
        _against_milter(bench, peer, bench.real_mail(bench.options.slow_messages), Target(least=1))


def spamd(bench: Workbench) -> None:
    with (
        peers.spamd(bench.directory / "spamd", bench.learned_files) as peer,
        bench.daemon(listeners=("spamd",)) as daemon,
    ):
        ways = {"theirs": (play_spamd, peer), "ours": (play_spamd, server_of(daemon, "spamd"))}
        for name, mails in bench.real_mail(bench.options.slow_messages).items():
            costs = _costs(bench, mails, ways)
            print_ratio("spamd / spamd listener", name, UNIT, *costs.values(), Target(least=20))


def lmtp(bench: Workbench) -> None:
    everyone = [address(number) for number in range(MAILBOXES)]
    with NextHop() as hop, bench.daemon("--next-hop", hop.address, listeners=("milter", "lmtp")) as daemon:
        as_milter, as_filter = server_of(daemon), server_of(daemon, "lmtp")
        for name, mails in bench.real_mail(bench.options.messages).items():
            ways = {
                "scoring alone": (partial(play_milter, kept=True, recipients=lambda: everyone), as_milter),
                "with its copy": (partial(play_lmtp, hop=hop, kept=True, recipients=everyone), as_filter),
            }
            for connection, kept in CONNECTIONS.items():
                ways[f"milter {kept}"] = (partial(play_milter, kept=kept), as_milter)
                ways[connection] = (partial(play_lmtp, hop=hop, kept=kept), as_filter)
            costs = _costs(bench, mails, ways)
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
    mails = bench.real_mail(3 * bench.options.messages)[name]
    with bench.daemon("--workers", 2) as two, bench.daemon() as one:
        before = list(map(server_cpu, two.children()))
        for (connection, kept), clients in product(CONNECTIONS.items(), CLIENTS):
            play = partial(at_once, clients, partial(play_milter, kept=kept))
            costs = _costs(bench, mails, {"two": (play, server_of(two)), "one": (play, server_of(one))})
            what = f"two workers / one, {clients} clients, {connection}"
            print_ratio(what, name, UNIT, *costs.values(), Target(most=1.1))
        spent = [server_cpu(pid) - start for pid, start in zip(two.children(), before, strict=True)]
    print_amount(
        "the busier worker's share of CPU", name, "%", [100 * max(spent) / sum(spent)], Target(most=55)
    )
