"""Removes edgeguard from the machine."""

import shutil

from .machine import SERVICE_USER, Machine
from .services import get_services_by_role


def uninstall_edgeguard(machine: Machine, purge: bool) -> None:
    """With `purge`, also remove the config, the state, the units' drop-ins and the service's user."""
    services = get_services_by_role(machine).values()
    for service in services:
        service.remove_unit()
    command_link = machine.command_link
    if command_link.is_symlink() and command_link.readlink().is_relative_to(machine.releases_directory):
        command_link.unlink()
    data_directories = [machine.config_directory, machine.state_directory]
    drop_in_directories = [service.unit_file.with_suffix(".service.d") for service in services]
    for directory in [machine.releases_directory, *(data_directories + drop_in_directories if purge else [])]:
        if directory.exists():
            shutil.rmtree(directory)
    if purge and not machine.try_command("id", SERVICE_USER).returncode:
        machine.run_command("userdel", SERVICE_USER)
    print("edgeguard is removed. This machine no longer detects alarms.")
    if kept_paths := [str(directory) for directory in data_directories if directory.exists()]:
        print(f"Kept for a later install: {' and '.join(kept_paths)}. To remove them too, add --purge.")
