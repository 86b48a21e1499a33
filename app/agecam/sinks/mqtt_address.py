"""Parse the URL of an MQTT broker."""

import os
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

PASSWORD_VARIABLE = "AGECAM_MQTT_PASSWORD"

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_DEFAULT_TOPIC_PREFIX = "agecam"
_URL_FORMAT = "mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT][/TOPIC_PREFIX]"


@dataclass(frozen=True)
class BrokerAddress:
    """The location of a broker, the login, and the prefix of the topics to publish."""

    host: str
    port: int
    use_tls: bool = False
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    topic_prefix: str = _DEFAULT_TOPIC_PREFIX

    def __str__(self) -> str:
        """Return the host and port, without the login."""
        return f"{self.host}:{self.port}"


def parse_mqtt_url(url: str) -> BrokerAddress:
    """Parse a broker URL. Without a password in it, `AGECAM_MQTT_PASSWORD` is used.

    Raises:
        ValueError: `url` is invalid. The message never contains any part of the login.
    """
    scheme, separator, remainder = url.partition("://")
    scheme = scheme.lower()
    if not separator or scheme not in _DEFAULT_PORTS:
        raise ValueError(f"expected {_URL_FORMAT}; got a URL with another scheme")
    # `urlsplit` would end the login at an unescaped /, ? or # in the password.
    login, _, location = remainder.rpartition("@")
    username, _, password = login.partition(":")
    try:
        parts = urlsplit(f"//{location}")
        port = parts.port or _DEFAULT_PORTS[scheme]
        host = (parts.hostname or "").encode("idna").decode()
    except ValueError:
        # The cause is omitted: it quotes the text, which is the password if the @ is missing.
        raise ValueError(f"expected {_URL_FORMAT}; got an invalid host or port") from None
    if not host:
        raise ValueError(f"expected {_URL_FORMAT}; got no host")
    topic_prefix = unquote(parts.path).strip("/") or _DEFAULT_TOPIC_PREFIX
    if "?" in location or set(location + topic_prefix) & set("#+$\0"):
        raise ValueError(f"expected {_URL_FORMAT}; got one of ? # + $ after the host")
    return BrokerAddress(
        host=host,
        port=port,
        use_tls=scheme == "mqtts",
        username=unquote(username) or None,
        password=unquote(password) or os.environ.get(PASSWORD_VARIABLE),
        topic_prefix=topic_prefix,
    )
