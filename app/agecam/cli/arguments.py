"""Argument types and declarations that several commands share."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from agecam.analytics.zones import is_valid_area
from agecam.inference.registry import DEFAULT_MODEL
from agecam.inference.runtime import DEVICES
from agecam.runners.network_outputs import NetworkConfig
from agecam.runners.options import iterate_options
from agecam.sinks.http.access import DEFAULT_HOST, ServerOptions
from agecam.sinks.mqtt_address import parse_mqtt_url
from agecam.utils.redaction import is_url_like, redact_text

SOURCE_HELP = "camera:N, a stream URL, a video, an image, a directory, - for a piped video, or demo"
TOKEN_VARIABLE = "AGECAM_SERVE_TOKEN"


class CommandParser(argparse.ArgumentParser):
    """An argument parser that redacts passwords from its error messages."""

    def __init__(self, program: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            program,
            description=description,
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            suggest_on_error=True,
        )

    def error(self, message: str) -> NoReturn:
        """Print the usage and `message`, and exit with status 2."""
        super().error(redact_text(message))


def parse_positive_int(text: str) -> int:
    """Convert an argument to an integer of at least 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer; got {text!r}")
    return int(text)


def parse_positive_ints(text: str) -> tuple[int, ...]:
    """Convert a comma-separated argument to sorted, distinct positive integers."""
    return tuple(sorted({parse_positive_int(item.strip()) for item in text.split(",")}))


def parse_area(text: str) -> tuple[float, ...]:
    """Convert a comma-separated argument to x, y, width and height in fractions of the frame."""
    message = f"expected four fractions of the frame, as in 0,0.25,1,0.75; got {text!r}"
    try:
        area = tuple(float(item) for item in text.split(","))
    except ValueError as error:
        raise argparse.ArgumentTypeError(message) from error
    if not is_valid_area(area):
        raise argparse.ArgumentTypeError(message)
    return area


def parse_output_path(text: str) -> Path:
    """Convert an output argument to a path, and reject a URL or a network address."""
    if "://" in text or (is_url_like(text) and not os.path.lexists(text)):
        raise argparse.ArgumentTypeError(
            f"expected a file or directory on this computer; got the address {text}"
        )
    return Path(text)


_PARSERS_BY_METAVAR: dict[str, Callable[[str], object]] = {
    "N": parse_positive_int,
    "N,N...": parse_positive_ints,
    "PX": parse_positive_int,
    "X,Y,W,H": parse_area,
    "NAME": str,
    "FILE": parse_output_path,
    "PATH": parse_output_path,
}


def add_declared_options(parser: argparse.ArgumentParser, options_type: type[Any]) -> None:
    """Add the flag of each field that the dataclass `options_type` made with `declare_option`."""
    for option, flag in iterate_options(options_type):
        if flag.metavar is None:
            action = "store_false" if option.default else "store_true"
            parser.add_argument(flag.name, dest=option.name, action=action, help=flag.help_text)
        else:
            parser.add_argument(
                flag.name,
                dest=option.name,
                type=_PARSERS_BY_METAVAR[flag.metavar],
                default=option.default,
                choices=flag.choices,
                metavar=None if flag.choices else flag.metavar,
                help=flag.help_text,
            )


def get_declared_values(arguments: argparse.Namespace, options_type: type[Any]) -> dict[str, Any]:
    """Return the values of `add_declared_options`, as keyword arguments for `options_type`."""
    return {
        option.name: getattr(arguments, option.name) for option, _ in iterate_options(options_type)
    }


def add_model_arguments(parser: argparse.ArgumentParser, use_saved_defaults: bool = False) -> None:
    """Add `--model` and `--device`. With `use_saved_defaults`, both default to None."""
    default_model = None if use_saved_defaults else DEFAULT_MODEL
    default_device = None if use_saved_defaults else "auto"
    parser.add_argument(
        "--model",
        metavar="ID",
        default=default_model,
        help="an id from `agecam models`, or an exported file "
        f"(default: {default_model or 'the last one used'})",
    )
    parser.add_argument(
        "--device",
        choices=DEVICES,
        default=default_device,
        help="auto selects CUDA if it works, and otherwise the CPU "
        f"(default: {default_device or 'the last one used'})",
    )


def add_name_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--name`."""
    parser.add_argument(
        "--name",
        default="",
        type=str.strip,
        help="the camera's name in logs and reports, such as Entrance",
    )


def add_network_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--serve`, its related flags, and `--mqtt`. Read them with `create_network_config`."""
    group = parser.add_argument_group("network outputs")
    group.add_argument(
        "--serve",
        metavar="[HOST:]PORT",
        help=f"serve a live page, an MJPEG stream and JSON (default host: {DEFAULT_HOST})",
    )
    group.add_argument(
        "--serve-token",
        metavar="TOKEN",
        help=f"the access token (default: ${TOKEN_VARIABLE}, or a random one unless on loopback)",
    )
    group.add_argument(
        "--serve-video", action="store_true", help="serve video even if HOST is not loopback"
    )
    group.add_argument(
        "--mqtt",
        metavar="URL",
        help="publish counts and visits to mqtt[s]://[USER:PASSWORD@]HOST[:PORT]",
    )


def create_network_config(arguments: argparse.Namespace) -> NetworkConfig:
    """Read the flags of `add_network_arguments`, or exit with a usage error."""
    server = None
    broker = None
    if arguments.serve is not None:
        token = arguments.serve_token
        if token is None:
            token = os.environ.get(TOKEN_VARIABLE) or None
        try:
            server = ServerOptions.from_address(arguments.serve, token, arguments.serve_video)
        except ValueError as error:
            arguments.fail(f"argument --serve: {error}")
    elif arguments.serve_token or arguments.serve_video:
        arguments.fail("--serve-token and --serve-video require --serve")
    if arguments.mqtt is not None:
        try:
            broker = parse_mqtt_url(arguments.mqtt)
        except ValueError as error:
            arguments.fail(f"argument --mqtt: {error}")
    return NetworkConfig(server, broker)


def print_server_url(url: str) -> None:
    """Show the address of the live page. It bypasses logging, which must not store the token."""
    print(f"agecam: Serving on {url}", file=sys.stderr, flush=True)
