"""The PyInstaller spec for Linux, Windows and macOS. Run it through build.py."""

import os
import re
import sys
from pathlib import Path

from PyInstaller.depend.bindepend import binary_dependency_analysis
from PyInstaller.utils.hooks import (
    collect_data_files,
    collect_dynamic_libs,
    collect_submodules,
    copy_metadata,
)

import agecam

sys.path.insert(0, SPECPATH)
from assets import write_icon, write_licenses

WORK_DIRECTORY = Path(workpath)

# Qt's plugins pull in libraries that the app never loads. Pillow decodes the images.
UNUSED_FILE_PATTERN = re.compile(
    r"Qt6?(Network|Pdf|Qml|Quick|VirtualKeyboard|Egl|WlShell)|opengl32sw|tensorrt"
    r"|/translations/|direct_url|cv2/data/|opencv_videoio_ffmpeg"
    r"|plugins/(egldeviceintegrations|generic|networkinformation|tls|wayland-graphics)"
    r"|platforms/libq(eglfs|linuxfb|minimal|vkkhr|vnc)|libqgtk3"
    r"|imageformats/(?!(lib)?q(jpeg|svg))"
)
# These libraries must come from the host, to match its drivers and font configuration.
HOST_LIBRARY_PATTERN = re.compile(
    r"lib(stdc\+\+|gcc_s|fontconfig|freetype|X11|X11-xcb|xcb|drm|gbm|wayland-\w+)\.so"
)


def should_bundle(entry):
    """Return whether a (destination, source, type) entry of the analysis belongs in the app."""
    destination = entry[0].replace("\\", "/")
    is_unused = UNUSED_FILE_PATTERN.search(destination)
    return not is_unused and not HOST_LIBRARY_PATTERN.match(destination)


def remove_orphaned_libraries(analysis):
    """Remove the libraries that only excluded plugins need, and the symlinks to them."""
    root_binaries = [
        entry
        for entry in analysis.binaries
        if should_bundle(entry) and ("/" in entry[0] or "python" in entry[0])
    ]
    analysis.binaries = binary_dependency_analysis(root_binaries, symlink_suppression_patterns=[])
    bundled_names = {Path(entry[0]).name for entry in analysis.binaries if should_bundle(entry)}
    analysis.datas = [
        (destination, source, entry_type)
        for destination, source, entry_type in analysis.datas
        if entry_type != "SYMLINK" or Path(destination).name in bundled_names
    ]


def prefer_python_expat(analysis):
    """Bundle Python's own libexpat, if it has one: pyexpat may not work with the system's."""
    name = "libexpat.so.1"
    path = Path(sys.base_prefix, "lib", name)
    if path.exists():
        other_binaries = [entry for entry in analysis.binaries if entry[0] != name]
        analysis.binaries = [*other_binaries, (name, str(path), "BINARY")]


binaries = []
if os.environ["AGECAM_VARIANT"] == "cuda":
    # ONNX Runtime loads these by path at run time, which PyInstaller cannot detect.
    binaries = collect_dynamic_libs("nvidia", search_patterns=["*.so*", "*.dll"])

analysis = Analysis(
    [str(Path(SPECPATH).parent / "app" / "agecam" / "__main__.py")],
    binaries=binaries,
    hiddenimports=collect_submodules("agecam"),  # several are imported lazily, by name
    datas=collect_data_files("agecam") + collect_data_files("lucide") + copy_metadata("agecam"),
    excludes=["PySide6.QtNetwork", "pyqtgraph.opengl", "readline", "setuptools", "tkinter"],
)
# Not on macOS, where symlinks also make up the frameworks and code signing requires them.
if sys.platform == "linux":
    remove_orphaned_libraries(analysis)
    prefer_python_expat(analysis)
analysis.binaries = list(filter(should_bundle, analysis.binaries))
analysis.datas = list(filter(should_bundle, analysis.datas))
licenses_path = write_licenses(WORK_DIRECTORY, [Path(entry[1]) for entry in analysis.binaries])
analysis.datas.append(("agecam/assets/licenses.txt", str(licenses_path), "DATA"))

module_archive = PYZ(analysis.pure)
icon_path = str(write_icon(WORK_DIRECTORY))


def create_executable(name, console):
    """Return the launcher `name`; `console` selects a console or a windowed program."""
    return EXE(
        module_archive,
        analysis.scripts,
        [("X utf8", None, "OPTION")],  # otherwise file names are ASCII where no locale is set
        exclude_binaries=True,
        name=name,
        console=console,
        icon=None if sys.platform == "linux" else icon_path,
    )


executables = [create_executable("agecam", console=sys.platform == "linux")]
if sys.platform == "win32":
    executables.append(create_executable("agecam-cli", console=True))
app_directory = COLLECT(*executables, analysis.binaries, analysis.datas, name="agecam")

if sys.platform == "darwin":
    BUNDLE(
        app_directory,
        name="agecam.app",
        icon=icon_path,
        bundle_identifier="org.agecam.agecam",
        version=agecam.__version__,
        info_plist={
            "NSCameraUsageDescription": "To label faces. The video is analyzed on this Mac.",
            "LSMinimumSystemVersion": "14.0",
            "NSHighResolutionCapable": True,
        },
    )
