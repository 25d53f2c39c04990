"""The device and worker services: their user, their files, and their control through systemctl."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .files import write_file
from .machine import CHECKOUT_DIRECTORY, SERVICE_USER, InstallError, Machine

_STATUS_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Service:
    machine: Machine
    name: str
    config_file: Path
    password_file: Path
    is_device: bool
    """True for `edgeguard run`, and False for `edgeguard worker`."""

    @property
    def unit_file(self) -> Path:
        return self.machine.unit_directory / f"{self.name}.service"

    @property
    def unit_source_file(self) -> Path:
        return CHECKOUT_DIRECTORY / "systemd" / self.unit_file.name

    def install_unit(self, rollback: ExitStack) -> None:
        is_new = not self.unit_file.exists()
        write_file(self.unit_file, self.unit_source_file.read_bytes(), 0o644, rollback)
        if is_new:
            rollback.callback(self.machine.try_command, "systemctl", "disable", self.name)
        self.machine.run_command("systemctl", "enable", self.name)

    def remove_unit(self) -> None:
        if self.unit_file.exists():
            self.stop()
            self.machine.run_command("systemctl", "disable", self.name)
            self.unit_file.unlink()
            reload_units(self.machine)

    def restart(self) -> None:
        """Start or restart the service, and return when it has sent READY=1."""
        if not self.machine.is_systemd_running:
            return
        reload_units(self.machine)
        if self.machine.try_command("systemctl", "restart", self.name).returncode:
            journal = self.machine.try_command("journalctl", "--unit", self.name, "--lines=15", "--output=cat")
            raise InstallError(f"{self.name} does not start. Its log ends:\n{journal.stdout.rstrip()}")

    def stop(self) -> None:
        if self.machine.is_systemd_running:
            self.machine.try_command("systemctl", "stop", self.name)

    def is_running(self) -> bool:
        running_states = ("active", "activating", "reloading")
        return self.machine.is_systemd_running and self._get_property("ActiveState") in running_states

    @contextmanager
    def stop_temporarily(self) -> Iterator[None]:
        with ExitStack() as cleanup:
            if self.is_running():
                cleanup.callback(self.restart)
                self.stop()
            yield

    def wait_for_status(self) -> str:
        """Return the daemon's sd_notify STATUS, which reports its sources as seen from inside its sandbox."""
        for _ in range(_STATUS_TIMEOUT_SECONDS):
            if status := self._get_property("StatusText"):
                return status
            time.sleep(1)
        return f"no status after {_STATUS_TIMEOUT_SECONDS} s"

    def _get_property(self, name: str) -> str:
        return self.machine.run_command("systemctl", "show", "--value", f"--property={name}", self.name).strip()


def get_services_by_role(machine: Machine) -> dict[str, Service]:
    directory = machine.config_directory
    return {
        "device": Service(
            machine, "edgeguard", directory / "edgeguard.yaml", directory / "mqtt-password", is_device=True
        ),
        "worker": Service(
            machine, "edgeguard-worker", directory / "worker.yaml", directory / "worker-mqtt-password", is_device=False
        ),
    }


def reload_units(machine: Machine) -> None:
    if machine.is_systemd_running:
        machine.run_command("systemctl", "daemon-reload")


def create_service_user(machine: Machine) -> None:
    """Create the user and its directories, unless they exist."""
    if machine.try_command("id", SERVICE_USER).returncode:
        home_flags = ("--home-dir", machine.state_directory, "--no-create-home")
        shell_flag = "--shell=/usr/sbin/nologin"
        machine.run_command("useradd", "--system", "--user-group", *home_flags, shell_flag, SERVICE_USER)
    machine.run_command("usermod", "--append", "--groups=audio,video", SERVICE_USER)
    make_directory = ("install", "--directory", f"--group={SERVICE_USER}")
    machine.run_command(*make_directory, "--mode=700", f"--owner={SERVICE_USER}", machine.state_directory)
    # Set-group-ID, so that the service can still read a config file that an editor has replaced.
    machine.run_command(*make_directory, "--mode=2750", machine.config_directory)
