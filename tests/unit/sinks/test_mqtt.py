"""The MQTT sink, against a real broker."""

import subprocess
from contextlib import closing, contextmanager
from datetime import timedelta
from types import SimpleNamespace

import jinja2
import pytest

from agecam.analytics.today import TodayCounter
from agecam.core.errors import PreflightError
from agecam.sinks.mqtt import MqttSink
from agecam.sinks.mqtt_address import parse_mqtt_url
from agecam.sinks.visit_log import VisitLogSink
from tests.helpers.cli import AGECAM_COMMAND, read_rows
from tests.helpers.file_server import create_self_signed_certificate
from tests.helpers.mqtt_broker import PASSWORD, MqttBroker, requires_mosquitto
from tests.helpers.visit_logs import NOON, make_face, make_result, write_camera_frames
from tests.helpers.waiting import wait_until

pytestmark = requires_mosquitto

AVAILABILITY_TOPIC = "agecam/door/availability"
STATE_TOPIC = "agecam/door/state"
VISIT_TOPIC = "agecam/door/visit"
DISCOVERY_TOPIC = "homeassistant/device/agecam_door/config"


@pytest.fixture
def broker(tmp_path):
    with MqttBroker(tmp_path) as running_broker:
        yield running_broker


@pytest.fixture
def tls_broker(tmp_path):
    with MqttBroker(tmp_path, create_self_signed_certificate(tmp_path)) as running_broker:
        yield running_broker


@contextmanager
def open_sinks(url, directory):
    """Yield a visit log and an MQTT sink that are connected as in a run."""
    today_counter = TodayCounter(NOON.date)
    with (
        closing(MqttSink(parse_mqtt_url(url), "Door", today_counter)) as mqtt_sink,
        closing(VisitLogSink(mqtt_sink.handle_event, today_counter)) as visit_log,
    ):
        visit_log.open_files(directory / "door.csv", "append", "Door")
        mqtt_sink.write(None, make_result(0, make_face(1)))
        yield SimpleNamespace(mqtt=mqtt_sink, visit_log=visit_log)


def wait_for_availability(subscriber, expected):
    wait_until(lambda: subscriber.get_last_text(AVAILABILITY_TOPIC) == expected)


def test_publishes_over_tls_with_login(tls_broker, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tls_broker.certificate[0]))
    subscriber = tls_broker.subscribe()
    with open_sinks(tls_broker.url, tmp_path) as sinks:
        wait_for_availability(subscriber, "online")
        faces = subscriber.get_last_json(STATE_TOPIC)["faces"]
        assert faces == [{"track": 1, "gender": "male", "age": 30}]
        write_camera_frames(sinks.visit_log, 0, 2, make_face(1))
    wait_for_availability(subscriber, "offline")
    visit = subscriber.get_last_json(VISIT_TOPIC)
    assert (visit["source"], visit["seconds"], visit["age"]) == ("Door", 2, 30)
    state = subscriber.get_last_json(STATE_TOPIC)
    assert (state["face_count"], state["today"]["visits"]) == (0, 1)


def test_discovery_templates_match_payloads(broker, tmp_path):
    with open_sinks(broker.url, tmp_path) as sinks:
        write_camera_frames(sinks.visit_log, 0, 2, make_face(1))
        sinks.visit_log.end_source()
        live_subscriber = broker.subscribe()
        wait_for_availability(live_subscriber, "online")
        subscriber = broker.subscribe()  # It receives only what is retained.
        wait_until(lambda: len(subscriber.payloads) >= 3)
        discovery = subscriber.get_last_json(DISCOVERY_TOPIC)
        assert subscriber.get_last_text(discovery["availability_topic"]) == "online"

        assert discovery["device"]["identifiers"]
        assert discovery["origin"]["name"]
        components = discovery["components"]
        assert len({component["unique_id"] for component in components.values()}) == len(components)
        assert components.pop("visit")["state_topic"] == VISIT_TOPIC
        values = {}
        for key, component in components.items():
            template = jinja2.Template(
                component["value_template"], undefined=jinja2.StrictUndefined
            )
            values[key] = template.render(
                value_json=subscriber.get_last_json(component["state_topic"])
            )
    assert values == {
        "faces": "1",
        "occupancy": "ON",
        "visits_today": "1",
        "looked_today": "1",
        "mean_stay_today": "2.0",
        "female_today": "0",
        "male_today": "1",
        "uncertain_today": "0",
    }


def test_camera_outage_sets_availability(broker, tmp_path):
    subscriber = broker.subscribe()
    with open_sinks(broker.url, tmp_path) as sinks:
        wait_for_availability(subscriber, "online")
        sinks.visit_log.record_outage("camera:0", NOON + timedelta(seconds=5))
        wait_for_availability(subscriber, "offline")
        sinks.mqtt.write(None, make_result(6))
        wait_for_availability(subscriber, "online")


def test_broker_outage_loses_no_visit(broker, tmp_path, caplog):
    subscriber = broker.subscribe()
    with open_sinks(broker.url, tmp_path) as sinks:
        wait_for_availability(subscriber, "online")
        broker.stop()
        wait_until(lambda: "Cannot publish" in caplog.text)
        write_camera_frames(sinks.visit_log, 0, 2, make_face(1))
        sinks.visit_log.end_source()
        assert len(read_rows(tmp_path / "door.csv")) == 1

        broker.start()
        subscriber = broker.subscribe()
        wait_for_availability(subscriber, "online")
        wait_until(
            lambda: subscriber.payloads[DISCOVERY_TOPIC] and subscriber.payloads[STATE_TOPIC]
        )
        assert subscriber.get_last_json(STATE_TOPIC)["today"]["visits"] == 1


def test_wrong_password_is_reported(broker, tmp_path, caplog):
    with open_sinks(broker.url.replace(PASSWORD, "hunter2"), tmp_path):
        wait_until(lambda: "check the user and password" in caplog.text)
    assert "hunter2" not in caplog.text


def test_untrusted_certificate_is_rejected(tls_broker, tmp_path, caplog, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    subscriber = tls_broker.subscribe()
    with open_sinks(tls_broker.url, tmp_path):
        wait_until(lambda: "certificate is not trusted" in caplog.text)
    assert not subscriber.payloads


def test_missing_ca_file_is_named(tls_broker, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    with pytest.raises(PreflightError, match=r"missing\.pem"):
        MqttSink(parse_mqtt_url(tls_broker.url), "Door", TodayCounter())


def test_last_will_reports_killed_process(broker, mjpeg_server):
    subscriber = broker.subscribe()
    command = [*AGECAM_COMMAND, "analyze", mjpeg_server.url, "--name", "Door", "--mqtt", broker.url]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for_availability(subscriber, "online")
        finally:
            process.kill()
    wait_for_availability(subscriber, "offline")
