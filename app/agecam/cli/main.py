"""The entry point of the command line. Qt is imported only if the window opens."""

import argparse
import errno
import gc
import io
import logging
import os
import stat
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
from PIL import Image
from tqdm import tqdm

from agecam.cli import analyze, bench, evaluate, inspect, models, report, window
from agecam.cli.arguments import CommandParser
from agecam.cli.cameras import run_cameras_command
from agecam.cli.doctor import run_doctor_command
from agecam.core.errors import AgecamError, DeviceError, ModelError, PreflightError
from agecam.utils.logs import configure_logging, get_log_path
from agecam.utils.redaction import redact_text

EXIT_FAILURE = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130

_CACHED_IMAGE_BLOCK_COUNT = 6  # Of up to 16 MB each. A 12-megapixel photo takes three.

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Command:
    """A subcommand of `agecam`.

    Attributes:
        help_text: Its line in `agecam --help`.
        run_command: Returns the exit code. It may call `arguments.fail(message)` to exit with a
            usage error.
        add_arguments: Declares its arguments, if it has any.
    """

    help_text: str
    run_command: Callable[[argparse.Namespace], int]
    add_arguments: Callable[[argparse.ArgumentParser], None] | None = None


COMMANDS = {
    "analyze": Command(
        "write face rows, visits and annotated copies", analyze.run_command, analyze.add_arguments
    ),
    "report": Command(
        "create an HTML report from visit logs", report.run_command, report.add_arguments
    ),
    "inspect": Command(
        "print every model's outputs for each face", inspect.run_command, inspect.add_arguments
    ),
    "evaluate": Command(
        "compare models on your labeled images", evaluate.run_command, evaluate.add_arguments
    ),
    "bench": Command("measure speed and memory", bench.run_command, bench.add_arguments),
    "models": Command("list, add or download models", models.run_command, models.add_arguments),
    "cameras": Command("list the cameras", run_cameras_command),
    "doctor": Command("check this installation", run_doctor_command),
}


class _ConsoleHandler(logging.Handler):
    """Prints redacted messages to standard error without corrupting a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print one record."""
        tqdm.write(f"agecam: {redact_text(record.getMessage())}", sys.stderr)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. If `argv` starts with no command, it is for the window.

    Returns:
        The arguments, with the additional attributes `run_command` and `fail`.
    """
    if not argv or argv[0] not in COMMANDS:
        lines = [f"  {name:10}{command.help_text}" for name, command in COMMANDS.items()]
        epilog = "\n".join(["commands (agecam COMMAND --help):", *lines])
        parser = CommandParser("agecam", window.HELP_TEXT, epilog)
        window.add_arguments(parser)
        parser.set_defaults(run_command=window.run_command, fail=parser.error)
        return parser.parse_args(argv)

    command = COMMANDS[argv[0]]
    description = f"{command.help_text[0].upper()}{command.help_text[1:]}."
    parser = CommandParser(f"agecam {argv[0]}", description)
    if command.add_arguments:
        command.add_arguments(parser)
    parser.set_defaults(run_command=command.run_command, fail=parser.error)
    return parser.parse_intermixed_args(argv[1:])


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, or else in `sys.argv`, and return the exit code."""
    _configure_streams()
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    _configure_libraries()
    if argv is None:  # The process is agecam's own.
        gc.freeze()  # A full collection would scan the imported modules, and stall a frame.
    configure_logging(_ConsoleHandler())
    try:
        return int(arguments.run_command(arguments))
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except (ModelError, DeviceError, PreflightError) as error:
        logger.error("%s", error)
        return EXIT_USAGE_ERROR
    except AgecamError as error:
        logger.error("%s", error)
        return EXIT_FAILURE
    except Exception as error:
        if _is_broken_pipe(error):  # The reader has exited, as in `agecam ... | head`.
            # Without this, Python's final flush of standard output prints an error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        logger.exception("Unexpected error: %r. The traceback is in %s", error, get_log_path())
        return EXIT_FAILURE


def _configure_streams() -> None:
    """Make standard output and standard error UTF-8 with LF line endings on every platform."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # A windowed executable on Windows has no standard streams.
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def _configure_libraries() -> None:
    """Apply process-wide settings, which `import agecam` leaves to the host program."""
    # tqdm's default lock starts a multiprocessing helper, which a frozen executable cannot run.
    tqdm.set_lock(threading.RLock())
    # On images this small, OpenCV's thread pool costs more than it saves.
    cv2.setNumThreads(1)
    # agecam reports camera failures itself.
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    # `read_image` enforces a higher limit, and names it in its error.
    Image.MAX_IMAGE_PIXELS = None
    # Page faults in fresh memory take a third of the time to decode a large photo.
    Image.core.set_blocks_max(_CACHED_IMAGE_BLOCK_COUNT)  # type: ignore[attr-defined]
    # Pillow warns about corrupt metadata, which agecam does not use.
    warnings.filterwarnings("ignore", module="PIL")


def _is_broken_pipe(error: Exception) -> bool:
    # Windows reports a closed pipe as EINVAL.
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return not error.filename and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    return isinstance(error, BrokenPipeError)
