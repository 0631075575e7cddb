"""Run the filter, in the foreground, with its log on standard error.

With no listener named here or in the config file, it serves the milter on 127.0.0.1:8895
and metrics on 127.0.0.1:9895. Once any is named here, only those named here open.
ADDR is HOST:PORT, inet:HOST:PORT or unix:PATH.

  milterd serve
  milterd serve --milter unix:/var/spool/postfix/milterd/milter.sock --reject-at 0.9999
  milterd serve --lmtp 127.0.0.1:10025 --next-hop 127.0.0.1:10026
  milterd serve --spamd 127.0.0.1:783 --metrics 127.0.0.1:9895

SIGHUP reloads the config file. SIGTERM and Ctrl-C finish the messages in flight, then stop.
"""

import argparse
import gc
import time
from functools import partial

from milterd.cli.hosts import peers_of
from milterd.config import load_settings
from milterd.config.endpoint import parse_endpoint
from milterd.config.listeners import NAMES, field_of
from milterd.core.errors import MilterdError
from milterd.core.settings import Settings
from milterd.daemon.announcing import announce
from milterd.daemon.children import Children
from milterd.daemon.listeners import Listening, close_listeners, next_hop_of, open_listeners
from milterd.daemon.supervisor import Supervisor, hold_signals
from milterd.daemon.worker import ProtocolFactory
from milterd.serving.log import log
from milterd.serving.screener import Screener, warm_up
from milterd.serving.upgrader import Upgrader


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for option, purpose in {
        "--milter": "listen for Postfix or Sendmail",
        "--lmtp": "listen as Postfix's content filter, which gives each recipient their own headers",
        "--next-hop": "the SMTP server that the content filter hands mail back to",
        "--spamd": "listen for spamc, Exim or Haraka",
        "--spamd-tell": "a Unix socket on which 'spamc -L' may teach users' models",
        "--metrics": "serve /metrics for Prometheus",
    }.items():
        parser.add_argument(option, metavar="ADDR", help=purpose)
    parser.add_argument("--workers", metavar="N", type=int, help="worker processes (default: one a core)")
    parser.add_argument(
        "--reject-at",
        metavar="PROBABILITY",
        type=float,
        help="have the milter reject mail that is at least this likely to be spam, even if that is below"
        " flag_at (default: only tag it)",
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    _check(arguments)
    settings = _overridden(settings, arguments)
    warm_up(settings)
    hold_signals()
    listeners, problems = open_listeners(settings.listen, use_defaults=not _named(arguments))
    try:
        _serve(arguments, settings, listeners, problems)
    finally:
        close_listeners(listeners)
        log.flush()
    return 0


def _serve(
    arguments: argparse.Namespace, settings: Settings, listeners: list[Listening], problems: list[str]
) -> None:
    def load() -> Settings:
        return _overridden(load_settings(arguments.config, arguments.store, log.say, strict=True), arguments)

    children = Children(settings, load, listeners)
    for problem in problems:
        children.report("config", f"{problem}; the other listeners go on")
    children.add_servers(partial(_protocol_factory, children))
    children.add_helper("upgrader", lambda screener: Upgrader(screener, children.refits, peers_of).run)
    if settings.hub:
        _add_hub_children(children, settings.hub, sends=any(each.name == "spamd-tell" for each in listeners))
    supervisor = Supervisor(children.all, children.report)
    gc.freeze()  # else the collector would copy the shared pages into every worker
    supervisor.run(partial(announce, listeners, settings.store), children.reloader)
    close_listeners(listeners)  # while the workers drain, an MTA is refused at once instead of waiting
    log.say("stopping")
    supervisor.stop()


def _add_hub_children(children: Children, url: str, sends: bool) -> None:
    from milterd.hub.children import Follower, HistoryExchange, Sender
    from milterd.hub.connection import parse_url

    parse_url(url)
    children.hub_current_at[0] = time.monotonic()
    children.add_helper("hub follower", lambda screener: Follower(screener, url, children.hub_current_at).run)
    children.add_helper("hub history", lambda screener: HistoryExchange(screener, url).run)
    if sends:
        children.add_helper("hub sender", lambda screener: Sender(screener, url).run)


def _named(arguments: argparse.Namespace) -> set[str]:
    return {name for name in NAMES if getattr(arguments, field_of(name)) is not None}


def _check(arguments: argparse.Namespace) -> None:
    for name in _named(arguments):
        parse_endpoint(getattr(arguments, field_of(name)))
    if _named(arguments) == {"metrics"}:
        raise MilterdError(
            "only the listeners that are named open: add --milter, --lmtp or --spamd to --metrics"
        )
    if arguments.workers is not None and arguments.workers < 1:
        raise MilterdError(f"--workers takes a number above 0, not {arguments.workers}")
    if arguments.reject_at is not None and not 0 < arguments.reject_at < 1:
        raise MilterdError(f"--reject-at takes a probability above 0 and below 1, not {arguments.reject_at}")


def _overridden(settings: Settings, arguments: argparse.Namespace) -> Settings:
    listen, policy = settings.listen, settings.policy
    if _named(arguments):
        listen = listen._replace(**{field: getattr(arguments, field) for field in map(field_of, NAMES)})
    return settings._replace(
        listen=listen._replace(
            next_hop=arguments.next_hop or listen.next_hop, workers=arguments.workers or listen.workers
        ),
        policy=policy._replace(reject_at=arguments.reject_at or policy.reject_at),
    )


def _protocol_factory(children: Children, listening: Listening, screener: Screener) -> ProtocolFactory:
    """Imports only the listeners that are in use."""
    if listening.name == "milter":
        from milterd.milter import server as milter

        return milter.protocol_factory(screener, listening.over_tcp)
    if listening.name == "lmtp":
        from milterd.lmtp import server as lmtp

        return lmtp.protocol_factory(screener, next_hop_of(children.settings.listen))
    if listening.name == "metrics":
        from milterd.daemon import exporter

        return exporter.protocol_factory(screener, children.meters, children.hub_current_at)
    from milterd.spamd import server as spamd

    return spamd.protocol_factory(screener, allow_tell=listening.name == "spamd-tell")
