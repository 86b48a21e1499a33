"""Run the command line and read its output."""

import csv
import io
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from tests.helpers.waiting import TIMEOUT_MS

AGECAM_COMMAND = [sys.executable, "-m", "agecam"]


def parse_rows(text):
    """Return the rows of CSV text as dictionaries."""
    return list(csv.DictReader(io.StringIO(text)))


def read_rows(path):
    """Return the rows of a CSV file as dictionaries."""
    return parse_rows(path.read_text("utf-8-sig"))


@dataclass
class CliResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def rows(self):
        return parse_rows(self.stdout)


def run_cli_until(argv, text, count=1):
    """Run agecam in a subprocess, and terminate it once it has printed `text` `count` times."""
    is_windows = sys.platform == "win32"
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as stderr_file,
        subprocess.Popen(
            [*AGECAM_COMMAND, *map(str, argv), "--seconds", str(TIMEOUT_MS // 1000)],
            stdout=subprocess.PIPE,
            stderr=stderr_file,
            encoding="utf-8",
            creationflags=subprocess.CREATE_NEW_PROCESS_GROUP if is_windows else 0,
        ) as process,
    ):
        stdout = ""
        while stdout.count(text) < count and (line := process.stdout.readline()):
            stdout += line
        actual_count = stdout.count(text)
        process.send_signal(signal.CTRL_BREAK_EVENT if is_windows else signal.SIGTERM)
        stdout += process.stdout.read()
        process.wait()
        stderr_file.seek(0)
        stderr = stderr_file.read()
    assert actual_count >= count, f"expected {text!r} {count} times; got {actual_count}\n{stderr}"
    return CliResult(process.returncode, stdout, stderr)
