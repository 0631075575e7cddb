import asyncio
import threading

from milterd.core.text.reading import read_message
from milterd.serving.readers import Readers
from tests.hostile_mail import HOSTILE, PAYLOAD, after_attachment, page, plain

SMALL_AND_SLOW = page(b"".join(b'<i style="color:#%06x">x' % n for n in range(5000)))


def thread_that_reads(raw):
    async def run():
        result = asyncio.Future()
        Readers().read(
            len(raw),
            lambda patience: (read_message(raw, patience), threading.current_thread().name),
            result.set_result,
        )
        return await result

    message, thread = asyncio.run(run())
    assert message == read_message(raw)
    return thread.partition("_")[0]


def test_a_message_is_read_where_its_work_fits():
    assert thread_that_reads(plain(PAYLOAD)) == threading.current_thread().name
    assert thread_that_reads(after_attachment(10_000_000)) == "quick-reader"
    assert thread_that_reads(SMALL_AND_SLOW) == "slow-reader"


def test_an_ordinary_large_message_passes_a_queue_of_slow_ones():
    slow, ordinary, may_finish = (
        HOSTILE["2,000 parts of base64 padding"](),
        after_attachment(300_000),
        threading.Event(),
    )

    def read_slow(patience):
        if patience is None:
            return may_finish.wait(60) and "slow"
        return read_message(slow, patience)

    async def run():
        readers, results = Readers(), asyncio.Queue()
        for _ in range(8):
            readers.read(len(slow), read_slow, results.put_nowait)
        readers.read(
            len(ordinary), lambda patience: read_message(ordinary, patience).body, results.put_nowait
        )
        first = await results.get()
        may_finish.set()
        return [first] + [await results.get() for _ in range(8)]

    assert asyncio.run(run()) == [PAYLOAD.decode()] + ["slow"] * 8
