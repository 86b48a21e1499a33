"""Tests for the signal-based background worker."""

import threading

import pytest
import shiboken6
from PySide6.QtCore import QObject

from agecam.core.errors import AgecamError
from agecam.gui.workers import CoalescingWorker, Worker, cancel_workers, wait_for_workers


@pytest.fixture
def owner(qapp):
    parent = QObject()
    yield parent
    if shiboken6.isValid(parent):
        cancel_workers(parent)
        wait_for_workers(parent)


def record_signals(worker):
    events = []
    for name in ("progressed", "published", "succeeded", "failed", "finished"):

        def record_event(*arguments, name=name):
            assert threading.current_thread() is threading.main_thread()
            events.append((name, *arguments))

        getattr(worker, name).connect(record_event)
    return events


def test_signals_arrive_in_order_on_gui_thread(owner, qt_wait_until):
    def run_job(context):
        context.publish("partial")
        context.report_progress(2**40, 2**40)
        return threading.current_thread() is threading.main_thread()

    worker = Worker(run_job, owner)
    events = record_signals(worker)
    worker.start()
    qt_wait_until(lambda: not worker.is_running)
    assert events == [
        ("published", "partial"),
        ("progressed", 2**40, 2**40),
        ("succeeded", False),
        ("finished",),
    ]


@pytest.mark.parametrize(
    ("error", "expected_text"), [(AgecamError("disk full"), "disk full"), (KeyError(), "KeyError")]
)
def test_exception_emits_failed(owner, qt_wait_until, error, expected_text):
    def raise_error(_context):
        raise error

    worker = Worker(raise_error, owner)
    events = record_signals(worker)
    worker.start()
    qt_wait_until(lambda: not worker.is_running)
    assert [event[0] for event in events] == ["failed", "finished"]
    assert expected_text in events[0][1]


def test_cancel_sets_stop_event(owner, qt_wait_until):
    worker = Worker(lambda context: context.stop_event.wait(30), owner)
    events = record_signals(worker)
    worker.start()
    assert worker.is_running
    worker.cancel()
    qt_wait_until(lambda: not worker.is_running)
    assert events[0] == ("succeeded", True)


def test_destroyed_parent_cancels_worker_and_drops_signals(owner, qapp):
    worker = Worker(lambda context: context.stop_event.wait(30), owner)
    events = record_signals(worker)
    worker.start()
    shiboken6.delete(owner)
    worker.wait()
    qapp.processEvents()
    assert worker.is_canceled
    assert events == []


def test_coalescing_worker_runs_first_and_newest_function(owner, qt_wait_until):
    worker = CoalescingWorker(owner, min_interval_ms=0)
    results = []
    worker.succeeded.connect(results.append)
    for index in range(5):
        worker.submit(lambda index=index: index)
    qt_wait_until(lambda: len(results) == 2)
    assert results == [0, 4]
