"""Prefetching on a background thread."""

import itertools
import os
import threading
from contextlib import closing

import pytest

from agecam.utils.concurrency import (
    batch_items,
    call_interruptibly,
    iterate_without_preempting,
    map_in_parallel,
    prefetch_items,
)
from tests.helpers.environment import linux_only
from tests.helpers.waiting import wait_until


def test_items_precede_producer_exception():
    def produce_items():
        yield from (None, 1)
        raise ValueError("producer failed")

    items = prefetch_items(produce_items(), 4, threading.Event())
    assert [next(items), next(items)] == [None, 1]
    with pytest.raises(ValueError, match="producer failed"):
        next(items)


def test_producer_is_bounded_and_closed():
    produced = []
    closed = threading.Event()

    def produce_items():
        try:
            for index in itertools.count():
                produced.append(index)
                yield index
        finally:
            closed.set()

    with closing(prefetch_items(produce_items(), 3, threading.Event())) as items:
        next(items)
        wait_until(lambda: len(produced) >= 4)
    wait_until(closed.is_set)
    assert len(produced) == 4  # The consumed item, and a full buffer.


def test_blocked_producer_times_out():
    unblocked = threading.Event()

    def produce_items():
        yield unblocked.wait()

    with pytest.raises(TimeoutError):
        next(prefetch_items(produce_items(), 1, threading.Event(), first_timeout_seconds=0.1))
    unblocked.set()


def test_stop_interrupts_blocking_call():
    stop = threading.Event()
    unblocked = threading.Event()

    def stop_and_block():
        stop.set()
        return unblocked.wait()

    assert call_interruptibly(stop_and_block, stop) is None
    unblocked.set()


def test_incomplete_batch_precedes_producer_error():
    def produce_items():
        yield from range(5)
        raise ValueError("truncated")

    batches = batch_items(produce_items(), 3)
    assert [next(batches), next(batches)] == [[0, 1, 2], [3, 4]]
    with pytest.raises(ValueError, match="truncated"):
        next(batches)


def test_parallel_map_keeps_order_and_results_before_producer_error():
    def produce_items():
        yield from range(10)
        raise ValueError("truncated")

    results = map_in_parallel(str, produce_items(), worker_count=3)
    assert "".join(next(results) for _ in range(10)) == "0123456789"
    with pytest.raises(ValueError, match="truncated"):
        next(results)


@linux_only
def test_batch_scheduling_applies_only_to_producer_thread():
    initial_policy = os.sched_getscheduler(0)
    policies = iterate_without_preempting(os.sched_getscheduler(0) for _ in range(1))
    assert list(prefetch_items(policies, 1, threading.Event())) == [os.SCHED_BATCH]
    assert os.sched_getscheduler(0) == initial_policy
