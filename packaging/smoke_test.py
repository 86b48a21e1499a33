"""Test an installed or packaged agecam from outside the checkout, with an empty environment.

    python packaging/smoke_test.py PROGRAM [--window]
    python packaging/smoke_test.py --command SHELL_COMMAND

`--window` and `--command` need an X display and ImageMagick's `import`.
"""

import argparse
import csv
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).absolute().parents[1]
# The RGB backgrounds of the female, male and uncertain labels.
LABEL_COLORS = (b"\xff\xb3\x47", b"\x56\xc1\xf0", b"\xc3\xc9\xd1")
# A label is visible if a screenshot has MIN_RUN_COUNT runs of RUN_LENGTH pixels in its color.
RUN_LENGTH = 40
MIN_RUN_COUNT = 10
SCREENSHOT_INTERVAL_SECONDS = 0.15
WINDOW_TIMEOUT_SECONDS = 30
INSTALL_TIMEOUT_SECONDS = 900


@dataclass(frozen=True)
class Installation:
    """An agecam executable, with the directory and the environment in which it runs."""

    program: Path
    directory: Path
    environment: dict[str, str]

    def run_command(self, *arguments: str) -> str:
        """Run the program and return its standard output."""
        return subprocess.check_output(
            [self.program, *arguments], env=self.environment, cwd=self.directory, encoding="utf-8"
        )


def check_models(installation: Installation) -> None:
    """Check that every bundled model labels both faces of the demo."""
    model_list = installation.run_command("models")
    model_ids = re.findall(r"^([\w-]+)(?: \(default\))?:", model_list, re.MULTILINE)
    assert {"tiny", "mga", "mga-mobile"} <= set(model_ids), model_list
    for model_id in model_ids:
        table = installation.run_command("analyze", "demo", "--model", model_id)
        tracks = {(row["track"], row["status"]) for row in csv.DictReader(io.StringIO(table))}
        assert tracks == {("1", "ok"), ("2", "ok")}, tracks
        print(f"{model_id} labels the demo")


def check_video_outputs(installation: Installation) -> None:
    """Check the face table, the annotated video, the visit log and the report."""
    directory = installation.directory
    installation.run_command(
        "analyze", "demo", "--out", "rows.csv", "--visits", "visits.csv", "--annotate", "copy.mp4"
    )
    (directory / "copy.mp4").rename(directory / "Été 你好.mp4")
    assert ",ok," in installation.run_command("analyze", "Été 你好.mp4")
    installation.run_command("report", "visits.csv")
    assert "<b>2</b> visits" in (directory / "visits.html").read_text("utf-8")

    windowed_program = installation.program.with_name("agecam.exe")
    if windowed_program.exists():  # it has no standard output
        command: list[str | Path] = [windowed_program, "analyze", "demo", "--out", "你好.csv"]
        subprocess.run(command, cwd=directory, check=True)
        assert (directory / "你好.csv").read_bytes() == (directory / "rows.csv").read_bytes()


def check_sidecar(installation: Installation) -> None:
    """Check that `--xmp` writes face regions."""
    directory = installation.directory
    shutil.copy(PROJECT_DIRECTORY / "tests" / "data" / "portraits.webp", directory / "photo.webp")
    installation.run_command("analyze", "photo.webp", "--xmp")
    assert any("mwg-rs" in sidecar.read_text("utf-8") for sidecar in directory.glob("photo*.xmp"))


def is_label_visible() -> bool:
    """Return whether a screenshot of the X display contains a face label."""
    screenshot = subprocess.check_output(["import", "-window", "root", "-depth", "8", "rgb:-"])
    return any(screenshot.count(color * RUN_LENGTH) > MIN_RUN_COUNT for color in LABEL_COLORS)


def check_window(command: list[str], environment: dict[str, str], timeout_seconds: float) -> None:
    """Start `command`, wait until its window shows a label, and print the elapsed time."""
    start_time = time.monotonic()
    with subprocess.Popen(command, env=environment, process_group=0) as process:
        while process.poll() is None:
            time.sleep(SCREENSHOT_INTERVAL_SECONDS)
            elapsed_seconds = time.monotonic() - start_time
            has_label = is_label_visible()
            if has_label or elapsed_seconds > timeout_seconds:
                os.killpg(process.pid, signal.SIGTERM)
                assert has_label, f"no label was visible after the timeout of {timeout_seconds} s"
                print(f"The window showed a label after {elapsed_seconds:.1f} s")
                return
    sys.exit(f"{command} exited with status {process.returncode} before it showed a label.")


def check_installation(program: Path, directory: Path, include_window: bool) -> None:
    """Run all checks on `program`, with `directory` as the working and home directory."""
    # Windows cannot start a process without its own environment variables.
    environment = dict(os.environ) if sys.platform == "win32" else {"HOME": str(directory)}
    installation = Installation(program, directory, environment)
    check_models(installation)
    check_video_outputs(installation)
    check_sidecar(installation)
    if include_window:
        display = {key: os.environ[key] for key in ("DISPLAY", "XAUTHORITY") if key in os.environ}
        check_window([str(program), "demo"], environment | display, WINDOW_TIMEOUT_SECONDS)


def main() -> None:
    """Run the checks that the command line selects."""
    parser = argparse.ArgumentParser(description="Test an installed or packaged agecam.")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("program", nargs="?", type=Path, help="the agecam executable")
    target.add_argument("--command", help="a shell command that installs agecam and plays the demo")
    parser.add_argument("--window", action="store_true", help="also test the program's window")
    arguments = parser.parse_args()

    if arguments.command:
        check_window(["sh", "-c", arguments.command], dict(os.environ), INSTALL_TIMEOUT_SECONDS)
        return
    with tempfile.TemporaryDirectory() as directory:
        check_installation(arguments.program.absolute(), Path(directory), arguments.window)


if __name__ == "__main__":
    main()
