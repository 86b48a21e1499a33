"""Run the examples of the current manual, and those of each earlier release's manual."""

import re
import shutil
from pathlib import Path

import pytest

from agecam.cli.main import parse_arguments
from agecam.sources import source
from tests.helpers.doc_examples import (
    can_run_offline,
    find_code_blocks,
    find_commands,
    write_example_inputs,
)
from tests.helpers.environment import DATA_DIRECTORY, PROJECT_DIRECTORY
from tests.helpers.media import run_ffmpeg

OUTPUT_OPTIONS = {"--out", "--visits", "--annotate"}


def read_pages():
    """Return Markdown text by page name. An earlier release's pages are named VERSION-PAGE."""
    pages = {}
    for path in sorted(PROJECT_DIRECTORY.glob("docs/*/*.md")):
        pages[f"{path.parent.name}-{path.stem}"] = path.read_text("utf-8")
    for path in sorted(DATA_DIRECTORY.glob("*/examples.md")):
        for section in re.split(r"^# ", path.read_text("utf-8"), flags=re.MULTILINE)[1:]:
            pages[f"{path.parent.name}-{section.split()[0]}"] = section
    return pages


PAGES = read_pages()
COMMAND_PAGE_NAMES = [name for name, page in PAGES.items() if find_commands(page)]
PYTHON_PAGE_NAMES = [name for name, page in PAGES.items() if find_code_blocks(page, "python")]


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    write_example_inputs(directory)
    for name in ("entrance.csv", "hall.csv"):
        shutil.copy(DATA_DIRECTORY / "0.1.0" / "entrance.csv", directory / name)
    run_ffmpeg("-i", source.DEMO_PATH, "-frames:v", 30, "-c", "copy", directory / "short-demo.mp4")
    return directory


@pytest.fixture(autouse=True)
def copy_inputs(working_directory, input_directory, monkeypatch):
    """Provide the input files, with `demo` shortened to one second for speed."""
    shutil.copytree(input_directory, working_directory, dirs_exist_ok=True)
    monkeypatch.setattr(source, "DEMO_PATH", working_directory / "short-demo.mp4")


@pytest.mark.parametrize("page_name", COMMAND_PAGE_NAMES)
def test_commands_run_in_order(run_cli, page_name):
    for argv in find_commands(PAGES[page_name]):
        if not can_run_offline(argv):
            assert parse_arguments(argv).run_command
            continue
        result = run_cli(*argv)
        if page_name == "0.1.0-footage" and "--blur" in argv:  # an upgrade step of 0.2.0
            assert result.exit_code == 2
            assert "--overwrite" in result.stderr
            result = run_cli(*argv, "--overwrite")
        assert result.exit_code == 0, f"{argv}: {result.stderr}"
        assert "--out" in argv or result.stdout or "Saved" in result.stderr
        for option in OUTPUT_OPTIONS.intersection(argv):
            assert Path(argv[argv.index(option) + 1]).stat().st_size


@pytest.mark.parametrize("page_name", PYTHON_PAGE_NAMES)
def test_python_blocks_run_in_order(capsys, page_name):
    for code in find_code_blocks(PAGES[page_name], "python"):
        exec(code, {})
        assert capsys.readouterr().out or "print(" not in code


def test_examples_are_discovered():
    assert {"reference-python", "0.1.0-python", "0.2.0-python"} <= set(PYTHON_PAGE_NAMES)
    for page_name in ("guide-reports", "0.1.0-audience", "0.2.0-report"):
        assert page_name in COMMAND_PAGE_NAMES
        assert all(map(can_run_offline, find_commands(PAGES[page_name])))
