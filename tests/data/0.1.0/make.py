"""Generate the files in this directory with agecam 0.1.0.

mkdir old && git archive b391b0a | tar -x -C old && python tests/data/0.1.0/make.py old
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

OUTPUT_DIRECTORY = Path(__file__).resolve().parent
sys.path.insert(0, str(OUTPUT_DIRECTORY.parents[2]))

from tests.helpers.doc_examples import write_example_inputs  # noqa: E402
from tests.helpers.mjpeg_server import MjpegServer  # noqa: E402
from tests.helpers.scenes import make_two_face_frame  # noqa: E402

DOC_PAGES = ("audience", "collections", "footage", "inspecting", "python", "using")

# Both scripts run on release 0.1.0, and so use its identifiers.
SETTINGS_SCRIPT = """
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from agecam.ui.application import open_window

application = QApplication([])
window = open_window("clips/two.mp4", "tiny", "cpu")
while not window.picker.in_use:
    QTest.qWait(20)
window.does.landmarks.trigger()
window.does.loop.trigger()
window.audience.smallest.setValue(48)
window.stage.view.area_drawn.emit((0.0, 0.0, 0.5, 1.0))
window._set_theme("dark")
window.close()
"""

LABELS_SCRIPT = """
import json, agecam

(result,) = agecam.analyze("photos/a.jpg", "tiny", "cpu")
places = [(f.region.x, f.region.y, f.region.size, f.region.angle) for f in result.faces]
labels = [(f.p_female, f.age) for f in result.faces]
with open("exported-labels.json", "w") as file:
    json.dump(list(zip(places, labels)), file)
"""


def generate_files(release_directory: Path, work_directory: Path) -> None:
    """Run the release in `work_directory`, and copy its outputs to `OUTPUT_DIRECTORY`."""
    environment = {f"XDG_{kind}_HOME": str(work_directory) for kind in ("CONFIG", "DATA", "STATE")}
    environment["PYTHONPATH"] = str(release_directory / "app")
    environment["QT_QPA_PLATFORM"] = "offscreen"

    def run_python(*argv: str) -> None:
        subprocess.run(
            [sys.executable, *argv],
            cwd=work_directory,
            env=os.environ | environment,
            stdout=subprocess.DEVNULL,
            check=True,
        )

    def run_agecam(command_line: str) -> None:
        run_python("-m", "agecam", *command_line.split())

    write_example_inputs(work_directory)
    run_agecam("analyze photos --model tiny --out faces.csv")
    run_agecam("analyze photos --model tiny --out faces.jsonl")
    run_agecam("analyze clips/two.mp4 --visits visits.csv")
    run_agecam("report visits.csv")
    with MjpegServer(make_two_face_frame(), port=8554) as server:
        for log_name in ("entrance.csv", "entrance.jsonl"):
            run_agecam(f"analyze {server.url} --visits {log_name} --seconds 3")
    run_python("-c", SETTINGS_SCRIPT)
    run_python("-c", LABELS_SCRIPT)

    output_paths = [path for path in work_directory.iterdir() if path.is_file()]
    for path in [*output_paths, work_directory / "agecam" / "settings.json"]:
        shutil.copyfile(path, OUTPUT_DIRECTORY / path.name)
    shutil.copyfile(release_directory / "models" / "tiny.onnx", OUTPUT_DIRECTORY / "exported.onnx")

    with (OUTPUT_DIRECTORY / "examples.md").open("w") as examples_file:
        for page in DOC_PAGES:
            page_text = (release_directory / "docs" / f"{page}.md").read_text()
            code_blocks = re.findall(r"```.*?```\n", page_text, re.DOTALL)
            examples_file.write(f"# {page}\n" + "".join(code_blocks))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        generate_files(Path(sys.argv[1]).resolve(), Path(temporary_directory))
