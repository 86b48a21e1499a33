"""The panel, the live page, MQTT and the report agree on today's totals of two cameras."""

import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import pytest

from agecam.gui.application import LaunchOptions, open_window, open_windows
from agecam.runners.network_outputs import NetworkConfig
from agecam.sinks.http.access import ServerOptions
from agecam.sinks.mqtt_address import parse_mqtt_url
from tests.helpers.environment import linux_only
from tests.helpers.http import fetch_stats
from tests.helpers.mjpeg_server import MjpegServer
from tests.helpers.mqtt_broker import MqttBroker, requires_mosquitto
from tests.helpers.scenes import make_frame, make_two_face_frame
from tests.helpers.visit_logs import run_json_report
from tests.helpers.window import closing_window

CAMERA_NAMES = ("Door", "Hall")
LOG_PATHS = (Path("door.csv"), Path("hall.csv"))


@pytest.fixture
def advance_day():
    """A function that advances the local date by one day, through a change of time zone."""
    # Neither zone may reach its real midnight during the test.
    hours_west = 10 if datetime.now(UTC).hour in (11, 12) else 12
    with pytest.MonkeyPatch.context() as monkeypatch:

        def set_time_zone(hours):
            monkeypatch.setenv("TZ", f"LOCAL{hours:+}")
            time.tzset()

        set_time_zone(hours_west)
        yield lambda: set_time_zone(hours_west - 24)
    time.tzset()


# Each of the following functions returns the visit counts of Door, Hall and both together.


def read_panel_totals(window):
    panel = window.audience_panel
    totals = []
    for choice in (*CAMERA_NAMES, "All cameras"):
        panel.camera_combo.setCurrentText(choice)
        is_listed = panel.camera_combo.currentText() == choice
        totals.append(int(panel.visit_count_label.text()) if is_listed else None)
    return totals


def read_page_totals(window):
    stats = fetch_stats(window.state.outputs.server_url)
    cameras = stats["today"]["cameras"]
    return [
        *(cameras.get(name, {"visits": 0})["visits"] for name in CAMERA_NAMES),
        stats["visits_today"],
    ]


def read_mqtt_totals(subscriber):
    door, hall = (subscriber.get_last_json(f"agecam/{name.lower()}/state") for name in CAMERA_NAMES)
    if not door or not hall:
        return None
    return [door["today"]["visits"], hall["today"]["visits"], hall["today_all_cameras"]["visits"]]


def read_report_totals(run_cli):
    report = run_json_report(run_cli, *LOG_PATHS, "--from", "today")
    return [*(camera["visits"] for camera in report["cameras"]), report["visits"]]


def count_session_visits(windows):
    return [window.audience_panel.audience.summary.visit_count for window in windows]


@linux_only
@requires_mosquitto
def test_totals_agree_after_restart_outage_and_midnight(
    advance_day, working_directory, qt_wait_until, run_cli
):
    def check_totals(expected):
        qt_wait_until(lambda: read_panel_totals(windows[0]) == expected)
        qt_wait_until(lambda: read_mqtt_totals(subscriber) == expected)
        assert read_page_totals(windows[0]) == expected
        assert read_report_totals(run_cli) == expected

    with ExitStack() as stack:
        broker = stack.enter_context(MqttBroker(working_directory))
        servers = [stack.enter_context(MjpegServer(make_two_face_frame(), fps=8)) for _ in range(2)]
        door_server, hall_server = servers
        with ExitStack() as first_run:
            windows = []
            for server, name, path in zip(servers, CAMERA_NAMES, LOG_PATHS, strict=True):
                options = LaunchOptions(model="tiny", visit_log_path=path, camera_name=name)
                windows.append(
                    first_run.enter_context(closing_window(open_window(server.url, options)))
                )
            qt_wait_until(lambda: count_session_visits(windows) == [2, 2])

        subscriber = broker.subscribe()
        network = NetworkConfig(
            ServerOptions("127.0.0.1", 0, None, False), parse_mqtt_url(broker.url)
        )
        windows = open_windows(None, LaunchOptions(network=network))
        for window in windows:
            stack.enter_context(closing_window(window))
        windows[0].window_actions.panels["audience"].trigger()
        qt_wait_until(lambda: count_session_visits(windows) == [2, 2])
        qt_wait_until(lambda: windows[0].state.outputs.server_url)
        check_totals([2, 2, 4])

        broker.stop()
        door_server.set_image(make_frame())
        qt_wait_until(lambda: read_panel_totals(windows[0]) == [4, 2, 6])
        broker.start()
        subscriber = broker.subscribe()
        check_totals([4, 2, 6])

        advance_day()
        door_server.set_image(make_two_face_frame())
        qt_wait_until(lambda: count_session_visits(windows) == [4, 2])
        door_server.set_image(make_frame())
        hall_server.set_image(make_frame())  # Its two visits belong to the day they started on.
        qt_wait_until(lambda: run_json_report(run_cli, *LOG_PATHS)["visits"] == 10)
        check_totals([2, 0, 2])
