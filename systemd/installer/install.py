"""The steps of an install or upgrade. Every slow step comes first, while the old release is still running."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from . import checks, prompts, state_backup
from .answers import Answers, build_device_config, build_worker_config
from .files import write_file, write_symlink
from .machine import InstallError, Machine
from .options import Options
from .release import Release, remove_unused_releases
from .services import Service, create_service_user, get_services_by_role, reload_units

DISCOVERY_DELAY_SECONDS = 5.0
"""Home Assistant subscribes to a new device's alerts only after it has processed the daemon's discovery message."""


@dataclass
class Report:
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Reasons not to rely on this device yet. They do not stop the installer."""


@dataclass(frozen=True)
class _NewConfig:
    service: Service
    text: str = field(repr=False)
    password: str = field(repr=False)


def install_edgeguard(machine: Machine, options: Options) -> Report:
    services_by_role = get_services_by_role(machine)
    installed = [service for service in services_by_role.values() if service.unit_file.exists()]
    selected = services_by_role[options.role] if options.role else next(iter(installed), services_by_role["device"])
    services = [service for service in services_by_role.values() if service == selected or service in installed]
    report = Report()
    try:
        release = Release.build_from_checkout(machine)
        create_service_user(machine)
        if options.models_directory:
            checks.copy_models(release, options.models_directory)
        new_config = _create_config(release, selected, options, report)
        for service in services:
            config = new_config.text if new_config and service == selected else service.config_file
            if isinstance(config, Path):
                checks.validate_config(release, config)
            if service.is_device:
                _set_up_device(release, config, report)
            else:
                release.install_worker_extra()
                checks.download_models(release, config, is_worker=True)
        release.finish_build()
        _switch_release(release, services, new_config, report)
    finally:
        remove_unused_releases(machine)
    for service in services:
        _verify_service(release, service, report)
    return report


def _create_config(release: Release, service: Service, options: Options, report: Report) -> _NewConfig | None:
    """Return None if the existing config is kept."""
    if service.config_file.exists() and not options.reconfigure:
        hint = " The flags did not change it: for that, add --reconfigure." if options.answers != Answers() else ""
        report.notes.append(f"{service.config_file} is unchanged.{hint}")
        return None
    answers = _collect_answers(release, service, options)
    return _NewConfig(service, _build_config_text(service, answers, options.second_opinion), answers.password or "")


def _collect_answers(release: Release, service: Service, options: Options) -> Answers:
    """Prompt until the release accepts the answers. Raise InstallError if it rejects the flags alone."""
    while True:
        answers = options.answers
        if options.interactive:
            answers = prompts.prompt_for_broker(answers)
        if options.interactive and service.is_device:
            answers = prompts.prompt_for_notification_url(answers)
            answers = prompts.prompt_for_place(answers, partial(_list_microphones, release, service))
            answers = prompts.prompt_for_sounds(answers)
        try:
            answers.validate_login()
            checks.validate_config(release, _build_config_text(service, answers, second_opinion=False))
            return answers
        except InstallError as error:
            if answers == options.answers:
                raise
            print(f"{error}\nPlease answer again, or exit with Ctrl-C.")


def _list_microphones(release: Release, service: Service) -> list[str]:
    # ALSA opens a microphone for one process at a time.
    with service.stop_temporarily():
        return checks.list_microphones(release)


def _build_config_text(service: Service, answers: Answers, second_opinion: bool) -> str:
    if service.is_device:
        return build_device_config(answers, service.password_file, service.machine.state_directory, second_opinion)
    return build_worker_config(answers, service.password_file, service.machine.state_directory)


def _set_up_device(release: Release, config: checks.ConfigSource, report: Report) -> None:
    """Install the extras and the models that `config` needs. A missing camera or model does not stop the install."""
    summary = checks.read_config_summary(release, config)
    if summary.needs_apprise:
        release.install_notify_extra()
    if summary.second_opinion_mode == "local":
        release.install_worker_extra()
    try:
        if summary.camera_kinds:
            release.install_camera_extra(picamera2="picamera2" in summary.camera_kinds)
    except InstallError as error:
        report.errors.append(f"THE CAMERA IS OFF, and sound detection runs without it. The reason: {error}")
    try:
        if summary.second_opinion_mode == "off":
            report.notes.append("The second opinion is off. For better accuracy, set `second_opinion: light`.")
        elif summary.second_opinion_mode != "worker":
            checks.download_models(release, config, is_worker=False)
    except InstallError as error:
        report.notes.append(f"A model did not download, so run the installer again later. The reason: {error}")


def _switch_release(release: Release, services: list[Service], new_config: _NewConfig | None, report: Report) -> None:
    """Restart `services` on `release`. On an error or an interrupt, restore and restart the previous release."""
    machine = release.machine
    with ExitStack() as rollback:
        for service in services:
            if service.is_running():
                rollback.callback(service.restart)
        rollback.callback(reload_units, machine)
        if new_config:
            _write_config(new_config, rollback, report)
        write_symlink(machine.current_release_link, release.directory, rollback)
        write_symlink(machine.command_link, machine.current_release_link / "bin/edgeguard", rollback)
        # The device starts last, so that no later failure can roll back a database to which it has added alerts.
        for service in sorted(services, key=lambda service: service.is_device):
            service.install_unit(rollback)
            print(f"Checking {service.name}")
            service.stop()
            if service.is_device:
                state_backup.back_up_databases(machine, rollback)
            rollback.callback(service.stop)
            report.errors += checks.run_check(release, service.config_file, is_worker=not service.is_device)
            service.restart()
        rollback.pop_all()
    state_backup.remove_backups(machine)


def _write_config(new_config: _NewConfig, rollback: ExitStack, report: Report) -> None:
    service, timestamp = new_config.service, time.strftime("%Y%m%d-%H%M%S")
    for file, text in ((service.password_file, new_config.password + "\n"), (service.config_file, new_config.text)):
        if not file.exists():
            # Not rolled back, so that the user does not have to answer the prompts twice.
            write_file(file, text.encode(), 0o640)
        elif (old_content := file.read_bytes()) != text.encode():
            write_file(backup_file := file.with_name(f"{file.name}.{timestamp}"), old_content, 0o600, rollback)
            write_file(file, text.encode(), 0o640, rollback)
            report.notes.append(f"The old {file.name} is now {backup_file}.")
    report.notes.append(f"The config is {service.config_file}.")


def _verify_service(release: Release, service: Service, report: Report) -> None:
    if not release.machine.is_systemd_running:
        report.errors.append(f"systemd is not running here, so {service.name} starts only at the next boot.")
    elif service.is_device:
        if (status := service.wait_for_status()) != "Listening":
            medium = "VIDEO" if status.startswith("Cannot see") else "AUDIO"
            report.errors.append(f"THE SERVICE GETS NO {medium} ({status}). See: journalctl -u {service.name}")
        time.sleep(DISCOVERY_DELAY_SECONDS)
    if service.is_device:
        print("Sending a test alert")
        if errors := checks.send_test_alert(release, service.config_file):
            report.errors += errors
        else:
            # Reason code 16, "no matching subscribers", is optional. Its absence does not prove a subscriber.
            report.notes.append(
                "A test alert was accepted. The installer cannot tell whether anyone received it: "
                "confirm that it reached your phone."
            )
