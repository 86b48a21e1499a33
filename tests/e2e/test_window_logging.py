"""Unattended logging in the window: resuming, several cameras, models and outages."""

import configparser
import plistlib
import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest

from agecam.gui import autostart
from agecam.gui.application import LaunchOptions, open_window, open_windows
from agecam.gui.settings import Settings, VisitLogSettings
from tests.helpers.cli import AGECAM_COMMAND, read_rows, run_cli_until
from tests.helpers.environment import linux_only
from tests.helpers.media import write_video
from tests.helpers.mjpeg_server import MjpegServer
from tests.helpers.scenes import make_two_face_frame
from tests.helpers.visit_logs import NOON, append_to_log, make_visit, run_json_report
from tests.helpers.window import (
    close_window,
    closing_window,
    get_banner_text,
    get_displayed_result,
    has_two_faces,
    stub_save_dialog,
)

pytestmark = pytest.mark.usefixtures("working_directory")

LOG_PATH = Path("visits.csv")
UPTIME_PATH = Path("visits.watched.csv")


def open_logging_window(source, **options):
    return closing_window(open_window(source, LaunchOptions(visit_log_path=LOG_PATH, **options)))


def get_visit_count(window):
    """Return the number of visits since the source was opened, including those in progress."""
    return window.audience_panel.audience.summary.visit_count


def get_displayed_time(window):
    result = get_displayed_result(window)
    return result.time if result else 0


def is_logging(window):
    return window.viewer.output_badge.isVisible()


def read_column(path, column):
    return [row[column] for row in read_rows(path)]


def test_seek_and_loop_add_no_visits(qt_wait_until):
    video_path = write_video(Path("video.mp4"), [make_two_face_frame()] * 130)
    with open_logging_window(str(video_path)) as window:
        window.window_actions.loop.trigger()
        qt_wait_until(lambda: get_visit_count(window) == 2)
        window.window_actions.skip_backward.trigger()
        qt_wait_until(lambda: get_displayed_time(window) > 1.8)
        window.window_actions.skip_forward.trigger()
        qt_wait_until(lambda: get_displayed_time(window) > 8)
        qt_wait_until(lambda: 1 < get_displayed_time(window) < 5)  # The video has looped.
        assert get_visit_count(window) == 2
    assert [float(end) > 8 for end in read_column(LOG_PATH, "end")] == [True, True]
    assert Settings.load()[0].logs == {}


def test_camera_log_pauses_during_demo(qt_wait_until, mjpeg_server):
    with open_logging_window(mjpeg_server.url, camera_name="Door") as window:
        qt_wait_until(lambda: get_visit_count(window) == 2)
        window.open_source("demo")
        qt_wait_until(lambda: not is_logging(window) and get_displayed_time(window) > 1)
        assert "The log of Door waits" in get_banner_text(window)
        window.open_source(mjpeg_server.url)
        qt_wait_until(lambda: is_logging(window))
    assert set(read_column(LOG_PATH, "source")) == {"Door"}
    assert set(read_column(UPTIME_PATH, "source")) == {"Door"}


def test_toggling_log_splits_no_visit(qt_wait_until, mjpeg_server, monkeypatch):
    stub_save_dialog(monkeypatch, LOG_PATH.absolute())
    with open_logging_window(mjpeg_server.url) as window:
        qt_wait_until(lambda: get_visit_count(window) == 2)
        for expected_logging in (False, True, False):
            window.window_actions.log_visits.trigger()
            end_time = get_displayed_time(window) + 1
            qt_wait_until(lambda end_time=end_time: get_displayed_time(window) > end_time)
            assert (is_logging(window), get_visit_count(window)) == (expected_logging, 2)
    assert len(read_rows(LOG_PATH)) == 2
    assert Settings.load()[0].logs == {}


def test_two_cameras_resume_after_restart(run_cli, qt_wait_until, mjpeg_server):
    def check_windows(windows):
        with ExitStack() as stack:
            for window in windows:
                stack.enter_context(closing_window(window))
            qt_wait_until(lambda: list(map(get_visit_count, windows)) == [2, 2])
            assert [window.isFullScreen() for window in windows] == [True, False]
            names = [window.audience_panel.name_edit.text() for window in windows]
            assert names == ["Door", "Hall"]
            assert "Hall: logging visits to visits.csv" in windows[1].viewer.output_badge.text()
            third_window = stack.enter_context(closing_window(open_window(hall_server.url)))
            assert get_banner_text(third_window) == "Another window is logging Hall."

    mjpeg_server.fps = 10
    door_options = LaunchOptions(visit_log_path=LOG_PATH, camera_name="Door", full_screen=True)
    hall_options = LaunchOptions(visit_log_path=LOG_PATH, camera_name="Hall")
    with MjpegServer(make_two_face_frame(), fps=10) as hall_server:
        check_windows(
            [
                open_window(mjpeg_server.url, door_options),
                open_window(hall_server.url, hall_options),
            ]
        )
        check_windows(open_windows(None, LaunchOptions()))
    cameras = run_json_report(run_cli, LOG_PATH)["cameras"]
    assert [(camera["name"], camera["visits"]) for camera in cameras] == [("Door", 4), ("Hall", 4)]


def test_resume_prompts_for_password(qtbot, mjpeg_server):
    url = mjpeg_server.url.replace("//", "//me:hunter2@")
    close_window(open_window(url, LaunchOptions(visit_log_path=LOG_PATH, camera_name="Door")))
    (window,) = open_windows(None, LaunchOptions())
    with closing_window(window):
        assert "The log of Door cannot" in get_banner_text(window)


def test_log_follows_camera_to_new_index():
    settings = Settings(logs={"camera:0": VisitLogSettings(path="visits.csv", camera="Door")})
    assert settings.find_log_key("camera:2", "Door") == "camera:0"
    assert settings.find_log_key("camera:0") == "camera:0"
    assert settings.find_log_key("camera:0", "Laptop") is None


def test_research_model_prompts_for_commercial_model(qt_wait_until, mjpeg_server):
    with open_logging_window(mjpeg_server.url) as window:
        qt_wait_until(lambda: "research only" in get_banner_text(window))
        window.viewer.banner.action_button.click()
        qt_wait_until(lambda: Settings.load()[0].model == "mga-mobile-open")
    with open_logging_window(mjpeg_server.url) as window:
        qt_wait_until(lambda: has_two_faces(window))
        assert not get_banner_text(window)


def test_log_keeps_model_in_window(qt_wait_until, mjpeg_server):
    with open_logging_window(mjpeg_server.url, model="mga-mobile-open") as window:
        qt_wait_until(lambda: get_visit_count(window) == 2)
        window.open_source("demo")
        window.state.session.use_model("tiny")
        qt_wait_until(lambda: window.state.settings.model == "tiny")
    (window,) = open_windows(None, LaunchOptions())
    with closing_window(window):
        qt_wait_until(lambda: is_logging(window) and get_visit_count(window) == 2)
        end_time = get_displayed_time(window) + 0.5
        qt_wait_until(lambda: get_displayed_time(window) > end_time)
    assert read_column(LOG_PATH, "model") == ["mga-mobile-open"] * 4


@pytest.mark.parametrize(("model", "expected_model"), [(None, "tiny"), ("mga", "mga")])
def test_model_of_existing_log(qt_wait_until, mjpeg_server, model, expected_model):
    append_to_log(LOG_PATH, [make_visit(NOON, model="tiny")])
    with open_logging_window(mjpeg_server.url, model=model) as window:
        qt_wait_until(lambda: is_logging(window) and has_two_faces(window))
        assert window.state.settings.model == expected_model
    assert Settings.load()[0].logs[mjpeg_server.url].model == expected_model


def test_log_keeps_model_on_command_line(mjpeg_server):
    append_to_log(LOG_PATH, [make_visit(NOON, model="tiny")])
    run_cli_until(["analyze", mjpeg_server.url, "--visits", LOG_PATH, "--events"], "entered", 2)
    assert read_column(LOG_PATH, "model") == ["tiny"] * 3


def test_missing_model_is_reported(qt_wait_until, mjpeg_server):
    append_to_log(LOG_PATH, [make_visit(NOON, model="uninstalled")])
    with open_logging_window(mjpeg_server.url) as window:
        assert "was written with uninstalled" in get_banner_text(window)
        qt_wait_until(lambda: is_logging(window))


def test_outage_is_recorded(qt_wait_until, mjpeg_server):
    with open_logging_window(mjpeg_server.url) as window:
        qt_wait_until(lambda: get_visit_count(window) == 2)
        mjpeg_server.mode = "drop"
        qt_wait_until(lambda: read_column(UPTIME_PATH, "state")[-1:] == ["unwatched"])
        assert len(read_rows(LOG_PATH)) == 2
        mjpeg_server.mode = "send"
        qt_wait_until(lambda: read_column(UPTIME_PATH, "state")[-1] == "watched")


@pytest.mark.parametrize("name", ["visits.txt", "missing/visits.csv", "other.csv"])
def test_unusable_log_is_rejected(run_cli, name):
    Path("other.csv").write_text("a,b\n")
    cli_result = run_cli("demo", "--visits", name)
    assert cli_result.exit_code == 2
    assert Path(name).name in cli_result.stderr


@linux_only
def test_start_at_login_toggles_entry(window, home_directory):
    entry_path = home_directory / "config" / "autostart" / "agecam.desktop"
    window.window_actions.start_at_login.trigger()
    entry = configparser.ConfigParser(interpolation=None)
    entry.read(entry_path)
    assert shlex.split(entry["Desktop Entry"]["Exec"]) == AGECAM_COMMAND
    window.window_actions.start_at_login.trigger()
    assert not entry_path.exists()


def test_login_entry_escapes_path():
    argv = ["/a b/100% $x/agecam"]
    assert b'Exec="/a b/100%% \\\\$x/agecam"\n' in autostart.build_desktop_entry(argv)
    assert plistlib.loads(autostart.build_launch_agent(argv))["ProgramArguments"] == argv
