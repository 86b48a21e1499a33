"""Check that the dependencies resolve to wheels on each platform in the manual's table.

Both the project's requirements and the packaged app's pins are checked. Nothing is installed.
Run it with `uv run`, which sets the `UV` variable to its own path.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).absolute().parents[1]
PLATFORMS_PAGE = PROJECT_DIRECTORY / "docs" / "reference" / "platforms.md"
REQUIREMENT_FILES = {
    "project": ["pyproject.toml"],
    "packaged app": ["packaging/requirements.txt", "packaging/requirements-cpu.txt"],
}
MIN_MACOS_VERSION = "14.0"


def read_platforms() -> list[str]:
    """Return uv's platform names from the last column of the supported systems table."""
    return re.findall(r"\| `((?:x86_64|aarch64)-[\w-]+)` \|", PLATFORMS_PAGE.read_text("utf-8"))


def can_resolve_wheels(platform: str, requirement_files: list[str]) -> bool:
    """Return whether `requirement_files` resolve without source distributions on `platform`."""
    command = [os.environ["UV"], "pip", "compile", "--quiet", "--only-binary", ":all:"]
    command += ["--python", sys.executable, "--python-platform", platform, *requirement_files]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": MIN_MACOS_VERSION}
    process = subprocess.run(
        command, cwd=PROJECT_DIRECTORY, env=environment, stdout=subprocess.DEVNULL
    )
    return process.returncode == 0


def main() -> None:
    """Print the result for each platform, and exit with status 1 if any failed."""
    platforms = read_platforms()
    if not platforms:
        sys.exit(f"Expected a table of platforms in {PLATFORMS_PAGE}; found none.")
    has_failures = False
    for platform in platforms:
        for name, requirement_files in REQUIREMENT_FILES.items():
            is_resolved = can_resolve_wheels(platform, requirement_files)
            print(f"{platform}, {name}: {'ok' if is_resolved else 'failed'}")
            has_failures |= not is_resolved
    sys.exit(has_failures)


if __name__ == "__main__":
    main()
