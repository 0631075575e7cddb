"""The worker's transport does what asyncio's own does, over a pair of sockets."""

import asyncio
import select
import socket
import time
from contextlib import asynccontextmanager

import pytest

from milterd.daemon.transport import Transport

LARGE = bytes(range(256)) * 20_000


class Recorder(asyncio.Protocol):
    stays_open = False

    def __init__(self):
        self.events, self.received, self.ended = [], b"", asyncio.Event()

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.received += data
        if data == b"fail":
            raise ZeroDivisionError

    def eof_received(self):
        self.events.append("eof")
        return self.stays_open

    def pause_writing(self):
        self.events.append("pause")

    def resume_writing(self):
        self.events.append("resume")

    def connection_lost(self, error):
        self.events.append("broken" if isinstance(error, OSError) else "lost")
        self.ended.set()


@asynccontextmanager
async def connected(kind):
    loop, (near, far), protocol, handlers = asyncio.get_running_loop(), socket.socketpair(), Recorder(), {}
    loop.set_exception_handler(lambda *_: protocol.events.append("reported"))
    far.settimeout(10)
    with far, select.epoll() as doorbell:
        if kind == "ours":
            Transport(near, protocol, loop, doorbell, handlers)
            loop.add_reader(doorbell, lambda: [handlers[each](events) for each, events in doorbell.poll(0)])
        else:
            await loop.connect_accepted_socket(lambda: protocol, near)
        yield protocol, far
        await asyncio.wait_for(protocol.ended.wait(), 10)
        assert (near.fileno(), handlers) == (-1, {})
        loop.remove_reader(doorbell)


async def read(far, size=-1):
    with far.makefile("rb") as file:
        return await asyncio.to_thread(file.read, size)


async def closing_sends_what_is_left(kind):
    async with connected(kind) as (protocol, far):
        protocol.transport.writelines([b"head", memoryview(LARGE), b"tail"])
        assert protocol.transport.get_write_buffer_size() > len(LARGE) / 2
        protocol.transport.close()
        assert await read(far) == b"head" + LARGE + b"tail"
    assert protocol.events.count("lost") == 1


async def a_slow_reader_pauses_the_writer_each_time(kind):
    async with connected(kind) as (protocol, far):
        for _ in range(2):
            protocol.transport.write(LARGE)
            assert await read(far, len(LARGE)) == LARGE
        far.close()
    assert protocol.events == ["pause", "resume", "pause", "resume", "eof", "lost"]


async def a_paused_reader_hears_nothing_and_does_not_spin(kind):
    async with connected(kind) as (protocol, far):
        protocol.transport.pause_reading()
        far.sendall(b"later")
        far.close()
        before = time.process_time()
        await asyncio.sleep(0.2)
        assert (protocol.received, protocol.events) == (b"", [])
        assert time.process_time() - before < 0.1
        protocol.transport.resume_reading()
    assert (protocol.received, protocol.events) == (b"later", ["eof", "lost"])


async def each_side_can_finish_first(kind):
    async with connected(kind) as (protocol, far):
        protocol.stays_open = True
        far.shutdown(socket.SHUT_WR)
        await asyncio.sleep(0.05)
        protocol.transport.write(LARGE)
        protocol.transport.write_eof()
        assert await read(far) == LARGE
        protocol.transport.close()
    assert protocol.events.count("eof") == 1


async def a_peer_that_hangs_up_ends_the_writing(kind):
    async with connected(kind) as (protocol, far):
        protocol.transport.write(LARGE)
        protocol.transport.pause_reading()
        far.close()
    protocol.transport.write(b"too late")
    protocol.transport.abort()
    assert protocol.events == ["pause", "broken"]


async def an_abort_drops_what_is_left(kind):
    async with connected(kind) as (protocol, far):
        protocol.transport.write(LARGE)
        protocol.transport.abort()
        assert protocol.transport.is_closing()
        assert "lost" not in protocol.events  # not within the protocol's own call
        assert len(await read(far)) < len(LARGE)


async def an_exception_ends_the_connection(kind):
    async with connected(kind) as (protocol, far):
        far.sendall(b"fail")
    assert protocol.events == ["reported", "lost"]


@pytest.mark.parametrize("kind", ["ours", "asyncio's"])
@pytest.mark.parametrize(
    "case",
    [
        closing_sends_what_is_left,
        a_slow_reader_pauses_the_writer_each_time,
        a_paused_reader_hears_nothing_and_does_not_spin,
        each_side_can_finish_first,
        a_peer_that_hangs_up_ends_the_writing,
        an_abort_drops_what_is_left,
        an_exception_ends_the_connection,
    ],
)
def test_it_behaves_as_a_protocol_expects(case, kind):
    asyncio.run(case(kind))
