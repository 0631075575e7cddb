"""Silent peers, against listeners in this process whose timeouts are cut short."""

import asyncio

import pytest
import uvloop

from milterd.config.endpoint import parse_endpoint
from milterd.core.settings import Settings
from milterd.lmtp import next_hop
from milterd.lmtp import server as lmtp
from milterd.serving import metrics
from milterd.serving.screener import Screener
from milterd.spamd import server as spamd
from tests.lmtp.peers import NextHop
from tests.two_users import HAM

OPENING = b"LHLO a\r\nMAIL FROM:<>\r\nRCPT TO:<a>\r\nRCPT TO:<b>\r\nDATA\r\n"


@pytest.fixture
def screener(tmp_path):
    return Screener(Settings(store=str(tmp_path)))


def all_that_it_says(factory, data):
    """Up to the moment at which the listener hangs up."""

    async def talk():
        async with await asyncio.get_running_loop().create_server(factory, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(data)
            said = await asyncio.wait_for(reader.read(), 20)
            writer.close()
            return said

    return uvloop.run(talk())


def test_a_half_sent_spamd_request_is_closed(screener, monkeypatch):
    monkeypatch.setattr(spamd, "REQUEST_SECONDS", 0.1)
    assert all_that_it_says(spamd.protocol_factory(screener, False), b"CHECK SPAMC/1.5\r\n") == b""
    assert (screener.meter.value(metrics.ERRORS, "timeout"), screener.connections.held) == (1, 0)


def test_a_half_sent_lmtp_message_is_closed(screener, monkeypatch):
    monkeypatch.setattr(lmtp, "CLIENT_SECONDS", 0.3)
    with NextHop() as hop:
        said = all_that_it_says(lmtp.protocol_factory(screener, parse_endpoint(hop.address)), OPENING + HAM)
    assert said.endswith(b"354 Go ahead\r\n")
    assert (screener.meter.value(metrics.ERRORS, "timeout"), screener.connections.held) == (1, 0)
    assert hop.connections == []


@pytest.mark.parametrize(("silent_at", "timeout"), [("DATA", "COMMAND_SECONDS"), (HAM, "MESSAGE_SECONDS")])
def test_a_silent_next_hop_defers_every_recipient_after_one_wait(screener, monkeypatch, silent_at, timeout):
    monkeypatch.setattr(next_hop, timeout, 0.3)
    with NextHop() as hop:
        hop.answer = {silent_at: "250-and the rest never comes"}.get
        factory = lmtp.protocol_factory(screener, parse_endpoint(hop.address))
        said = all_that_it_says(factory, OPENING + HAM + b".\r\nQUIT\r\n")
    assert [line[:3] for line in said.splitlines()[-3:]] == [b"451", b"451", b"221"]
    assert len(hop.connections) == 1
