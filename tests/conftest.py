"""Fixtures that isolate each test, and those that many test modules share."""

import os
import signal
import threading

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import platformdirs
import pytest
from hypothesis import settings
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QMainWindow

import agecam
from agecam.cli.main import main
from tests.helpers.cli import CliResult
from tests.helpers.media import write_video
from tests.helpers.mjpeg_server import MjpegServer
from tests.helpers.scenes import FPS, make_two_face_frame
from tests.helpers.waiting import TIMEOUT_MS

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")

XDG_VARIABLES = {
    "cache": "XDG_CACHE_HOME",
    "config": "XDG_CONFIG_HOME",
    "data": "XDG_DATA_HOME",
    "log": "XDG_STATE_HOME",
}


@pytest.fixture(autouse=True)
def home_directory(tmp_path_factory, monkeypatch):
    """Redirect settings, logs and added models to a temporary directory, in subprocesses too."""
    directory = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(directory))
    for category, variable in XDG_VARIABLES.items():
        monkeypatch.setenv(variable, str(directory / category))
        path = directory / category / "agecam"
        monkeypatch.setattr(platformdirs, f"user_{category}_path", lambda *_, path=path, **__: path)
    return directory


def list_agecam_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("agecam")]


@pytest.fixture(autouse=True)
def check_thread_leaks():
    """Fail the test if a thread that agecam started does not exit."""
    yield
    while threads := list_agecam_threads():
        threads[0].join(TIMEOUT_MS / 1000)
        assert not threads[0].is_alive(), f"threads still running after {TIMEOUT_MS} ms: {threads}"


@pytest.fixture(autouse=True)
def delete_windows():
    """Delete closed windows: a theme change restyles all widgets, so they slow later tests."""
    yield
    if QApplication.instance():
        for widget in QApplication.topLevelWidgets():
            if isinstance(widget, QMainWindow):
                widget.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture(scope="session")
def shared_pipeline():
    return agecam.Pipeline(device="cpu")


@pytest.fixture
def pipeline(shared_pipeline):
    """The default model on the CPU, with no tracks."""
    shared_pipeline.reset()
    return shared_pipeline


@pytest.fixture
def run_cli(capfd):
    """A function that runs the command line in this process and returns a `CliResult`."""

    def run_command(*argv):
        try:
            exit_code = main([str(argument) for argument in argv])
        except SystemExit as system_exit:
            exit_code = system_exit.code
        return CliResult(exit_code, *capfd.readouterr())

    return run_command


@pytest.fixture(scope="session")
def video_path(tmp_path_factory):
    """A video of two stationary faces, two seconds long."""
    frames = [make_two_face_frame()] * 2 * FPS
    return write_video(tmp_path_factory.mktemp("clip") / "two.mp4", frames)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty directory that is the current directory during the test."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def mjpeg_server():
    """A loopback MJPEG camera that shows two faces."""
    with MjpegServer(make_two_face_frame()) as server:
        yield server


@pytest.fixture
def qt_wait_until(qtbot):
    """A function that runs Qt's event loop until `condition()` is truthy."""
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)


@pytest.fixture
def window(qt_wait_until):
    """The main window with no source, after it has listed the models."""
    from agecam.gui.application import open_window

    main_window = open_window()
    qt_wait_until(lambda: main_window.state.catalog.models)
    yield main_window
    main_window.close()
    main_window.join()


@pytest.fixture
def default_sighup_handler():
    """Restore SIGHUP's default action, which subprocesses would not inherit under `nohup`."""
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, previous_handler)
