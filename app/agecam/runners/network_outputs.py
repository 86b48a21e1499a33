"""The HTTP and MQTT outputs, as one sink that batch runs and the window share."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from agecam.analytics.today import TodayCounter
from agecam.analytics.uptime import UptimeEvent, UptimeInterval
from agecam.annotators.renderer import RenderOptions
from agecam.core.types import Frame, Result
from agecam.sinks.http.access import ServerOptions
from agecam.sinks.mqtt_address import BrokerAddress
from agecam.sinks.visit_log import LogEvent

if TYPE_CHECKING:
    from agecam.sinks.http.sink import HttpSink
    from agecam.sinks.mqtt import MqttSink


@dataclass(frozen=True)
class NetworkConfig:
    """The values of `--serve` and `--mqtt`. None disables an output."""

    server: ServerOptions | None = None
    broker: BrokerAddress | None = None


class NetworkOutputs:
    """Forwards frames and events to the outputs that are running. Call it from one thread.

    Attributes:
        camera_name: If not empty, it is served in place of the source's own name.
    """

    def __init__(self, today_counter: TodayCounter) -> None:
        self.camera_name = ""
        self._today_counter = today_counter
        self._http_sink: HttpSink | None = None
        self._mqtt_sink: MqttSink | None = None

    @property
    def server_url(self) -> str | None:
        """The address of the live page, including its token, or None if the server is stopped."""
        return self._http_sink.url if self._http_sink else None

    @property
    def is_publishing(self) -> bool:
        """Whether the MQTT output is running."""
        return self._mqtt_sink is not None

    def start_server(self, options: ServerOptions, render_options: RenderOptions) -> None:
        """Start the HTTP server, replacing a running one.

        Raises:
            PreflightError: The address cannot be bound.
        """
        from agecam.sinks.http.sink import HttpSink  # Deferred: aiohttp is slow to import.

        self.stop_server()
        self._http_sink = HttpSink(options, render_options, self._today_counter)

    def stop_server(self) -> None:
        """Stop the HTTP server, if it is running."""
        if self._http_sink:
            self._http_sink.close()
            self._http_sink = None

    def start_mqtt(self, address: BrokerAddress, camera_name: str) -> None:
        """Start publishing as `camera_name`. The connection is made in the background."""
        from agecam.sinks.mqtt import MqttSink  # Deferred: few runs need paho-mqtt.

        self.stop_mqtt()
        self._mqtt_sink = MqttSink(address, camera_name, self._today_counter)

    def stop_mqtt(self) -> None:
        """Stop publishing, if the MQTT output is running."""
        if self._mqtt_sink:
            self._mqtt_sink.close()
            self._mqtt_sink = None

    def set_render_options(self, render_options: RenderOptions) -> None:
        """Change the overlay or the blur of the served frames."""
        if self._http_sink:
            self._http_sink.set_render_options(render_options)

    def set_paused(self, is_paused: bool) -> None:
        """Report whether the served frame is that of a paused or ended video."""
        if self._http_sink:
            self._http_sink.is_paused = is_paused

    def clear_frame(self) -> None:
        """Report the source as offline until the next `write`."""
        if self._mqtt_sink:
            self._mqtt_sink.mark_unavailable()
        if self._http_sink:
            self._http_sink.clear_frame()

    def write(self, frame: Frame | None, result: Result) -> None:
        """Publish a frame. With blur, `result.blur_regions` must be final."""
        if self._http_sink:
            named_result = replace(result, source=self.camera_name) if self.camera_name else result
            self._http_sink.write(frame, named_result)
        if self._mqtt_sink:
            self._mqtt_sink.write(frame, result)

    def handle_event(self, event: LogEvent) -> None:
        """Publish an event of the visit log."""
        if self._mqtt_sink:
            self._mqtt_sink.handle_event(event)
        if not self._http_sink or isinstance(event, UptimeInterval):
            return
        if isinstance(event, UptimeEvent) and event.kind == "unwatched":
            self._http_sink.clear_frame()
        fields = event.to_dict()
        if self.camera_name:
            fields["source"] = self.camera_name
        self._http_sink.publish_event(fields)

    def close(self) -> None:
        """Stop both outputs. Close the visit log first, so that its last events are published."""
        try:
            self.stop_mqtt()
        finally:
            self.stop_server()
