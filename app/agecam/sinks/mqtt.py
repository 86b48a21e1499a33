"""Publish a camera's faces, visits, totals and availability to an MQTT broker."""

import contextlib
import json
import logging
import ssl
import sys
import threading
from collections import deque
from typing import Any

import truststore
from paho.mqtt.client import Client, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from agecam.analytics.today import TodayCounter
from agecam.analytics.uptime import UptimeEvent
from agecam.analytics.visits import VisitEvent
from agecam.core.errors import PreflightError
from agecam.core.types import Face, Frame, Result
from agecam.sinks.home_assistant import CameraTopics, build_discovery_message
from agecam.sinks.mqtt_address import BrokerAddress
from agecam.sinks.visit_log import LogEvent
from agecam.sources.tls import find_ca_file

_PUBLISH_INTERVAL_SECONDS = 0.5
_KEEPALIVE_SECONDS = 20  # The broker publishes the last will after 1.5 times this much silence.
_MAX_RECONNECT_DELAY_SECONDS = 30
_CLOSE_TIMEOUT_SECONDS = 2.0
_MAX_QUEUED_VISITS = 1000  # During an outage, the oldest are dropped. The log still has them.
_AT_LEAST_ONCE = 1

logger = logging.getLogger(__name__)


class MqttSink:
    """Publishes from background threads, so that a broker never delays or stops the analysis.

    A failed connection is logged once for each cause, and retried with exponential backoff.
    docs/guide/home-assistant.md describes the topics.
    """

    def __init__(
        self, address: BrokerAddress, camera_name: str, today_counter: TodayCounter
    ) -> None:
        """Start connecting to the broker, without waiting for it.

        Args:
            address: The broker.
            camera_name: The name of the device in Home Assistant. It determines the topics.
            today_counter: Provides today's totals.

        Raises:
            PreflightError: The certificate authorities for TLS cannot be loaded.
        """
        self._address = address
        self._camera_name = camera_name
        self._today_counter = today_counter
        self._topics = CameraTopics.from_names(address.topic_prefix, camera_name)

        # Written by the analysis thread, and read by the publisher thread.
        self._faces: tuple[Face, ...] = ()
        self._is_available = False
        self._queued_visits: deque[str] = deque(maxlen=_MAX_QUEUED_VISITS)

        self._retained_payloads: dict[str, str] = {}  # By topic, for the current connection.
        self._last_message: MQTTMessageInfo | None = None
        self._failure_cause: str | None = None
        self._connected_event = threading.Event()  # A new connection needs all retained messages.
        self._close_event = threading.Event()

        self._client = self._create_client()
        self._client.connect_async(address.host, address.port, _KEEPALIVE_SECONDS)
        self._client.loop_start()
        self._thread = threading.Thread(target=self._run_publisher, name="agecam-mqtt", daemon=True)
        self._thread.start()

    def write(self, frame: Frame | None, result: Result) -> None:
        """Record the faces in view. This never blocks."""
        self._faces = result.faces
        self._is_available = not result.error

    def handle_event(self, event: LogEvent) -> None:
        """Record an event of the `VisitLogSink`. This never blocks."""
        match event:
            case VisitEvent(kind="left"):
                # Home Assistant's event entity requires the key `event_type`.
                visit = event.visit.to_dict() | {"source": self._camera_name}
                self._queued_visits.append(json.dumps({"event_type": event.kind, **visit}))
            case UptimeEvent(kind="unwatched"):
                self.mark_unavailable()

    def mark_unavailable(self) -> None:
        """Report the camera as offline until the next frame is written."""
        self._faces = ()
        self._is_available = False

    def close(self) -> None:
        """Publish the last visits and `offline`, and disconnect. This takes at most seconds."""
        self.mark_unavailable()
        self._close_event.set()
        self._thread.join()

    def _create_client(self) -> Client:
        # The broker assigns the client id: two clients with one id would disconnect each other.
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_connect = self._handle_connect
        client.on_connect_fail = self._handle_connect_failure
        client.on_disconnect = self._handle_disconnect
        client.reconnect_delay_set(max_delay=_MAX_RECONNECT_DELAY_SECONDS)
        client.will_set(self._topics.availability, "offline", _AT_LEAST_ONCE, retain=True)
        if self._address.username:
            client.username_pw_set(self._address.username, self._address.password)
        if self._address.use_tls:
            client.tls_set_context(_create_tls_context())
        return client

    def _run_publisher(self) -> None:
        is_closing = False
        try:
            while not is_closing:
                is_closing = self._close_event.wait(_PUBLISH_INTERVAL_SECONDS)
                if self._client.is_connected():
                    self._publish_changes()
            if self._last_message and self._client.is_connected():
                with contextlib.suppress(RuntimeError, ValueError):  # The connection was lost.
                    self._last_message.wait_for_publish(_CLOSE_TIMEOUT_SECONDS)
        finally:
            self._client.disconnect()
            self._client.loop_stop()

    def _publish_changes(self) -> None:
        if self._connected_event.is_set():
            self._connected_event.clear()
            self._retained_payloads.clear()
            discovery_message = build_discovery_message(self._topics, self._camera_name)
            self._publish_retained(self._topics.discovery, json.dumps(discovery_message))

        self._publish_retained(self._topics.state, json.dumps(self._build_state()))
        # Home Assistant ignores the events of an unavailable entity, so visits are published
        # after `online` and before `offline`.
        is_available = self._is_available
        if is_available:
            self._publish_retained(self._topics.availability, "online")
        while self._queued_visits:
            self._last_message = self._client.publish(
                self._topics.visit, self._queued_visits.popleft(), _AT_LEAST_ONCE
            )
        if not is_available:
            self._publish_retained(self._topics.availability, "offline")

    def _publish_retained(self, topic: str, payload: str) -> None:
        if self._retained_payloads.get(topic) != payload:
            self._retained_payloads[topic] = payload
            self._last_message = self._client.publish(topic, payload, _AT_LEAST_ONCE, retain=True)

    def _build_state(self) -> dict[str, Any]:
        faces = self._faces
        totals = self._today_counter.get_totals()
        # The user may rename the camera in the window, which does not change the topics.
        logged_name = totals.current_camera or self._camera_name
        return {
            "face_count": len(faces),
            # Boxes and probabilities are omitted: they would change the state on every frame.
            "faces": [
                {"track": face.track, "gender": face.gender, "age": face.age} for face in faces
            ],
            "date": totals.day.isoformat(),
            "today": totals.get_camera_summary(logged_name).to_dict(),
            "today_all_cameras": totals.combined.to_dict(),
        }

    # paho calls the following handlers on its network thread.

    def _handle_connect(
        self, _client: Client, _userdata: object, _flags: object, reason: ReasonCode, _: object
    ) -> None:
        if reason.is_failure:
            self._log_failure(f"it refused the connection ({reason}); check the user and password")
            return
        logger.info("Connected to the MQTT broker %s.", self._address)
        self._failure_cause = None
        self._connected_event.set()

    def _handle_connect_failure(self, _client: Client, _userdata: object) -> None:
        error = sys.exception()  # paho calls this handler from its `except` block.
        if isinstance(error, ssl.SSLCertVerificationError):
            self._log_failure(
                f"its certificate is not trusted ({error.verify_message}); set SSL_CERT_FILE to "
                "the certificate of its authority"
            )
        else:
            self._log_failure(str(error or "the connection failed"))

    def _handle_disconnect(self, *_arguments: object) -> None:
        if not self._close_event.is_set() and self._failure_cause is None:
            self._log_failure("it closed the connection")

    def _log_failure(self, cause: str) -> None:
        if cause != self._failure_cause:
            self._failure_cause = cause
            logger.warning(
                "Cannot publish to the MQTT broker %s: %s. Retrying.", self._address, cause
            )


def _create_tls_context() -> ssl.SSLContext:
    """Trust the system's authorities. OpenSSL's built-in path is wrong in the packaged app."""
    ca_file = find_ca_file()
    if ca_file is None:
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise PreflightError(
            f"The certificate authorities in {ca_file} cannot be loaded: {error}."
        ) from error
