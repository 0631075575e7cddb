"""The listener in this process, where scoring can be made to fail or to take its time."""

import asyncio
import threading

import pytest

from milterd.core.settings import Policy, Settings
from milterd.core.text.budget import TooSlowError
from milterd.milter.server import protocol_factory
from milterd.scoring import pipeline
from milterd.serving import metrics
from milterd.serving import screener as screening
from milterd.serving.screener import INLINE_BYTES, Screener
from tests.servers.milter_client import MilterClient
from tests.two_users import ALICE, HAM, SPAM, copy_of_store

FORGED = b"X-Spam-Flag: NO\r\nX-Spam-Level:\r\nX-Spam-Flag: NO\r\n"
DELETED = [("x-spam-flag", 2, ""), ("x-spam-flag", 1, ""), ("x-spam-level", 1, "")]
LARGE = SPAM + b" " * INLINE_BYTES


@pytest.fixture
def screener(tmp_path):
    screener = Screener(Settings(store=str(copy_of_store(tmp_path))))
    screener.start()
    yield screener
    screener.keeper.close()


def talk(screener, conversation):
    """Runs `conversation(connect)` in a thread, while the listener serves."""

    async def serve():
        factory = protocol_factory(screener, over_tcp=True)
        async with await asyncio.get_running_loop().create_server(factory, "127.0.0.1") as server:
            address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            return await asyncio.to_thread(conversation, lambda: MilterClient(address, timeout=30))

    return asyncio.run(serve())


def answer_to(screener, message, recipients=(ALICE,), **envelope):
    def conversation(connect):
        with connect() as client:
            return client.send(message, recipients, **envelope)

    return talk(screener, conversation)


@pytest.mark.parametrize(("step", "kind"), [("read_deliveries", "parse"), ("judge", "score")])
@pytest.mark.parametrize("message", [SPAM, LARGE], ids=["small", "large"])
def test_an_internal_error_lets_the_message_through_unscored(screener, monkeypatch, step, kind, message):
    monkeypatch.setattr(f"milterd.serving.screener.{step}", lambda *_: 1 / 0)
    assert answer_to(screener, FORGED + message) == ("continue", "", [], DELETED)
    assert screener.meter.value(metrics.ERRORS, kind) == 1
    assert screener.meter.value(metrics.UNSCORED, "milter", "error") == 1
    assert screener.connections.held == 0


def test_a_score_that_is_no_number_is_an_error(screener, monkeypatch):
    judge = pipeline.decide
    monkeypatch.setattr(pipeline, "decide", lambda *arguments: judge(*arguments)._replace(score=float("nan")))
    assert answer_to(screener, FORGED + SPAM) == ("continue", "", [], DELETED)


def test_one_slow_message_holds_up_neither_small_nor_large_ones(screener, monkeypatch):
    is_stuck, may_go_on, read = threading.Event(), threading.Event(), screening.read_deliveries

    def slow_read(deliveries, settings, patience):
        if b"X-Mailer: slow" in deliveries[0].content:
            if patience is not None:
                raise TooSlowError
            is_stuck.set()
            may_go_on.wait(60)
        return read(deliveries, settings, patience)

    def conversation(connect):
        with connect() as slow, connect() as other:
            waiting = threading.Thread(target=slow.send, args=[b"X-Mailer: slow\r\n" + LARGE])
            waiting.start()
            assert is_stuck.wait(30)
            flags = [other.send(message, [ALICE]).header("X-Spam-Flag") for message in (HAM, LARGE)]
            assert waiting.is_alive()
            may_go_on.set()
            waiting.join()
            return flags

    monkeypatch.setattr(screening, "read_deliveries", slow_read)
    assert talk(screener, conversation) == [None, "YES"]


def test_authenticated_mail_is_scored_only_on_request(screener):
    assert answer_to(screener, FORGED + SPAM, login="ann") == ("continue", "", [], DELETED)
    screener.reconfigure(screener.settings._replace(score_authenticated=True))
    assert answer_to(screener, SPAM, login="ann").header("X-Spam-Flag") == "YES"


def test_a_user_who_opted_out_gets_no_headers(screener):
    screener.reconfigure(screener.settings._replace(policy_for={ALICE: {"enabled": False}}))
    assert answer_to(screener, FORGED + SPAM) == ("continue", "", [], DELETED)
    assert screener.meter.value(metrics.UNSCORED, "milter", "opted_out") == 1


def test_on_trial_another_filters_headers_are_left_alone(screener):
    screener.reconfigure(screener.settings._replace(header_prefix="X-Trial"))
    answer = answer_to(screener, FORGED + b"X-Trial-Flag: NO\r\n" + SPAM)
    assert answer.changed == [("x-trial-flag", 1, "")]
    assert {name for name, _ in answer.added} == {"X-Trial-Flag", "X-Trial-Status", "X-Trial-Level"}


def test_nothing_is_rejected_for_a_recipient_beyond_the_limit(screener):
    screener.reconfigure(screener.settings._replace(policy=Policy(reject_at=0.9)))
    assert answer_to(screener, SPAM, [ALICE] * 1000).action == "reject"
    assert answer_to(screener, SPAM, [ALICE] * 1000 + ["postmaster@example.com"]).action == "continue"


def test_the_mta_is_asked_for_a_bounded_number_of_deletions(screener):
    answer = answer_to(screener, b"X-Spam-Flag: NO\r\n" * 1500 + SPAM)
    assert [index for _, index, _ in answer.changed] == list(range(1000, 0, -1))
    assert answer.header("X-Spam-Flag") == "YES"
    assert screener.meter.value(metrics.ERRORS, "protocol") == 1
