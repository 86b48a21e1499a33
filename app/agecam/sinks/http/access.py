"""Where the HTTP server listens, and which requests it accepts.

This module does not import aiohttp, so that runs without `--serve` do not load it.
"""

import ipaddress
import secrets
import socket
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlencode, urlsplit

DEFAULT_HOST = "127.0.0.1"
# A shorter token could be guessed by brute force over a local network.
MIN_TOKEN_LENGTH = 8
_GENERATED_TOKEN_BYTES = 16


@dataclass(frozen=True)
class ServerOptions:
    """The address and the access rules of the HTTP server. Build one with `from_address`.

    Attributes:
        host: The host name or IP address to bind.
        port: The TCP port, or 0 for any free one.
        token: The secret that every request must carry, or None if none is required.
        serves_video: Whether the stream and the snapshot are served.
    """

    host: str
    port: int
    token: str | None = field(repr=False)
    serves_video: bool

    @classmethod
    def from_address(cls, address: str, token: str | None = None, video: bool = False) -> Self:
        """Parse `[HOST:]PORT`, and apply the defaults that are safe for that host.

        Args:
            address: A port, optionally after a host. An IPv6 host is written in brackets.
            token: The access token. If it is None, one is generated unless the host is loopback.
            video: Serve video even though the host is not loopback.

        Raises:
            ValueError: `address` is malformed, or `token` is too short.
        """
        host, _, port = address.rpartition(":")
        host = host.removeprefix("[").removesuffix("]") or DEFAULT_HOST
        if not port.isdecimal() or int(port) > 65535 or "/" in host:
            raise ValueError(f"expected [HOST:]PORT with a port up to 65535; got {address!r}")
        if token is not None and len(token) < MIN_TOKEN_LENGTH:
            raise ValueError(
                f"expected a token of at least {MIN_TOKEN_LENGTH} characters; got {len(token)}"
            )
        if _is_loopback(host):
            return cls(host, int(port), token, serves_video=True)
        token = token or secrets.token_urlsafe(_GENERATED_TOKEN_BYTES)
        return cls(host, int(port), token, serves_video=video)

    def format_url(self, port: int) -> str:
        """Return the URL of the live page on the bound `port`, including the token."""
        host = self.host
        ip_address = _parse_ip_address(host)
        if ip_address and ip_address.is_unspecified:
            host = socket.gethostname()
        elif ":" in host:
            host = f"[{host}]"
        query = f"?{urlencode({'token': self.token})}" if self.token else ""
        return f"http://{host}:{port}/{query}"

    def is_host_allowed(self, host_header: str) -> bool:
        """Return whether a request's Host header names this computer.

        This defeats DNS rebinding, in which a web page points its own domain at this server.
        """
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        if _is_loopback(name):
            return True
        if _is_loopback(self.host):
            return False
        # An IP address involves no DNS, so it cannot be rebound.
        if _parse_ip_address(name):
            return True
        computer_name = socket.gethostname().lower()
        return name in (self.host.lower(), computer_name, f"{computer_name}.local")

    def is_token_valid(self, token: str) -> bool:
        """Return whether `token` grants access. The comparison takes constant time."""
        if self.token is None:
            return True
        return secrets.compare_digest(
            token.encode(errors="replace"), self.token.encode(errors="replace")
        )


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    ip_address = _parse_ip_address(host)
    return ip_address.is_loopback if ip_address else host.lower() == "localhost"
