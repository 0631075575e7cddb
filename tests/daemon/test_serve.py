"""`milterd serve`: its listeners, metrics and log."""

import grp
import json
import os
import signal
import socket
import stat
import subprocess

import pytest

from milterd.core.settings import Listen
from milterd.daemon import listeners
from tests.servers.milter_client import MilterClient
from tests.servers.milterd import MILTERD, run_milterd
from tests.servers.process import Process, answers, connect, free_address
from tests.two_users import ALICE, BOB, HAM, NEWSLETTER, SPAM, copy_of_store


def test_it_says_what_to_put_in_main_cf(daemon):
    daemon.wait_for_log(f"\nsmtpd_milters = inet:{daemon.address['milter']}\n")


def test_metrics_are_summed_over_workers_and_name_nobody(start_daemon, open_path):
    daemon = start_daemon("--workers", 2, "--reject-at", 0.9, store=copy_of_store(open_path))
    assert daemon.metric("milterd_messages_total") == daemon.metric("milterd_errors_total") == 0
    for message in (HAM, HAM, HAM, SPAM):
        with MilterClient(daemon.address["milter"]) as client:
            client.send(message, [ALICE])
    assert daemon.metric("milterd_messages_total", verdict="ham", action="accept", model="personal") == 3
    assert daemon.metric("milterd_messages_total", verdict="spam", action="reject", listener="milter") == 1
    assert daemon.metric("milterd_score_bucket", le="5.0") == 3
    assert daemon.metric("milterd_score_count") == daemon.metric("milterd_latency_seconds_count") == 4
    assert daemon.metric("milterd_latency_seconds_sum") > 0
    assert daemon.metric("milterd_mailboxes") == 2
    assert daemon.metric("milterd_site_messages", label="spam") >= 60
    assert daemon.metric("milterd_disk_free_bytes") > 0
    assert "alice" not in daemon.scrape()


def test_reject_at_on_the_command_line_may_lie_below_flag_at(start_daemon, open_path):
    store = copy_of_store(open_path)
    checked = run_milterd("check", "--store", store, "--json", "--user", ALICE, "-", input=HAM.decode())
    probability = json.loads(checked.stdout)["probability"]
    assert probability < 0.5
    for factor, rejected in ((0.5, 1), (2, 0)):
        daemon = start_daemon("--reject-at", probability * factor, store=store)
        with MilterClient(daemon.address["milter"]) as client:
            assert (client.send(HAM, [ALICE]).reply or "").count("550") == rejected


def test_the_metrics_listener_survives_bad_requests(daemon):
    with connect(daemon.address["metrics"]), connect(daemon.address["metrics"]) as peer:
        peer.sendall(b"GET /other HTTP/1.0\r\n\r\n")
        assert b" 404 " in peer.recv(100)
        for request in (b"\0" * 30_000, b"GET /metr"):
            with connect(daemon.address["metrics"]) as other:
                other.sendall(request)
        assert daemon.metric("milterd_errors_total") == 0


def test_a_new_model_serves_from_the_next_message_on(start_daemon, open_path):
    daemon = start_daemon(store=copy_of_store(open_path))
    with MilterClient(daemon.address["milter"]) as client:
        assert client.send(NEWSLETTER, [BOB]).header("X-Spam-Status").endswith("model=personal")
        daemon.run("forget", "--user", BOB)
        assert client.send(NEWSLETTER, [BOB]).header("X-Spam-Status").endswith("model=site")


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_either_worker_takes_connections(start_daemon, open_path, kind):
    address = free_address() if kind == "tcp" else f"unix:{open_path}/m"
    daemon = start_daemon("--workers", 2, "--milter", address, listeners=())
    for stuck in daemon.children():
        os.kill(stuck, signal.SIGSTOP)
        try:
            for _ in range(20):
                with MilterClient(address) as client:
                    assert client.send(HAM).added
        finally:
            os.kill(stuck, signal.SIGCONT)
    assert daemon.metric("milterd_errors_total") == 0


def test_one_listeners_trouble_stops_no_other(start_daemon, open_path):
    daemon = start_daemon("--spamd-tell", f"unix:{open_path}/missing/tell", listeners=["milter", "lmtp"])
    with MilterClient(daemon.address["milter"]) as client:
        assert client.send(HAM).added
    assert "missing/tell: No such file or directory; the other listeners go on" in daemon.log()
    assert "needs --next-hop" in daemon.log()
    assert not answers(daemon.address["lmtp"])
    assert daemon.metric("milterd_errors_total", kind="config") == 2


def test_text_from_a_peer_cannot_forge_a_log_line(daemon):
    with MilterClient(daemon.address["milter"]) as client:
        client.send(HAM, ["a verdict=spam\n\x1b[2Jü@example.com"], queue_id="Q\r\n1")
    daemon.wait_for_log(
        r"Q\x0d\x0a1: listener=milter user=a\x20verdict\x3dspam\x0a\x1b[2J\xc3\xbc@example.com "
    )


def test_a_log_reader_that_stalls_does_not_stall_mail(open_path):
    address = free_address()
    command = [*MILTERD, "serve", "--store", open_path / "store", "--workers", 1]
    with Process([*command, "--milter", address], open_path / "log", stderr=subprocess.PIPE) as daemon:
        daemon.wait_for_listener(address)
        with MilterClient(address, timeout=20) as client:
            for _ in range(1000):  # five times what a pipe holds
                assert client.send(HAM, ["x" * 300]).header("X-Spam-Status")
        daemon.process.terminate()
        assert daemon.process.wait(20) == 0
        daemon.process.stderr.close()


def test_socket_files_get_their_modes_and_are_removed(start_daemon, open_path):
    group = grp.getgrgid(os.getgid()).gr_name
    paths = {name: open_path / name for name in ("milter", "spamd-tell")}
    arguments = [word for name, path in paths.items() for word in (f"--{name}", f"unix:{path}")]
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(paths["milter"]))
    for config, modes in (("", [0o666, 0o660]), (f'[listen]\nsocket_group = "{group}"', [0o660, 0o660])):
        with start_daemon(*arguments, listeners=(), config=config):
            assert [stat.S_IMODE(path.stat().st_mode) for path in paths.values()] == modes
        assert not any(path.exists() for path in paths.values())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--milter {taken}", "Address already in use"),
        ("--milter unix:{directory}/live", "Address already in use"),
        ("--milter unix:{directory}/file", "Address already in use"),
        ("--milter unix:{directory}/missing/m", "No such file or directory"),
        ("--milter 8895", "is not an address"),
        ("--lmtp {free}", "needs --next-hop"),
        ("--lmtp {free} --next-hop {free}", "is the LMTP filter itself"),
        ("--spamd-tell {free}", "only unix:PATH"),
        ("--metrics {free}", "add --milter"),
        ("--milter {free} --workers 0", "above 0"),
        *((f"--milter {{free}} --reject-at={p}", "above 0 and below 1") for p in (0, 1, 99, -0.5, "nan")),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(open_path, arguments, cause):
    (open_path / "file").write_text("kept")
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket(socket.AF_UNIX) as live:
        live.bind(f"{open_path}/live")
        live.listen()
        places = {
            "taken": f"127.0.0.1:{taken.getsockname()[1]}",
            "free": free_address(),
            "directory": open_path,
        }
        result = run_milterd(
            "serve", "--store", open_path / "s", *arguments.format(**places).split(), check=False
        )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
    assert (open_path / "file").read_text() == "kept"
    assert (open_path / "live").exists()


def names_opened(listen):
    opened, _ = listeners.open_listeners(listen, use_defaults=True)
    names = [listening.name for listening in opened]
    listeners.close_listeners(opened)
    return names


def test_defaults_apply_only_where_nothing_is_set_and_metrics_are_optional(monkeypatch):
    monkeypatch.setattr(listeners, "DEFAULT_MILTER", free_address())
    monkeypatch.setattr(listeners, "DEFAULT_METRICS", metrics := free_address())
    assert names_opened(Listen()) == ["milter", "metrics"]
    assert names_opened(Listen(spamd=free_address())) == ["spamd"]
    assert names_opened(Listen(metrics=free_address())) == ["metrics", "milter"]
    with socket.create_server(("127.0.0.1", int(metrics.partition(":")[2]))):
        assert names_opened(Listen()) == ["milter"]


def test_the_command_line_replaces_the_config_files_listeners(start_daemon):
    daemon = start_daemon(config=f'[listen]\nspamd = "{free_address()}"')
    assert "spamd" not in daemon.log()
