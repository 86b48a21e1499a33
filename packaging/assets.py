"""Generate the packaged app's icon and the license texts of everything that it bundles."""

import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib import metadata, resources
from pathlib import Path

from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

ICON_SIZE = 512

_LICENSE_FILE_PATTERN = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
_BUILD_ONLY_PACKAGES = {"setuptools", "altgraph", "pyinstaller-hooks-contrib"}
# These libraries' wheels include no text of the GPL or the LGPL, so licenses/ provides both.
_COPYLEFT_COMPONENTS = "Qt, PySide6, FFmpeg, libheif and their codecs (x264, x265, libde265)"


def write_icon(output_directory: Path) -> Path:
    """Render the app's SVG icon to a PNG file and return its path."""
    image = QImage(ICON_SIZE, ICON_SIZE, QImage.Format.Format_ARGB32)
    image.fill(0)
    with QPainter(image) as painter:
        QSvgRenderer(str(resources.files("agecam") / "assets" / "icon.svg")).render(painter)
    icon_path = output_directory / "agecam.png"
    image.save(str(icon_path))
    return icon_path


def write_licenses(output_directory: Path, binaries: Iterable[Path]) -> Path:
    """Concatenate all license texts into one file and return its path.

    Args:
        output_directory: Directory in which licenses.txt is written.
        binaries: Source paths of the bundled shared libraries. Those that come from Debian
            packages add their package's copyright file.
    """
    paths_by_title = dict([*_find_package_licenses(), *_find_system_licenses(binaries)])
    for path in sorted((Path(__file__).parent / "licenses").iterdir()):
        paths_by_title[f"{_COPYLEFT_COMPONENTS}: {path.stem}"] = path
    for directory in (Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix)):
        if (directory / "LICENSE.txt").exists():
            paths_by_title["Python"] = directory / "LICENSE.txt"

    separator = "=" * 70
    sections = [
        f"{separator}\n{title}\n{separator}\n{path.read_text('utf-8', 'replace')}"
        for title, path in paths_by_title.items()
    ]
    output_path = output_directory / "licenses.txt"
    output_path.write_text("\n\n".join(sections), "utf-8")
    return output_path


def _find_package_licenses() -> Iterator[tuple[str, Path]]:
    for package in sorted(metadata.distributions(), key=lambda package: package.name.lower()):
        if package.name in _BUILD_ONLY_PACKAGES:
            continue
        for file in package.files or ():
            is_code = file.suffix in (".py", ".pyc", ".pyi")
            if _LICENSE_FILE_PATTERN.search(file.name) and not is_code:
                yield f"{package.name} {package.version}: {file.name}", Path(file.locate())


def _find_system_licenses(binaries: Iterable[Path]) -> Iterator[tuple[str, Path]]:
    patterns = [
        f"*/{path.name}" for path in binaries if path.as_posix().startswith(("/usr/lib/", "/lib/"))
    ]
    if not patterns or not shutil.which("dpkg"):
        return
    search = subprocess.run(["dpkg", "--search", *patterns], capture_output=True, text=True)
    for package in sorted({line.split(":")[0] for line in search.stdout.splitlines()}):
        copyright_path = Path("/usr/share/doc", package, "copyright")
        if copyright_path.exists():
            yield package, copyright_path
