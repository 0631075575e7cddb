"""The row of bench.speed on the cost to a real Postfix, which queues each message and discards it."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.mail import Mail
from bench.measuring import BenchError, interleaved, print_ratio
from bench.stores import USER
from bench.workbench import Workbench
from tests.servers.postfix import Postfix, snippet
from tests.servers.process import free_address, wait_until

CLIENTS = 8
DISCARD = "\ndefault_transport = discard\n"


def _messages_a_second(server: Postfix, mails: Sequence[Mail]) -> float:
    """From the first connection to the last delivery. Each message has its own SMTP session."""
    with server.server.log_path.open("rb") as log, ThreadPoolExecutor(CLIENTS) as pool:
        log.seek(0, 2)
        lines, started = bytearray(), time.perf_counter()
        list(pool.map(lambda mail: server.send(mail.raw, USER), mails))

        def all_delivered() -> bool:
            lines.extend(log.read())
            return lines.count(b"postfix/discard") >= len(mails)

        wait_until(all_delivered, "Postfix to deliver", explain=lambda: server.log()[-2000:])
        return len(mails) / (time.perf_counter() - started)


def postfix(bench: Workbench) -> None:
    name, back = bench.first_name, free_address()
    mails = bench.real_mail(bench.options.messages)[name]
    with (
        bench.daemon("--next-hop", back, listeners=("milter", "lmtp")) as daemon,
        Postfix(DISCARD) as plain,
        Postfix(
            snippet("postfix/milter.main.cf", {"127.0.0.1:8895": daemon.address["milter"]}) + DISCARD
        ) as milter,
        Postfix(
            snippet("postfix/filter.main.cf", {"127.0.0.1:10025": daemon.address["lmtp"]}) + DISCARD,
            snippet("postfix/filter.master.cf", {"127.0.0.1:10026": back}),
        ) as lmtp,
    ):
        servers = {"plain": plain, "milter": milter, "lmtp": lmtp}
        trials = {kind: partial(_messages_a_second, server, mails) for kind, server in servers.items()}
        rates = interleaved(1 + bench.rounds, trials)  # the first round starts Postfix's processes
        for listener, what in (("milter", "the milter"), ("lmtp", "the LMTP filter")):
            scored = daemon.metric("milterd_messages_total", listener=listener, model="personal")
            if scored != (1 + bench.rounds) * len(mails):
                raise BenchError(f"{what} scored only {scored:.0f} of Postfix's messages")
            pair = rates[listener][1:], rates["plain"][1:]
            print_ratio(f"Postfix with {what} / without", name, "messages a second", *pair)
