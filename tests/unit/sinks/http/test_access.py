"""Address parsing, and the Host and token rules."""

import socket

import pytest

from agecam.sinks.http.access import ServerOptions


@pytest.mark.parametrize(
    ("address", "expected_url"),
    [
        ("8080", "http://127.0.0.1:8080/"),
        (":8080", "http://127.0.0.1:8080/"),
        ("localhost:8080", "http://localhost:8080/"),
        ("[::1]:8080", "http://[::1]:8080/"),
    ],
)
def test_loopback_serves_video_without_token(address, expected_url):
    options = ServerOptions.from_address(address)
    assert options.format_url(options.port) == expected_url
    assert options.token is None
    assert options.serves_video


@pytest.mark.parametrize("address", ["0.0.0.0:80", "[::]:80", "192.0.2.1:80", "shop.example:80"])
def test_other_hosts_get_token_and_no_video(address):
    options = ServerOptions.from_address(address)
    assert not options.serves_video
    assert options.format_url(80).endswith(f"/?token={options.token}")
    assert options.token != ServerOptions.from_address(address).token
    assert options.token not in repr(options)
    assert options.is_token_valid(options.token)
    assert not options.is_token_valid("")
    assert not options.is_token_valid("café")


@pytest.mark.parametrize("address", ["", "host", "host:", "-1", "65536", "http://host:80"])
def test_malformed_address_is_rejected(address):
    with pytest.raises(ValueError, match=r"\[HOST:\]PORT"):
        ServerOptions.from_address(address)


@pytest.mark.parametrize(
    ("host_header", "is_allowed_on_loopback", "is_allowed_on_network"),
    [
        ("127.0.0.1:80", True, True),
        ("LOCALHOST", True, True),
        ("[::1]:80", True, True),
        ("192.0.2.1:80", False, True),
        (f"{socket.gethostname()}.local:80", False, True),
        ("other.example:80", False, False),
        ("localhost.other.example", False, False),
        ("127.0.0.1.other.example", False, False),
        ("[::1", False, False),
        ("", False, False),
    ],
)
def test_host_header_rules(host_header, is_allowed_on_loopback, is_allowed_on_network):
    assert ServerOptions.from_address("80").is_host_allowed(host_header) == is_allowed_on_loopback
    network_options = ServerOptions.from_address("0.0.0.0:80")
    assert network_options.is_host_allowed(host_header) == is_allowed_on_network
