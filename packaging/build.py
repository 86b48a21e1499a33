"""Build the packaged app for the current system into dist/, and print the path of the result.

    make package [ARGS="--flavour cuda"]

The script must be started by `uv run`, which sets the `UV` variable to its own path.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import agecam

PACKAGING_DIRECTORY = Path(__file__).parent.absolute()
PROJECT_DIRECTORY = PACKAGING_DIRECTORY.parent
DIST_DIRECTORY = PROJECT_DIRECTORY / "dist"
DEFAULT_INNO_SETUP_COMPILER = r"C:\Program Files (x86)\Inno Setup 6\ISCC.exe"


def run_command(*command: str | Path, **environment: str) -> None:
    """Run `command` with additional environment variables, and raise if it fails."""
    subprocess.run(command, check=True, env=os.environ | environment)


def create_environment(variant: str, build_directory: Path) -> Path:
    """Install the pinned requirements and agecam into a new environment; return its Python."""
    uv = os.environ["UV"]
    environment_directory = build_directory / "venv"
    run_command(uv, "venv", "--quiet", "--clear", "--python", sys.executable, environment_directory)
    python = environment_directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    install_command: list[str | Path] = [uv, "pip", "install", "--quiet", "--python", python]
    run_command(
        *install_command,
        f"--requirements={PACKAGING_DIRECTORY / 'requirements.txt'}",
        f"--requirements={PACKAGING_DIRECTORY / f'requirements-{variant}.txt'}",
    )
    run_command(*install_command, "--no-deps", "--reinstall-package=agecam", PROJECT_DIRECTORY)
    return python


def run_pyinstaller(variant: str, build_directory: Path) -> None:
    """Freeze the app into `build_directory`/agecam (agecam.app on macOS)."""
    run_command(
        create_environment(variant, build_directory),
        "-m",
        "PyInstaller",
        "--noconfirm",
        "--clean",
        "--log-level=WARN",
        f"--distpath={build_directory}",
        f"--workpath={build_directory / 'pyinstaller'}",
        PACKAGING_DIRECTORY / "agecam.spec",
        AGECAM_VARIANT=variant,
        # By default a signing failure is only a warning, and macOS then reports a damaged app.
        PYINSTALLER_STRICT_BUNDLE_CODESIGN_ERROR="1",
        PYINSTALLER_VERIFY_BUNDLE_SIGNATURE="1",
    )


def create_linux_archive(build_directory: Path, name: str) -> Path:
    """Write dist/`name`.tar.gz and return its path."""
    app_directory = build_directory / "agecam"
    internal_directory = app_directory / "_internal"
    shutil.copy(internal_directory / "agecam/assets/icon.svg", app_directory / "agecam.svg")
    shutil.copy(PACKAGING_DIRECTORY / "add-to-menu.sh", app_directory)
    # Strip only Python's own binaries: strip can corrupt libraries that auditwheel has patched.
    run_command(
        "strip",
        *internal_directory.glob("libpython*"),
        *internal_directory.glob("python3*/lib-dynload/*.so"),
    )
    archive_path = DIST_DIRECTORY / f"{name}.tar.gz"
    with tarfile.open(archive_path, "w:gz", compresslevel=6) as archive:
        archive.add(app_directory, name, filter=_clear_ownership)
    return archive_path


def _clear_ownership(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def create_windows_installer(build_directory: Path, name: str) -> Path:
    """Write dist/`name`-setup.exe with Inno Setup and return its path."""
    run_command(
        shutil.which("iscc") or DEFAULT_INNO_SETUP_COMPILER,
        "/Q",
        f"/DVersion={agecam.__version__}",
        f"/DAppDirectory={build_directory / 'agecam'}",
        f"/O{DIST_DIRECTORY}",
        f"/F{name}-setup",
        PACKAGING_DIRECTORY / "installer.iss",
    )
    return DIST_DIRECTORY / f"{name}-setup.exe"


def create_macos_disk_image(build_directory: Path, name: str) -> Path:
    """Write dist/`name`.dmg and return its path."""
    staging_directory = build_directory / "image"
    shutil.rmtree(staging_directory, ignore_errors=True)
    shutil.copytree(build_directory / "agecam.app", staging_directory / "agecam.app", symlinks=True)
    (staging_directory / "Applications").symlink_to("/Applications")
    image_path = DIST_DIRECTORY / f"{name}.dmg"
    run_command(
        "hdiutil",
        "create",
        "-ov",
        "-volname",
        "agecam",
        "-srcfolder",
        staging_directory,
        image_path,
    )
    return image_path


def main() -> None:
    """Build the variant that the command line selects."""
    parser = argparse.ArgumentParser(description="Build the packaged app for this system.")
    parser.add_argument("--flavour", dest="variant", choices=("cpu", "cuda"), default="cpu")
    variant = parser.parse_args().variant

    build_directory = PROJECT_DIRECTORY / "build" / variant
    run_pyinstaller(variant, build_directory)

    system, create_package = {
        "win32": ("windows", create_windows_installer),
        "darwin": ("macos", create_macos_disk_image),
        "linux": ("linux", create_linux_archive),
    }[sys.platform]
    name = f"agecam-{agecam.__version__}-{system}-{platform.machine().lower()}"
    if variant == "cuda":
        name += "-cuda"
    DIST_DIRECTORY.mkdir(exist_ok=True)
    print(create_package(build_directory, name))


if __name__ == "__main__":
    main()
