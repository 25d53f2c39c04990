"""Runs a new release's own commands, as the service's user, to validate a config and test the installation."""

import json
import random
import re
import shutil
import tempfile
import wave
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .files import write_file
from .machine import CommandResult, InstallError
from .release import Release

ConfigSource = str | Path
"""The text of a config that is not written yet, or the path of a config file."""

_NOISE_FILE_NAME = "noise.wav"


@dataclass(frozen=True)
class ConfigSummary:
    """The output of config_probe.py."""

    second_opinion_mode: str
    camera_kinds: list[str]
    needs_apprise: bool = False


def validate_config(release: Release, config: ConfigSource) -> None:
    """Raise InstallError unless `release` accepts `config` and can run its models."""
    with _stage_config(release, config) as (config_file, noise_file):
        result = _run_edgeguard(release, "scan", "-c", config_file, noise_file)
    if result.returncode:
        message = result.stdout.strip()
        if config_file != config:
            # A line number in a temporary file is of no use to the user.
            message = re.sub(rf"{re.escape(str(config_file))}, line \d+: ", "", message)
        raise InstallError(message)


def read_config_summary(release: Release, config: ConfigSource) -> ConfigSummary:
    script = Path(__file__).with_name("config_probe.py")
    with _stage_config(release, config) as (config_file, _):
        # -P keeps the installer's modules off sys.path.
        output = release.machine.run_command(release.directory / "bin/python", "-P", script, config_file)
    # Any warnings precede the JSON.
    return ConfigSummary(**json.loads(output.splitlines()[-1]))


def copy_models(release: Release, source_directory: Path) -> None:
    """Copy the model files in `source_directory` to the download directory, where edgeguard verifies their hashes."""
    machine = release.machine
    # The service may be unable to read `source_directory`, and root should not write in the service's directory.
    with _create_private_directory(release) as directory:
        (staging_directory := directory / "models").mkdir()
        for file in source_directory.iterdir():
            if file.suffix in (".json", ".onnx", ".tflite"):
                shutil.copyfile(file, staging_directory / file.name)
        machine.run_as_service_user("cp", "--recursive", staging_directory, machine.state_directory)


def download_models(release: Release, config: ConfigSource, is_worker: bool) -> None:
    """Raise InstallError unless the models that `config` needs are present, or download."""
    print("Downloading the second opinion's models")
    with _stage_config(release, config) as (config_file, _):
        result = _run_edgeguard(release, "download", *(["--worker"] if is_worker else []), "-c", config_file)
    if result.returncode:
        raise InstallError(result.stdout.strip().rpartition("\n")[2])


def list_microphones(release: Release) -> list[str]:
    return re.findall(r"^note microphones: (.*)", _run_edgeguard(release, "check").stdout, re.MULTILINE)


def run_check(release: Release, config_file: Path, is_worker: bool) -> list[str]:
    """Print the output of `edgeguard check`, and return the errors for the report."""
    result = _run_edgeguard(release, "check", *(["--worker"] if is_worker else []), "-c", config_file)
    print(result.stdout, end="")
    return ["The check failed. Fix the lines marked FAIL above."] if result.returncode else []


def send_test_alert(release: Release, config_file: Path) -> list[str]:
    """Return the errors: a destination or the broker refused the alert, or the alert could reach nobody."""
    result = _run_edgeguard(release, "check", "--test-alert", "-c", config_file)
    # The running daemon holds the microphone, so only the lines about the outputs are meaningful.
    broker_lines = "\n".join(re.findall(r"^.{4} broker: .*", result.stdout, re.MULTILINE))
    notify_lines = "\n".join(re.findall(r"^.{4} notify\[.*", result.stdout, re.MULTILINE))
    print(f"{broker_lines}\n{notify_lines}".strip() or result.stdout)
    errors = [
        f"{subject} REFUSED THE TEST ALERT. Fix its URL in {config_file}."
        for subject in re.findall(r"^FAIL (notify\[\d+\])", notify_lines, re.MULTILINE)
    ]
    is_notified = "accepted a test alert" in notify_lines
    heading = "THE BROKER DOES NOT WORK" if is_notified else "ALERTS WOULD GO NOWHERE"
    if "broker: none is configured" in broker_lines or (notify_lines and not broker_lines):
        errors += [] if is_notified else [f"{heading}: {config_file} has no broker and no working notification URL."]
    elif "test alert on" not in broker_lines or re.search(r"^FAIL", broker_lines, re.MULTILINE):
        errors.append(f"{heading}: no broker accepted the test alert. Fix the mqtt section of {config_file}.")
    elif "would go nowhere" in broker_lines and not is_notified:
        errors.append(f"{heading}: the broker accepted the test alert, but reported that it has no subscriber.")
    return errors


def _run_edgeguard(release: Release, *arguments: str | Path) -> CommandResult:
    return release.machine.try_as_service_user(release.directory / "bin/edgeguard", *arguments)


@contextmanager
def _stage_config(release: Release, config: ConfigSource) -> Iterator[tuple[Path, Path]]:
    """Yield the path of `config`, written to a temporary file if it is text, and that of one second of noise."""
    with _create_private_directory(release) as directory:
        config_file = config if isinstance(config, Path) else directory / "draft.yaml"
        if isinstance(config, str):
            write_file(config_file, config.encode(), 0o644)
        with wave.open(str(directory / _NOISE_FILE_NAME), "wb") as writer:
            writer.setparams((1, 2, 16_000, 0, "NONE", ""))
            writer.writeframes(random.Random(0).randbytes(32_000))
        yield config_file, directory / _NOISE_FILE_NAME


@contextmanager
def _create_private_directory(release: Release) -> Iterator[Path]:
    """Yield a temporary directory inside the config directory, which only root and the service can enter."""
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=release.machine.config_directory) as path:
        Path(path).chmod(0o755)
        yield Path(path)
