"""Builds a release: a new virtual environment beside the one that is running."""

import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .machine import CHECKOUT_DIRECTORY, InstallError, Machine

APT_PACKAGES = ("ca-certificates", "libportaudio2", "procps", "python3-venv")

_SYSTEM_PYTHON = "/usr/bin/python3"


@dataclass(frozen=True)
class Release:
    machine: Machine
    directory: Path
    pinned_numpy_version: str | None
    """Set if apt offers picamera2, whose compiled modules work only with apt's version of numpy."""

    @classmethod
    def build_from_checkout(cls, machine: Machine) -> "Release":
        _install_apt_packages(machine, APT_PACKAGES)
        directory = Path(tempfile.mkdtemp(prefix="release-", dir=machine.releases_directory))
        directory.chmod(0o755)
        release = cls(machine, directory, _find_picamera2_numpy_version(machine))
        print("Installing edgeguard and its libraries. On a Pi, this takes several minutes")
        machine.run_command(_SYSTEM_PYTHON, "-m", "venv", directory)
        release._install_requirement(str(CHECKOUT_DIRECTORY))
        return release

    def install_worker_extra(self) -> None:
        print("Installing the second opinion's libraries")
        self._install_requirement(f"{CHECKOUT_DIRECTORY}[worker]")

    def install_notify_extra(self) -> None:
        print("Installing Apprise, for the notification URLs")
        self._install_requirement(f"{CHECKOUT_DIRECTORY}[notify]")

    def install_camera_extra(self, picamera2: bool) -> None:
        print("Installing the camera's libraries")
        self._install_requirement(f"{CHECKOUT_DIRECTORY}[camera]")
        if picamera2 and not self.pinned_numpy_version:
            raise InstallError("apt has no python3-picamera2 here. It comes with Raspberry Pi OS.")
        if picamera2:
            _install_apt_packages(self.machine, ("python3-picamera2",))

    def finish_build(self) -> None:
        if self.pinned_numpy_version:
            # Only after pip has run, or it would use apt's copies of our libraries, which apt may change or remove.
            venv_flags = ("--system-site-packages", "--without-pip")
            self.machine.run_command(_SYSTEM_PYTHON, "-m", "venv", *venv_flags, self.directory)
        self.machine.run_command("sync", "--file-system", self.directory)

    def _install_requirement(self, requirement: str) -> None:
        pins = [f"numpy=={self.pinned_numpy_version}"] if self.pinned_numpy_version else []
        pip_flags = ("--only-binary=:all:", "--no-cache-dir", "--disable-pip-version-check", "--no-input")
        self.machine.run_command(self.directory / "bin/pip", "install", *pip_flags, requirement, *pins)


def remove_unused_releases(machine: Machine) -> None:
    for directory in machine.releases_directory.glob("release-*"):
        if directory.resolve() != machine.current_release_link.resolve():
            shutil.rmtree(directory)


def _install_apt_packages(machine: Machine, packages: tuple[str, ...]) -> None:
    statuses = machine.try_command("dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *packages)
    if statuses.stdout.splitlines().count("installed") < len(packages):
        print(f"Installing {', '.join(packages)}")
        # One unreachable source fails the update, although the others may have all of `packages`.
        machine.try_command("apt-get", "update")
        # On a new Pi, the first automatic update often still holds dpkg's lock.
        lock_timeout = "-oDPkg::Lock::Timeout=300"
        machine.run_command("apt-get", lock_timeout, "install", "--yes", "--no-install-recommends", *packages)


def _find_picamera2_numpy_version(machine: Machine) -> str | None:
    if not _get_apt_version(machine, "python3-picamera2"):
        return None
    if not (version := _get_apt_version(machine, "python3-numpy")):
        raise InstallError("apt has picamera2 but no numpy. Run `sudo apt update`, and try again.")
    print(f"Pinning numpy to {version}, which apt's picamera2 is built for")
    return version


def _get_apt_version(machine: Machine, package: str) -> str | None:
    """Return the upstream version of the installed `package`, or else of its candidate: 1.24.2 for 1:1.24.2-1."""
    policy = machine.run_command("apt-cache", "policy", package)
    match = re.search(r"(?:Installed|Candidate): (?:\d+:)?(\d+(?:\.\d+)*)", policy)
    return match[1] if match else None
