"""Parsing broker URLs."""

import pytest

from agecam.sinks.mqtt_address import PASSWORD_VARIABLE, BrokerAddress, parse_mqtt_url


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("mqtt://127.0.0.1", BrokerAddress("127.0.0.1", 1883)),
        ("MQTTS://[::1]/shop/1/", BrokerAddress("::1", 8883, True, topic_prefix="shop/1")),
        (
            "mqtt://bob:a@b/#%21@localhost:99",
            BrokerAddress("localhost", 99, False, "bob", "a@b/#!"),
        ),
    ],
)
def test_valid_url(url, expected):
    assert parse_mqtt_url(url) == expected


def test_password_from_environment(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "hunter2")
    address = parse_mqtt_url("mqtt://bob@localhost")
    assert address.password == "hunter2"
    assert "hunter2" not in f"{address} {address!r}"


@pytest.mark.parametrize(
    "url",
    [
        "bob:hunter2@localhost",
        "http://bob:hunter2@localhost",
        "mqtt://bob:hunter2",
        "mqtt://bob:hunter2@",
        "mqtt://bob:hunter2@localhost/#",
    ],
)
def test_invalid_url_error_omits_password(url):
    with pytest.raises(ValueError, match="expected mqtt") as error_info:
        parse_mqtt_url(url)
    assert "hunter2" not in str(error_info.value)
