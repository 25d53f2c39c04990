"""The target machine: its installation paths, and how commands are run on it."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

SERVICE_USER = "edgeguard"
CHECKOUT_DIRECTORY = Path(__file__).resolve().parents[2]

CommandResult = subprocess.CompletedProcess[str]

_MAX_ERROR_LINES = 20


class InstallError(Exception):
    """Printed with no traceback. The message never quotes an answer, because any answer could contain a password."""


@dataclass(frozen=True)
class Machine:
    root: Path = Path("/")

    @property
    def releases_directory(self) -> Path:
        return self.root / "opt/edgeguard"

    @property
    def current_release_link(self) -> Path:
        return self.releases_directory / "current"

    @property
    def command_link(self) -> Path:
        return self.root / "usr/local/bin/edgeguard"

    @property
    def config_directory(self) -> Path:
        return self.root / "etc/edgeguard"

    @property
    def state_directory(self) -> Path:
        return self.root / "var/lib/edgeguard"

    @property
    def unit_directory(self) -> Path:
        return self.root / "etc/systemd/system"

    @property
    def is_systemd_running(self) -> bool:
        """False in a chroot, such as one in which an SD card image is built."""
        return (self.root / "run/systemd/system").is_dir()

    def try_command(self, *command: str | Path) -> CommandResult:
        """Run `command` and return its result, whatever its exit status. `stdout` includes standard error."""
        # LC_ALL, because the installer parses apt's output. TMPDIR, because Trixie keeps /tmp in a Pi's scarce RAM.
        environment = {"DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8", "TMPDIR": "/var/tmp"}
        return subprocess.run(
            command,
            cwd="/",
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )

    def run_command(self, *command: str | Path) -> str:
        """Return the output of `command`. Raise InstallError if it fails."""
        result = self.try_command(*command)
        if result.returncode:
            last_lines = "\n".join(result.stdout.splitlines()[-_MAX_ERROR_LINES:])
            raise InstallError(f"This command failed: {' '.join(map(str, command))}\n{last_lines}")
        return result.stdout

    def try_as_service_user(self, *command: str | Path) -> CommandResult:
        """Run `command` with the service's user and home directory.

        It therefore has the service's file permissions, and creates no file that is owned by root.
        """
        unset_flags = [f"--unset={name}" for name in os.environ if name.startswith(("XDG_", "EDGEGUARD_", "PYTHON"))]
        setpriv = ("setpriv", f"--reuid={SERVICE_USER}", f"--regid={SERVICE_USER}", "--init-groups")
        return self.try_command(*setpriv, "env", *unset_flags, f"HOME={self.state_directory}", *command)

    def run_as_service_user(self, *command: str | Path) -> None:
        """As `try_as_service_user`, but raise InstallError with the output of `command` if it fails."""
        result = self.try_as_service_user(*command)
        if result.returncode:
            raise InstallError(result.stdout.strip())
