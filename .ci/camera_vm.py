"""Run a command against the kernel's camera drivers, in a virtual machine with no network.

    python .ci/camera_vm.py [COMMAND...]

The default command runs the camera driver tests. The host must be x86-64 Debian with the packages
that .ci/run installs; neither root nor KVM is required. The guest mounts /usr, Python and this
clone read-only.
"""

import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).absolute().parents[1]
TEST_FILE = "tests/e2e/test_camera_drivers.py"
TEST_COMMAND = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", TEST_FILE]
MOUNTED_DIRECTORIES = sorted({"/usr", sys.base_prefix, sys.prefix, str(PROJECT_DIRECTORY)})
KERNEL_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "vivid")
TIMEOUT_SECONDS = 600
SUCCESS_LINE = "The command succeeded."

INIT_SCRIPT_TEMPLATE = """#!/busybox sh
/busybox mkdir -p /applets /dev /proc /sys /tmp {directories}
/busybox --install -s /applets
export PATH=/applets:/usr/bin HOME=/tmp LANG=C.UTF-8 AGECAM_DRIVERS=/modules
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys
for module in {modules}; do insmod /modules/$module; done
index=0
for directory in {directories}; do
    mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 share$index "$directory"
    index=$((index + 1))
done
for link in bin lib lib64; do ln -s usr/$link /$link; done
cd {project_directory} && {command} && echo {success_line}
poweroff -f
"""


def run_command(*command: str | Path, cwd: Path | None = None) -> str:
    """Run `command` and return its standard output."""
    return subprocess.check_output(command, cwd=cwd, text=True)


def extract_kernel(directory: Path) -> str:
    """Extract Debian's kernel package into `directory` and return the kernel version.

    The package is not installed, because that would change how the host boots.
    """
    dependencies = run_command("apt-cache", "depends", "linux-image-amd64").split()
    package = dependencies[dependencies.index("Depends:") + 1]
    sandbox_option = "APT::Sandbox::User=root"
    run_command("apt-get", "-qq", "-o", sandbox_option, "download", package, cwd=directory)
    run_command("dpkg", "--extract", next(directory.glob("*.deb")), directory)
    version = package.removeprefix("linux-image-")
    run_command("/sbin/depmod", "--basedir", directory, version)
    return version


def list_module_paths(kernel_directory: Path, version: str) -> list[Path]:
    """Return the files of `KERNEL_MODULES` and their dependencies, in load order."""
    options: list[str | Path] = ["-d", kernel_directory, "-S", version, "--show-depends"]
    insmod_lines = run_command("/sbin/modprobe", *options, "-a", *KERNEL_MODULES).splitlines()
    return list(dict.fromkeys(Path(line.split()[1]) for line in insmod_lines))


def write_initrd(kernel_directory: Path, version: str, command: list[str]) -> Path:
    """Build an initrd whose init script runs `command`, and return its path."""
    root_directory = kernel_directory / "initrd"
    module_directory = root_directory / "modules"
    module_directory.mkdir(parents=True)
    module_paths = list_module_paths(kernel_directory, version)
    for path in (*module_paths, Path(f"/lib/modules/{version}/updates/dkms/v4l2loopback.ko")):
        shutil.copy(path, module_directory)
    shutil.copy("/bin/busybox", root_directory)

    # The tests load vivid themselves, to simulate plugging in a camera.
    boot_modules = [path.name for path in module_paths if path.stem != "vivid"]
    script = INIT_SCRIPT_TEMPLATE.format(
        modules=" ".join(boot_modules),
        directories=shlex.join(MOUNTED_DIRECTORIES),
        project_directory=shlex.quote(str(PROJECT_DIRECTORY)),
        command=shlex.join(command),
        success_line=SUCCESS_LINE,
    )
    (root_directory / "init").write_text(script)
    (root_directory / "init").chmod(0o755)
    run_command("sh", "-c", "find . | cpio --quiet -o -H newc > ../initrd.cpio", cwd=root_directory)
    return kernel_directory / "initrd.cpio"


def run_guest(kernel_image: Path, initrd: Path) -> bool:
    """Boot the guest, relay its console, and return whether its command succeeded."""
    command: list[str | Path] = ["timeout", str(TIMEOUT_SECONDS), "qemu-system-x86_64"]
    command += shlex.split("-cpu max -m 3G -nic none -display none -serial stdio -no-reboot")
    # The guest's clock counts instructions, so a slow host triggers none of the app's timeouts.
    command += ["-icount", "shift=0"]
    command += ["-kernel", kernel_image, "-initrd", initrd]
    command += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"]
    for index, directory in enumerate(MOUNTED_DIRECTORIES):
        options = "security_model=none,readonly=on,multidevs=remap"
        command += ["-virtfs", f"local,path={directory},mount_tag=share{index},{options}"]

    has_succeeded = False
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace"
    ) as qemu:
        for line in qemu.stdout or ():
            print(line.rstrip(), flush=True)
            has_succeeded |= line.rstrip() == SUCCESS_LINE
    return has_succeeded


def main() -> None:
    """Run the command from `sys.argv` in the guest, and exit with status 1 if it fails."""
    command = sys.argv[1:]
    if not command:
        # Compile the bytecode on the host: the guest is slow, and its mounts are read-only.
        run_command(*TEST_COMMAND, "--collect-only", cwd=PROJECT_DIRECTORY)
        command = [*TEST_COMMAND, "-v", "--color=no"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        kernel_directory = Path(temporary_directory)
        version = extract_kernel(kernel_directory)
        initrd = write_initrd(kernel_directory, version, command)
        sys.exit(not run_guest(kernel_directory / "boot" / f"vmlinuz-{version}", initrd))


if __name__ == "__main__":
    main()
