import multiprocessing
import os
import signal
from itertools import count, islice

import pytest

from milterd.core.errors import MilterdError
from milterd.learning.parallel import in_parallel

LARGE = bytes(8 << 20)  # more than a pipe holds


def test_results_keep_the_order_of_their_jobs():
    assert list(in_parallel(abs, range(0, -100, -1), 3)) == list(range(100))
    assert not multiprocessing.active_children()


def test_a_fault_in_a_job_is_raised_in_its_turn():
    results = in_parallel(int, ["1", "x", "3"], 2)
    assert next(results) == 1
    with pytest.raises(ValueError, match="'x'"):
        next(results)


def test_stopping_early_leaves_no_worker():
    results = in_parallel(abs, count(), 2)
    assert list(islice(results, 3)) == [0, 1, 2]
    results.close()
    assert not multiprocessing.active_children()


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def die_while_answering(job):
    write = os.write

    def write_a_part(connection, data, *_):
        write(connection.fileno(), data[:1000])
        if len(data) > 1000:
            die(job)

    multiprocessing.connection.Connection._send = write_a_part
    return job


@pytest.mark.parametrize("work", [die, die_while_answering])
def test_a_worker_that_dies_amid_large_jobs_ends_the_run(work):
    with pytest.raises(MilterdError, match="worker process was killed"):
        list(in_parallel(work, [LARGE] * 8, 2))
    assert not multiprocessing.active_children()
