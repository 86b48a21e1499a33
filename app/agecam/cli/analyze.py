"""`agecam analyze`: write rows, visits and annotated copies, without a window."""

import argparse
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Generator
from contextlib import closing, contextmanager
from dataclasses import replace

from tqdm import tqdm

from agecam.analytics.log_reader import read_log_model
from agecam.analytics.uptime import UptimeInterval
from agecam.cli.arguments import (
    SOURCE_HELP,
    add_declared_options,
    add_model_arguments,
    add_name_argument,
    add_network_arguments,
    create_network_config,
    get_declared_values,
    parse_positive_int,
    print_server_url,
)
from agecam.core.errors import ModelError, PreflightError
from agecam.inference.registry import DEFAULT_MODEL, list_model_paths
from agecam.runners.batch import BatchRunner
from agecam.runners.batch_config import BatchConfig
from agecam.runners.options import AnalysisOptions
from agecam.runners.timeout import stop_after_timeout
from agecam.sinks.visit_log import LogEvent
from agecam.sources.source import Source
from agecam.utils.concurrency import get_stop_signals

# Shells report a process that a signal ended as this number plus the signal's.
_SIGNAL_EXIT_CODE_BASE = 128

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of this command."""
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=SOURCE_HELP)
    add_model_arguments(parser)
    parser.set_defaults(model=None)  # An existing visit log can supply the model.
    add_declared_options(parser, BatchConfig)
    add_declared_options(parser, AnalysisOptions)
    add_name_argument(parser)
    parser.add_argument(
        "--events",
        action="store_true",
        help="print visits and outages as JSON lines as they happen, instead of rows",
    )
    parser.add_argument(
        "--seconds", type=parse_positive_int, metavar="N", help="stop after this long"
    )
    add_network_arguments(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Run the analysis, and return the exit code."""
    config = _create_config(arguments)
    stop_event = threading.Event()
    runner = BatchRunner(config, stop_event)
    pipeline = runner.analyzer.pipeline
    reason = f" ({pipeline.cuda_unavailable_reason})" if pipeline.cuda_unavailable_reason else ""
    logger.info("%s on %s%s", pipeline.model.id, pipeline.device.upper(), reason)

    with (
        stop_after_timeout(stop_event, arguments.seconds),
        _stop_on_signals(stop_event) as received_signals,
    ):
        failure_count = _consume_results(runner, config, print_events=arguments.events)
    if runner.sidecars:
        failure_count += len(runner.sidecars.error_messages)
        logger.info("%d image(s) have their faces in a sidecar.", runner.sidecars.saved_count)
    # A signal is the normal way to end a live run.
    if received_signals and not runner.is_live:
        logger.info("Stopped early.%s", " Add --resume to continue." if config.table_path else "")
        return _SIGNAL_EXIT_CODE_BASE + received_signals[0]
    return 1 if failure_count else 0


def _consume_results(runner: BatchRunner, config: BatchConfig, print_events: bool) -> int:
    """Drive `runner` while showing its progress, and return the number of failed inputs."""
    rows_to_stdout = not print_events and not config.table_path
    if rows_to_stdout and sys.stdout.isatty() and config.network.server:
        rows_to_stdout = False  # The rows would scroll the server's URL out of the terminal.
    # With None, tqdm shows the bar only if standard error is a terminal.
    disable_bar = True if rows_to_stdout and sys.stdout.isatty() else None
    progress = runner.create_progress()
    on_event = _print_event if print_events else None
    failure_count = 0
    missing_track_ids = set(config.kept_track_ids) if runner.files else set()
    with (
        tqdm(total=progress.total or None, unit=progress.unit, disable=disable_bar) as bar,
        closing(runner.iterate_results(rows_to_stdout, on_event, print_server_url)) as results,
    ):
        for frame, result in results:
            if not bar.disable:
                progress.record_result(frame, result)
                bar.total = progress.total or None
                bar.update(progress.completed - bar.n)
            if missing_track_ids:
                missing_track_ids -= {face.track for face in result.faces}
            if result.error:
                failure_count += 1
                logger.warning("%s: %s", result.source, result.error)
    for track_id in sorted(missing_track_ids):
        logger.warning("--keep-tracks: track %d did not appear.", track_id)
    return failure_count


def _create_config(arguments: argparse.Namespace) -> BatchConfig:
    sources = [Source.parse(text) for text in arguments.sources]
    _validate_flags(arguments)
    _validate_sources(arguments, sources)
    if arguments.name:
        sources = [replace(sources[0], name=arguments.name)]

    options = AnalysisOptions(
        model=arguments.model or _select_default_model(arguments, sources[0]),
        device=arguments.device,
        **get_declared_values(arguments, AnalysisOptions),
    )
    config = BatchConfig(
        sources,
        options,
        network=create_network_config(arguments),
        **get_declared_values(arguments, BatchConfig),
    )
    if config.visit_log_path or arguments.events:  # Only videos have visits.
        return replace(config, include_videos=True)
    return config


def _select_default_model(arguments: argparse.Namespace, source: Source) -> str:
    """Return the model of the visit log that a live source appends to, or else the default."""
    log_path = arguments.visit_log_path
    model_id = read_log_model(log_path, source.name) if log_path and source.may_be_live else None
    if model_id is None:
        return DEFAULT_MODEL
    if model_id not in list_model_paths():
        raise ModelError(
            f"{log_path} was written with the model {model_id!r}, which is not installed. "
            "Pass --model with that model's file, or with another model."
        )
    return model_id


def _validate_flags(arguments: argparse.Namespace) -> None:
    renders_frames = arguments.media_path or arguments.serve
    # Each entry is a flag, its value, the flag that it depends on, and that flag's value.
    dependencies = [
        ("--blur", arguments.blur, "--annotate or --serve", renders_frames),
        ("--labels", arguments.force_labels, "--annotate or --serve", renders_frames),
        ("--mute", arguments.mute, "--annotate", arguments.media_path),
        ("--keep-tracks", arguments.kept_track_ids, "--blur", arguments.blur),
        ("--xmp-names", arguments.xmp_naming, "--xmp", arguments.write_sidecars),
        ("--resume", arguments.resume, "--out", arguments.table_path),
    ]
    for flag, value, required_flag, required_value in dependencies:
        if value and not required_value:
            arguments.fail(f"{flag} needs {required_flag}")
    if arguments.resume and arguments.overwrite:
        arguments.fail("--resume cannot be combined with --overwrite")

    has_output = any(
        (arguments.table_path, arguments.visit_log_path, arguments.write_sidecars, arguments.mqtt)
    )
    if sys.__stdout__ is None and (arguments.events or not (has_output or renders_frames)):
        raise PreflightError(
            "There is no standard output. Add --out, or on Windows use agecam-cli."
        )


def _validate_sources(arguments: argparse.Namespace, sources: list[Source]) -> None:
    source_types = [source.source_type for source in sources]
    is_single_source = len(sources) == 1 and source_types != ["directory"]
    if len(sources) > 1 and "camera" in source_types:
        arguments.fail("a camera never ends, so it must be the only source")
    if arguments.name and not is_single_source:
        arguments.fail("--name needs a single source")
    if arguments.mqtt and not is_single_source:
        arguments.fail("--mqtt needs a single source")
    if arguments.kept_track_ids and source_types != ["video"]:
        arguments.fail(
            "--keep-tracks needs one video file, because track numbers restart for each source"
        )


def _print_event(event: LogEvent) -> None:
    if not isinstance(event, UptimeInterval):
        print(json.dumps(event.to_dict()), flush=True)


@contextmanager
def _stop_on_signals(stop_event: threading.Event) -> Generator[list[int]]:
    """Set `stop_event` at the first stop signal; a later Ctrl-C raises `KeyboardInterrupt`.

    Yields:
        A list to which the number of each received signal is appended.
    """
    received_signals: list[int] = []
    terminal_descriptors = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]

    def handle_signal(signal_number: int, _frame: object) -> None:
        # Only SIGINT escalates, because a closing terminal sends SIGHUP twice.
        if received_signals and signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        if signal.Signals(signal_number).name == "SIGHUP":  # Writing to the terminal would fail.
            for descriptor in terminal_descriptors:
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        received_signals.append(signal_number)
        stop_event.set()

    previous_handlers = {
        stop_signal: signal.signal(stop_signal, handle_signal) for stop_signal in get_stop_signals()
    }
    try:
        yield received_signals
    finally:
        for stop_signal, handler in previous_handlers.items():
            signal.signal(stop_signal, handler)
