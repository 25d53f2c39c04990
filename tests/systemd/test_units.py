import re
import shutil
import subprocess
from pathlib import Path

import pytest

from edgeguard.config.credentials import MQTT_CREDENTIAL_NAME
from systemd.installer.machine import SERVICE_USER, Machine
from systemd.installer.services import get_services_by_role

SERVICES = get_services_by_role(Machine())
EXECUTABLE = str(Machine().current_release_link / "bin/edgeguard")

parametrize_service = pytest.mark.parametrize("service", SERVICES.values(), ids=SERVICES)
requires_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")


def read_unit_settings(service):
    return re.findall(r"^(\w+)=(.*)", service.unit_source_file.read_text(), re.MULTILINE)


@parametrize_service
def test_unit_refers_to_files_that_installer_creates(service):
    unit = dict(read_unit_settings(service))
    assert unit["ExecStart"] == f"{EXECUTABLE} {'run' if service.is_device else 'worker'} -c {service.config_file}"
    assert ("LoadCredential", f"{MQTT_CREDENTIAL_NAME}:{service.password_file}") in read_unit_settings(service)
    assert (unit["User"], Path("/var/lib", unit["StateDirectory"])) == (SERVICE_USER, service.machine.state_directory)


@parametrize_service
def test_unit_has_watchdog_and_unlimited_restarts(service):
    unit = dict(read_unit_settings(service))
    assert (unit["Type"], unit["Restart"], unit["StartLimitIntervalSec"]) == ("notify", "always", "0")
    assert int(unit["WatchdogSec"]) > 0


def test_device_unit_allows_microphone_and_camera_devices():
    unit = read_unit_settings(SERVICES["device"])
    allowed = {value for key, value in unit if key == "DeviceAllow"}
    assert allowed == {f"char-{group} rw" for group in ("alsa", "video4linux", "media", "dma_heap")}
    assert not dict(unit).keys() & {"PrivateDevices", "MemoryDenyWriteExecute", "ProcSubset"}


def test_units_have_identical_hardening():
    device, worker = (
        unit[unit.index(("CapabilityBoundingSet", "")) :] for unit in map(read_unit_settings, SERVICES.values())
    )
    assert device == worker


@requires_systemd
@parametrize_service
def test_systemd_analyze_verify_reports_no_error(service, tmp_path):
    # systemd-analyze requires the executables to exist.
    (unit_copy := tmp_path / service.unit_file.name).write_text(
        re.sub(r"(?m)^(Exec\w+)=\S+", r"\1=/bin/true", service.unit_source_file.read_text())
    )
    result = subprocess.run(["systemd-analyze", "verify", "--man=no", unit_copy], capture_output=True, text=True)
    assert result.returncode == 0 and service.name not in result.stderr


@requires_systemd
@parametrize_service
def test_systemd_analyze_security_exposure_is_low(service):
    report = subprocess.check_output(
        ["systemd-analyze", "security", "--offline=true", service.unit_source_file], text=True
    )
    assert float(re.findall(r"level for \S+ ([\d.]+)", report)[0]) <= 2.5
