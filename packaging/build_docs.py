"""Build the manual as a searchable site in build/site, with a generated API reference.

The pages are staged in the repository's own layout, so the same relative links work on the site,
on GitHub and in the app's Help menu.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import agecam

PROJECT_DIRECTORY = Path(__file__).absolute().parents[1]
BUILD_DIRECTORY = PROJECT_DIRECTORY / "build"
STAGING_DIRECTORY = BUILD_DIRECTORY / "pages"
PAGE_PATTERNS = ("*.md", "LICENSE", "docs/**/*.*", "models/*.md", "models/*.png", "models/*/*.txt")


def stage_pages() -> None:
    """Copy the pages and their images into `STAGING_DIRECTORY`."""
    shutil.rmtree(STAGING_DIRECTORY, ignore_errors=True)
    for pattern in PAGE_PATTERNS:
        for path in PROJECT_DIRECTORY.glob(pattern):
            destination = STAGING_DIRECTORY / path.relative_to(PROJECT_DIRECTORY)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, destination)


def write_api_reference() -> None:
    """Write a page with one mkdocstrings directive for each name in `agecam.__all__`."""
    names = sorted(agecam.__all__, key=lambda name: (not name.islower(), name))
    directives = "".join(f"::: agecam.{name}\n\n" for name in names if not name.startswith("_"))
    page_path = STAGING_DIRECTORY / "docs" / "reference" / "api.md"
    page_path.write_text(f"# API reference\n\n{directives}", "utf-8")


def main() -> None:
    """Stage the pages and run Zensical, which fails on a broken link."""
    stage_pages()
    write_api_reference()
    shutil.copy(PROJECT_DIRECTORY / "packaging" / "mkdocs.yml", BUILD_DIRECTORY)
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    sys.exit(subprocess.run(command, cwd=BUILD_DIRECTORY).returncode)


if __name__ == "__main__":
    main()
