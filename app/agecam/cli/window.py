"""The default command, `agecam [SOURCE]`, which opens the window."""

import argparse

import agecam
from agecam.cli.arguments import (
    SOURCE_HELP,
    add_model_arguments,
    add_name_argument,
    add_network_arguments,
    create_network_config,
    parse_output_path,
    print_server_url,
)
from agecam.cli.qt_support import get_gui_unavailable_reason
from agecam.core.errors import AgecamError
from agecam.inference import registry
from agecam.inference.runtime import InferenceRuntime
from agecam.sinks.visit_log import validate_visit_log

HELP_TEXT = "Open the window, which labels each face with apparent gender and age."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the window's arguments to `parser`."""
    parser.add_argument("source", nargs="?", metavar="SOURCE", help=SOURCE_HELP)
    add_model_arguments(parser, use_saved_defaults=True)
    parser.add_argument(
        "--visits", type=parse_output_path, metavar="FILE", help="append visits to this log"
    )
    add_name_argument(parser)
    parser.add_argument("--fullscreen", action="store_true", help="start in full screen")
    parser.add_argument("--version", action="version", version=f"agecam {agecam.__version__}")
    add_network_arguments(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Validate the arguments, run the window, and return the exit status.

    Raises:
        AgecamError: The model, the device or the visit log is unusable, or Qt cannot start.
    """
    network_config = create_network_config(arguments)
    if arguments.model:
        registry.resolve_model_path(arguments.model)
    if arguments.device == "cuda":
        InferenceRuntime("cuda")
    if arguments.visits:
        validate_visit_log(arguments.visits)
    if unavailable_reason := get_gui_unavailable_reason():
        raise AgecamError(unavailable_reason)

    # Deferred, so that the other commands work without Qt's system libraries.
    from agecam.gui.application import LaunchOptions, run_application

    options = LaunchOptions(
        model=arguments.model,
        device=arguments.device,
        visit_log_path=arguments.visits,
        camera_name=arguments.name,
        full_screen=arguments.fullscreen,
        network=network_config,
        on_server_started=print_server_url,
    )
    return run_application(arguments.source, options)
