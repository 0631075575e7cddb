"""Signals, dying workers and systemd."""

import os
import signal
import socket
import time

import pytest

from milterd.core.settings import Addresses, Settings
from milterd.daemon import reloading
from tests.servers.milter_client import MilterClient, packet
from tests.servers.milterd import MILTERD
from tests.servers.process import PATIENCE, Process, answers, wait_until
from tests.two_users import HAM


def header_names(address):
    with MilterClient(address) as client:
        return {name for name, _ in client.send(HAM).added}


def test_a_killed_worker_is_replaced_and_no_count_is_lost(daemon):
    waits = []
    for _ in range(3):
        time.sleep(0.3)  # a worker that has only just started is replaced more slowly
        (worker,), killed = daemon.children(), time.monotonic()
        os.kill(worker, signal.SIGKILL)
        assert header_names(daemon.address["milter"])
        waits.append(time.monotonic() - killed)
        wait_until(lambda worker=worker: daemon.children() != [worker])
    print(f"from SIGKILL to a verdict: {waits}")
    assert min(waits) < 1
    assert daemon.metric("milterd_messages_total", verdict="ham") == 3
    assert daemon.metric("milterd_errors_total", kind="worker_died") == 3


def test_a_slow_reload_does_not_starve_the_watchdog(open_path):
    config, gate = open_path / "milterd.toml", open_path / "gate"
    config.write_text("")
    os.mkfifo(gate)
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
        socket.create_server(("127.0.0.1", 0)) as tcp,
    ):
        manager.bind(f"{open_path}/notify")
        manager.settimeout(PATIENCE)
        with under_systemd(open_path, "milter", [tcp], "--config", config) as daemon:
            daemon.wait_for_log("is ready")
            config.write_text(f'addresses.alias_command = ["cat", "{gate}"]')
            daemon.process.send_signal(signal.SIGHUP)
            with gate.open("w"):  # the command now runs, and waits
                assert [manager.recv(100) for _ in range(60)][-1] == b"WATCHDOG=1"
                assert "reloaded" not in daemon.log()
            daemon.wait_for_log("reloaded the settings")


def test_the_alias_command_runs_again_and_its_failure_keeps_the_old_table(tmp_path, monkeypatch):
    monkeypatch.setattr(reloading, "ALIAS_SECONDS", 0)
    table, errors = tmp_path / "table", []
    table.write_text("a@example.com b@example.com")
    settings = Settings(addresses=Addresses(alias_command=("cat", str(table))))
    reloader = reloading.Reloader(settings, Settings, lambda _, cause: errors.append(cause))
    wait_until(reloader.poll)
    table.unlink()
    wait_until(lambda: reloader.poll() or errors)
    assert "cat failed: status 1" in errors[0]
    assert reloader.fetch().aliases == {"a@example.com": "b@example.com"}


def test_sighup_reloads_a_good_config_and_keeps_the_old_one_otherwise(start_daemon):
    daemon = start_daemon("--workers", 2)
    address, trial = daemon.address["milter"], {"X-Trial-Status", "X-Trial-Level"}
    with MilterClient(address) as lasting:
        daemon.config.write_text('header_prefix = "X-Trial"')
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: header_names(address) == header_names(address) == trial)
        assert lasting.send(HAM).header("X-Trial-Status")
    daemon.config.write_text('header_prefx = "X-Other"')
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("error=config keeping the old settings")
    for worker in daemon.children():
        os.kill(worker, signal.SIGKILL)
    daemon.wait_for_log("started worker", times=4)
    assert header_names(address) == header_names(address) == trial
    assert daemon.metric("milterd_errors_total", kind="config") == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_stopping_finishes_the_message_in_flight(daemon, number):
    address = daemon.address["milter"]
    with MilterClient(address) as idle, MilterClient(address) as busy:
        busy.begin(HAM, queue_id="LAST")
        os.killpg(daemon.pid, number)
        assert idle.socket.recv(1) == b""
        assert not answers(address)
        assert daemon.process.poll() is None
        assert busy.finish().header("X-Spam-Status")
        assert daemon.process.wait(10) == 0
    assert "LAST: listener=milter" in daemon.log()
    assert "error=" not in daemon.log()


def test_workers_do_not_outlive_a_killed_supervisor(daemon):
    daemon.process.kill()
    wait_until(lambda: not any(map(answers, daemon.address.values())), "the ports to be free")


def under_systemd(directory, names, sockets, *arguments):
    """Passes the sockets as systemd does: from descriptor 3 on, with the process id in the environment."""
    environment = {
        "LISTEN_FDS": str(len(sockets)),
        "LISTEN_FDNAMES": names,
        "NOTIFY_SOCKET": f"{directory}/notify",
        "WATCHDOG_USEC": "300000",
    }
    sources = [passed.fileno() for passed in sockets]
    spare = " ".join(f"{900 + n}<&{source}" for n, source in enumerate(sources))
    placed = " ".join(f"{3 + n}<&{900 + n}-" for n in range(len(sources)))
    command = ["bash", "-c", f'LISTEN_PID=$$ exec "$@" {spare} {placed}', "-", *MILTERD, "serve", *arguments]
    options = {"env": {**os.environ, **environment}, "pass_fds": sources}
    return Process([*command, "--store", directory / "store"], directory / "log", **options)


def test_socket_activation_readiness_and_watchdog(open_path):
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(f"{open_path}/m", family=socket.AF_UNIX) as unix,
        socket.create_server(("127.0.0.1", 0)) as metrics,
    ):
        manager.bind(f"{open_path}/notify")
        manager.settimeout(PATIENCE)
        states = iter(lambda: manager.recv(100), None)
        with under_systemd(open_path, "milter:milter:metrics", [tcp, unix, metrics]) as daemon:
            assert b"READY=1" in states
            assert [next(states) for _ in range(3)] == [b"WATCHDOG=1"] * 3
            assert (
                header_names(f"127.0.0.1:{tcp.getsockname()[1]}")
                == header_names(f"unix:{open_path}/m")
                != set()
            )
            daemon.wait_for_log(f"metrics on inet:127.0.0.1:{metrics.getsockname()[1]}")
            daemon.process.terminate()
            assert b"STOPPING=1" in states
        assert answers(f"unix:{open_path}/m")  # it is systemd's, and waits for the next start


@pytest.mark.parametrize(
    ("name", "cause"), [("milterd.socket", "FileDescriptorName="), ("spamd-tell", "unix:")]
)
def test_a_passed_socket_that_does_not_fit_is_refused(open_path, name, cause):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        under_systemd(open_path, name, [tcp], "--milter", f"unix:{open_path}/m") as daemon,
    ):
        daemon.wait_for_log("is ready: milter on unix:")
    assert cause in daemon.log()


def test_a_child_that_hangs_is_killed_and_replaced(open_path):
    script = """
import time
from milterd.core.settings import Settings
from milterd.daemon.reloading import Reloader
from milterd.daemon.supervisor import Child, Supervisor, hold_signals
from milterd.serving.log import log

def run(heartbeat):
    heartbeat.ready()
    log.say(f"after a fault: {heartbeat.predecessor_faulted}")
    time.sleep(60)

hold_signals()
supervisor = Supervisor([Child("sleeper", run, patience=0.5)], lambda kind, cause: log.say(cause))
supervisor.run(announce=lambda: None, reloader=Reloader(Settings(), Settings, print))
supervisor.stop()
"""
    with Process([MILTERD[0], "-c", script], open_path / "log") as supervisor:
        supervisor.wait_for_log("sleeper ended: it hung")
        supervisor.wait_for_log("after a fault: True")


def test_a_message_that_is_abandoned_during_the_stop_is_no_error(daemon):
    with MilterClient(daemon.address["milter"]) as client, MilterClient(daemon.address["milter"]) as idle:
        client.begin(HAM)
        client.flush()
        daemon.process.terminate()
        assert idle.socket.recv(1) == b""
        client.socket.sendall(packet(b"A"))
        assert client.socket.recv(1) == b""
    assert daemon.process.wait(30) == 0
    assert "error=" not in daemon.log()
