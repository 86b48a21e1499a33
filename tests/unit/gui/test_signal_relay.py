"""Tests for the delivery of session messages to the GUI thread."""

from agecam.gui.signal_relay import SignalRelay
from agecam.runners.messages import Notification
from tests.helpers.previews import make_preview


def test_busy_window_receives_only_latest_preview(qapp, qt_wait_until):
    relay = SignalRelay(qapp)
    received_messages = []
    relay.message_received.connect(received_messages.append)
    previews = [make_preview(captured_at=index) for index in range(50)]
    last_message = Notification("last")
    for message in (*previews, last_message):
        relay.post_message(message)
    qt_wait_until(lambda: last_message in received_messages)
    assert received_messages == [previews[-1], last_message]
