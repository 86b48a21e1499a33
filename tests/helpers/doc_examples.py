"""Extract the examples from a page of the manual, and create the input files that they name."""

import re
import shlex

from agecam.cli.main import COMMANDS
from tests.helpers.media import write_image, write_video
from tests.helpers.scenes import COLLINS, FPS, make_frame, make_two_face_frame

# A camera, the user's home directory, a URL or a download.
EXTERNAL_ARGUMENT_PATTERN = re.compile(r"camera:|~|\w+://|--get$")


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def find_commands(page):
    """Return the arguments of each `agecam` line in the page's `sh` blocks."""
    lines = "".join(find_code_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("agecam ")]


def can_run_offline(argv):
    """Return whether a command needs neither the window nor an external resource."""
    is_subcommand = bool(argv) and argv[0] in COMMANDS
    return is_subcommand and not any(map(EXTERNAL_ARGUMENT_PATTERN.match, argv))


def write_example_inputs(directory):
    photo_directory = directory / "photos"
    write_image(photo_directory / "a.jpg", make_two_face_frame())
    write_image(photo_directory / "empty.jpg", make_frame())
    write_image(photo_directory / "été" / "b.jpg", make_frame((COLLINS, 320, 150, 120)))
    (directory / "clips").mkdir()
    write_video(directory / "clips" / "two.mp4", [make_two_face_frame()] * FPS)
