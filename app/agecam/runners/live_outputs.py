"""The sinks of a live session."""

import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from agecam.analytics.today import TodayCounter
from agecam.annotators.renderer import RenderOptions
from agecam.core.errors import OutputError
from agecam.runners.counting import AudienceCounter, CountSnapshot
from agecam.runners.messages import (
    ActiveOutputs,
    AudienceUpdate,
    Notification,
    Preview,
    SessionMessage,
)
from agecam.runners.network_outputs import NetworkOutputs
from agecam.sinks.http.access import ServerOptions
from agecam.sinks.media import VideoSink
from agecam.sinks.mqtt_address import BrokerAddress

_AUDIENCE_UPDATE_INTERVAL_SECONDS = 0.5
_RETRY_HINT = " The visits are kept in memory, and written once that is possible."


class LiveOutputs:
    """Owns the visit counter, the recording and the network outputs. Analysis thread only.

    A sink that fails is reported as a `Notification`, and the video continues.

    Args:
        post_message: Receives notifications, audience updates and `ActiveOutputs`.
        today_counter: Receives every visit.

    Attributes:
        network: The HTTP and MQTT outputs.
    """

    def __init__(
        self, post_message: Callable[[SessionMessage], None], today_counter: TodayCounter
    ) -> None:
        self.network = NetworkOutputs(today_counter)
        self._post_message = post_message
        self._today_counter = today_counter
        self._counter = AudienceCounter(today_counter, self.network.handle_event)
        self._recording: VideoSink | None = None
        self._audience_posted_at = 0.0

    @property
    def is_recording_blurred(self) -> bool:
        """Whether a recording is running that needs blur regions."""
        return self._recording is not None and self._recording.options.blur

    def write_preview(self, preview: Preview) -> None:
        """Pass a newly analyzed frame to every sink."""
        result = preview.result
        with self._post_errors(_RETRY_HINT):
            self._counter.write(preview.frame, result)
        elapsed_seconds = time.monotonic() - self._audience_posted_at
        if elapsed_seconds > _AUDIENCE_UPDATE_INTERVAL_SECONDS or result.time is None:
            self._post_audience(len(result.faces))
        self.network.write(preview.frame, result)
        self._record_frame(preview)

    def record_outage(self, source_name: str) -> None:
        """Call repeatedly while a live source delivers no frames."""
        with self._post_errors(_RETRY_HINT):
            self._counter.visit_log.record_outage(source_name)
        self._post_audience(0)

    def end_visits(self) -> None:
        """End the visits in progress."""
        had_active_visits = bool(self._counter.visit_log.get_active_visits())
        with self._post_errors(_RETRY_HINT):
            self._counter.visit_log.end_source()
        if had_active_visits:
            self._post_audience(0)

    def reset_counts(self) -> None:
        """Set the audience summary to zero. An open log is not affected."""
        with self._post_errors(_RETRY_HINT):
            self._counter.reset_counts()
        self._post_audience(0)

    def change_source(self) -> None:
        """Close the outputs that belong to one source, and start a new count. The server stays."""
        self._close_source_outputs()
        self._counter = AudienceCounter(self._today_counter, self.network.handle_event)
        self._post_audience(0)

    def take_count_snapshot(self) -> CountSnapshot:
        """Return a copy of the count, from which another thread can build a report."""
        with self._post_errors(_RETRY_HINT):
            self._counter.visit_log.flush_uptime()
        return self._counter.take_snapshot()

    def set_visit_log(self, path: Path | None, camera_name: str = "") -> None:
        """Append visits to `path` under `camera_name`, or close the log if `path` is None."""
        self.network.camera_name = camera_name
        visit_log = self._counter.visit_log
        files = visit_log.files
        if files and files.path == path and files.camera_name == camera_name:
            return
        with self._post_errors():
            visit_log.close_files()
        if path:
            with self._post_errors():
                self._counter.open_log(path, camera_name)
        self._post_active_outputs()

    def set_recording(self, recording: VideoSink | None) -> None:
        """Finish the current recording, if any, and continue with `recording`."""
        previous_recording = self._recording
        self._recording = recording
        self._post_active_outputs()
        if previous_recording is None:
            return
        with self._post_errors():
            previous_recording.close()
        if previous_recording.has_failed:
            return
        if previous_recording.frame_count:
            self._post_message(Notification(f"Saved {previous_recording.path}", is_error=False))
        else:
            self._post_message(Notification("No frame was recorded.", is_error=False))

    def set_server(self, options: ServerOptions | None, render_options: RenderOptions) -> None:
        """Start the HTTP server, or stop it if `options` is None."""
        self.network.stop_server()
        if options:
            with self._post_errors():
                self.network.start_server(options, render_options)
        self._post_active_outputs()

    def set_mqtt(self, address: BrokerAddress | None, camera_name: str = "") -> None:
        """Start publishing as `camera_name`, or stop if `address` is None."""
        self.network.stop_mqtt()
        if address:
            with self._post_errors():
                self.network.start_mqtt(address, camera_name)
        self._post_active_outputs()

    def close(self) -> None:
        """Write the visits in progress, and close every sink."""
        try:
            self._close_source_outputs()
        finally:
            self.network.close()

    def _close_source_outputs(self) -> None:
        self.end_visits()
        self.set_visit_log(None)
        self.network.stop_mqtt()
        self.set_recording(None)

    def _record_frame(self, preview: Preview) -> None:
        frame = preview.frame
        if self._recording is None or frame.time is None:
            return
        if preview.is_blurred and not self.is_recording_blurred:
            # Blur was enabled after the recording started, so the sink would not apply it.
            frame = replace(frame, pixels=preview.image)
        try:
            self._recording.write(frame, preview.result)
        except OutputError as error:
            self._post_message(Notification(str(error)))
            self.set_recording(None)

    @contextmanager
    def _post_errors(self, hint: str = "") -> Generator[None]:
        try:
            yield
        except OutputError as error:
            self._post_message(Notification(f"{error}{hint}"))

    def _post_audience(self, face_count: int) -> None:
        self._audience_posted_at = time.monotonic()
        self._post_message(AudienceUpdate(face_count, self._counter.get_summary()))

    def _post_active_outputs(self) -> None:
        log_files = self._counter.visit_log.files
        self._post_message(
            ActiveOutputs(
                recording_path=self._recording.path if self._recording else None,
                visit_log_path=log_files.path if log_files else None,
                server_url=self.network.server_url,
                is_publishing=self.network.is_publishing,
            )
        )
