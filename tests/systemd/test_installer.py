import fcntl
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.config.credentials import read_mqtt_password
from edgeguard.config.loader import load_config
from edgeguard.sources.synthetic import synthesize_room_noise
from systemd.installer.answers import HOUSEHOLD_LABELS, Answers, build_device_config, parse_broker_address
from systemd.installer.machine import CHECKOUT_DIRECTORY
from tests.support.mqtt_proxy import omit_no_subscribers_code, run_mqtt_proxy
from tools.testing.audio import write_audio_file

PASSWORD = " 0123 'hunter2\" #$é"
LOGIN_FLAGS = ("--broker=broker.local:1884", "--username=ann", "--password-file=-")
RASPBERRY_PI_APT_RESPONSES = {
    "policy python3-picamera2": (0, "  Installed: (none)\n  Candidate: 0.3.31-1\n"),
    "policy python3-numpy": (0, "  Installed: 1:1.24.2-1+deb12u1\n  Candidate: 1:1.24.3-1\n"),
}


def read_file_tree(machine):
    paths = [path for path in machine.root.rglob("*") if path.name != "lock"]
    return {path: path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes() for path in paths}


def test_install_with_flags_creates_user_config_and_service(machine, run_installer):
    machine.responses["id edgeguard"] = (1, "")
    status, _ = run_installer(*LOGIN_FLAGS, "--place=Hall", "--microphone=USB", stdin_text=PASSWORD + "\r\n")
    config = load_config(machine.config_file)
    assert status == 0
    assert (config.mqtt.host, config.mqtt.port, config.mqtt.username) == ("broker.local", 1884, "ann")
    assert read_mqtt_password(config.mqtt) == PASSWORD
    assert [(place.name, place.microphone.address) for place in config.places] == [("Hall", "USB")]
    assert (
        machine.find_commands("useradd")
        and machine.find_commands("systemctl enable edgeguard")
        and machine.running_services == {"edgeguard"}
    )


def test_install_stores_password_only_in_private_file(machine, run_installer):
    _, output = run_installer(*LOGIN_FLAGS, stdin_text=PASSWORD)
    assert "hunter2" not in output + machine.config_file.read_text() + "".join(machine.commands)
    assert [file.stat().st_mode & 0o027 for file in machine.config_directory.iterdir()] == [0, 0]


def test_prompts_fill_omitted_flags_and_repeat_after_invalid_answer(machine, run_installer):
    typed_lines = ["mqtt://x", "broker.local", "ann", PASSWORD, "7", "2", "5", "1, 3"]
    status, output = run_installer("--place=Hall", typed_lines=typed_lines)
    config = load_config(machine.config_file)
    assert status == 0 and "must be a host" in output and "not in the list" in output and "from 1 to 4" in output
    assert (config.places[0].microphone.address, read_mqtt_password(config.mqtt)) == ("USB Audio (hw:1,0)", PASSWORD)
    assert list_household_labels(config) == ["doorbell", "running_water"]


def list_household_labels(config):
    return [label for label in HOUSEHOLD_LABELS if label in config.rules and config.rules[label].enabled]


@pytest.mark.parametrize(
    ("flags", "expected_labels"),
    [([], []), (["--sounds=door_knock, appliance_beep"], ["door_knock", "appliance_beep"])],
)
def test_household_labels_are_off_unless_named(machine, run_installer, flags, expected_labels):
    assert run_installer(*flags)[0] == 0
    assert list_household_labels(load_config(machine.config_file)) == expected_labels


@pytest.mark.parametrize(
    ("url", "needs_apprise"), [("ntfys://ntfy.test/hunter2", True), ("https://a.test/hunter2", False)]
)
def test_install_without_broker_prompts_for_notification_url(machine, run_installer, url, needs_apprise):
    machine.responses["config_probe"] = None
    _, output = run_installer(typed_lines=["", url, "Hall", "", "all"])
    config = load_config(machine.config_file)
    assert [destination.url for destination in config.notify] == [url]
    assert list_household_labels(config) == list(HOUSEHOLD_LABELS)
    assert bool(machine.find_commands("[notify]")) == needs_apprise
    assert "hunter2" not in output + "".join(machine.commands)


@pytest.mark.parametrize(("http_status", "expected_status"), [(200, 0), (404, 3)])
def test_install_without_broker_sends_test_alert_to_webhook(
    machine, run_installer, exit_stack, tmp_path, http_status, expected_status
):
    payloads = []

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            payloads.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(http_status)
            self.end_headers()

    server = exit_stack.enter_context(HTTPServer(("127.0.0.1", 0), WebhookHandler))
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    exit_stack.callback(server.shutdown)
    machine.responses["--test-alert"] = None
    microphone = write_audio_file(tmp_path / "room.wav", synthesize_room_noise(1.0))
    url = f"http://127.0.0.1:{server.server_port}/hook"
    status, output = run_installer("--notify-file=-", f"--microphone={microphone}", stdin_text=url)
    assert (status, "ALERTS WOULD GO NOWHERE" in output) == (expected_status, bool(expected_status))
    assert [payload["test"] for payload in payloads] == [True]


@pytest.mark.parametrize(
    "flags",
    [
        ["--password", "hunter2"],
        ["--password-file=hunter2"],
        ["--broker=ann:hunter2@broker"],
        ["--broker=broker:70000"],
        ["--microphone=rtsp://ann:hunter2@camera/stream"],
        ["--microphone=rtsp://camera/stream?password=hunter2"],
        ["--camera=rtsp://ann:hunter2@camera/stream"],
        ["--place=hall\nmqtt: hunter2"],
        ["--username=ann"],
        ["--purge"],
        ["--models=/no/such/directory"],
    ],
)
def test_invalid_flag_is_rejected_before_any_command_and_not_echoed(machine, run_installer, flags):
    status, output = run_installer(*flags)
    assert status == 1 and "hunter2" not in output and not machine.commands


def test_answer_rejected_by_config_loader_installs_nothing(machine, run_installer):
    machine.responses[" scan "] = None
    status, output = run_installer("--microphone=hw:1,0")
    assert status == 1 and "card number" in output and "draft" not in output
    assert not any(machine.config_directory.iterdir()) and not list(machine.releases_directory.glob("release-*"))


YAML_SPECIAL_TEXTS = [
    "off",
    "null",
    "~",
    "0123",
    "a: b",
    "a #b",
    "'",
    "''",
    '"',
    "\\n",
    "*a",
    "!secret a",
    "{a}",
    "- a",
    "$(id)",
]
PRINTABLE_TEXT = st.text(st.characters(categories=("L", "N", "P", "S", "Zs")), min_size=1, max_size=30).filter(
    str.strip
)


@given(st.sampled_from(YAML_SPECIAL_TEXTS) | PRINTABLE_TEXT.filter(lambda text: text != "<<"))
def test_device_config_preserves_yaml_special_text(tmp_path, write_config, text):
    config_text = build_device_config(Answers(text, None, "off", text), tmp_path, tmp_path, second_opinion=False)
    config = load_config(write_config(config_text))
    assert (config.places[0].name, config.mqtt.username, config.mqtt.host) == (text, text, "off")


def test_parse_broker_address_keeps_ipv6_address_whole():
    assert [parse_broker_address(text) for text in ("fd00::1", "[fd00::1]:8883")] == [
        ("fd00::1", None),
        ("fd00::1", "8883"),
    ]


@pytest.mark.parametrize(("scenario", "expected_status"), [("subscriber", 0), ("no subscriber", 3), ("no broker", 3)])
def test_install_reports_test_alert_without_subscriber_or_broker(
    machine, run_installer, broker, create_subscriber, tmp_path, scenario, expected_status
):
    machine.responses[" check"] = None
    subscriber = create_subscriber("edgeguard/hall/alert" if scenario == "subscriber" else "other")
    flags = [] if scenario == "no broker" else [f"--broker=127.0.0.1:{broker.port}"]
    microphone = write_audio_file(tmp_path / "room.wav", synthesize_room_noise(1.0))
    status, output = run_installer(*flags, "--place=hall", f"--microphone={microphone}")
    assert (status, "ALERTS WOULD GO NOWHERE" in output) == (expected_status, bool(expected_status))
    assert ("cannot tell whether anyone received it" in output) == (expected_status == 0)
    assert machine.running_services == {"edgeguard"}
    assert status or subscriber.wait_for_json("edgeguard/hall/alert", test=True)


def test_install_claims_no_subscriber_if_broker_omits_reason_code(machine, run_installer, broker, tmp_path):
    machine.responses["--test-alert"] = None
    microphone = write_audio_file(tmp_path / "room.wav", synthesize_room_noise(1.0))
    with run_mqtt_proxy(broker.port, omit_no_subscribers_code) as port:
        status, output = run_installer(f"--broker=127.0.0.1:{port}", f"--microphone={microphone}")
    assert status == 0 and "cannot tell whether anyone received it" in output
    assert "it is unknown whether anything subscribes" in output and "a client subscribes" not in output


def test_install_reports_service_without_audio(machine, run_installer):
    machine.responses["StatusText"] = (0, "Cannot hear: hall")
    status, output = run_installer()
    assert status == 3 and "GETS NO AUDIO (Cannot hear: hall)" in output


def test_install_in_chroot_enables_service_and_reports_it_not_running(machine, run_installer):
    (machine.root / "run/systemd/system").rmdir()
    status, output = run_installer()
    assert status == 3 and "next boot" in output
    assert machine.find_commands("systemctl") == ["systemctl enable edgeguard"]


def test_install_with_picamera2_in_apt_pins_numpy(machine, run_installer):
    machine.responses.update(RASPBERRY_PI_APT_RESPONSES)
    run_installer("--role=worker", "--broker=broker.local")
    assert [line.split()[-1] for line in machine.find_commands("pip install")] == ["numpy==1.24.2"] * 2
    assert machine.find_commands("--system-site-packages") and not any(
        "picamera2" in line for line in machine.find_commands("apt-get")
    )


def test_install_without_picamera2_in_apt_does_not_pin_numpy(machine, run_installer):
    assert run_installer()[0] == 0
    assert not machine.find_commands("numpy") and not machine.find_commands("--system-site-packages")


def test_light_model_is_downloaded_on_install_and_upgrade_with_no_extra(machine, run_installer):
    assert run_installer()[0] == run_installer()[0] == 0
    assert load_config(machine.config_file).second_opinion.mode == "light"
    assert len(machine.find_commands("edgeguard download -c")) == 2 and not machine.find_commands("[worker]")


def test_failed_model_download_is_noted_and_leaves_detection_running(machine, run_installer):
    machine.responses["edgeguard download"] = (1, "no route")
    status, output = run_installer()
    assert status == 0 and "no route" in output and machine.running_services == {"edgeguard"}


def test_no_second_opinion_flag_downloads_nothing(machine, run_installer):
    machine.responses["config_probe"] = None
    assert run_installer("--no-second-opinion")[0] == 0
    assert load_config(machine.config_file).second_opinion.mode == "off"
    assert not machine.find_commands("edgeguard download")


def test_models_flag_copies_files_as_service_user_before_any_download(machine, run_installer, tmp_path):
    (tmp_path / "yamnet.tflite").write_text("weights")
    assert run_installer(f"--models={tmp_path}")[0] == 0
    service_user_commands = machine.find_commands("setpriv --reuid=edgeguard")
    assert " cp " in service_user_commands[0] and service_user_commands[0].endswith(
        f"/models {machine.state_directory}"
    )
    assert (machine.state_directory / "models/yamnet.tflite").read_text() == "weights"


def test_upgrade_installs_worker_extra_required_by_existing_config(machine, run_installer):
    run_installer()
    machine.responses["config_probe"] = None
    machine.config_file.write_text("second_opinion: {mode: local}\n")
    assert run_installer()[0] == 0 and machine.find_commands("[worker]")


def test_worker_role_has_own_config_and_upgrade_adds_no_device_service(machine, run_installer):
    assert run_installer("--role=worker", *LOGIN_FLAGS, stdin_text=PASSWORD)[0] == run_installer()[0] == 0
    assert read_mqtt_password(load_config(machine.config_directory / "worker.yaml").mqtt) == PASSWORD
    assert machine.running_services == {"edgeguard-worker"} and machine.find_commands("check --worker")


def test_upgrade_keeps_config_and_state_and_removes_old_release(machine, run_installer):
    run_installer(*LOGIN_FLAGS, stdin_text=PASSWORD)
    (machine.state_directory / "state.sqlite").write_text("alerts")
    old_release, kept_files = (
        machine.current_release_link.resolve(),
        [*machine.config_directory.iterdir(), *machine.state_directory.iterdir()],
    )
    expected_contents = [file.read_bytes() for file in kept_files]
    status, output = run_installer("--broker=other")
    assert status == 0 and "--reconfigure" in output
    assert [file.read_bytes() for file in kept_files] == expected_contents
    assert (
        list(machine.releases_directory.glob("release-*")) == [machine.current_release_link.resolve()] != [old_release]
    )


def test_reconfigure_backs_up_old_config(machine, run_installer):
    run_installer("--broker=old")
    run_installer("--broker=new", "--reconfigure")
    assert [load_config(file).mqtt.host for file in sorted(machine.config_directory.glob("*.yaml*"))] == ["new", "old"]


@pytest.mark.parametrize(
    "failure_responses",
    [
        {"pip install": (1, "no network")},
        {" scan ": (2, "a key is wrong")},
        {"systemctl restart": [(1, "")]},
        {" check": KeyboardInterrupt()},
    ],
)
def test_failed_upgrade_changes_nothing_and_leaves_daemon_running(machine, run_installer, failure_responses):
    run_installer(*LOGIN_FLAGS, stdin_text=PASSWORD)
    expected_contents = read_file_tree(machine)
    machine.responses.update(failure_responses)
    assert run_installer("--broker=new", "--reconfigure")[0] == 1
    assert read_file_tree(machine) == expected_contents and machine.running_services == {"edgeguard"}


def test_concurrent_installer_exits_without_running_commands(machine, run_installer):
    machine.releases_directory.mkdir(parents=True)
    with (machine.releases_directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        status, output = run_installer()
    assert status == 1 and "Another installer" in output and not machine.commands


def test_uninstall_keeps_config_and_state_unless_purged(machine, run_installer):
    run_installer()
    assert run_installer("--uninstall")[0] == 0
    assert not (machine.running_services or machine.releases_directory.exists() or machine.command_link.is_symlink())
    assert (
        not any(machine.unit_directory.iterdir()) and machine.config_file.exists() and machine.state_directory.exists()
    )
    assert run_installer("--uninstall", "--purge")[0] == 0
    assert not list(machine.root.rglob("edgeguard*")) and machine.find_commands("userdel")


@pytest.mark.parametrize("architecture", ["armhf", "i386"])
def test_install_script_rejects_32_bit_system_with_reason(tmp_path, architecture):
    (dpkg := tmp_path / "dpkg").write_text(f"#!/bin/sh\necho {architecture}\n")
    dpkg.chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = subprocess.run(
        [CHECKOUT_DIRECTORY / "systemd/install.sh", "--help"], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1 and "32-bit" in result.stderr and "LiteRT" in result.stderr


def test_camera_extra_is_installed_only_for_config_with_camera(machine, run_installer):
    machine.responses.update({"config_probe": None, **RASPBERRY_PI_APT_RESPONSES})
    assert run_installer(*LOGIN_FLAGS, stdin_text=PASSWORD)[0] == 0
    assert not machine.find_commands("[camera]") and not machine.find_commands("recommends python3-picamera2")
    assert run_installer(*LOGIN_FLAGS, "--reconfigure", "--camera=picamera2", stdin_text=PASSWORD)[0] == 0
    [place] = load_config(machine.config_file).places
    assert place.microphone and place.camera.kind == "picamera2"
    assert machine.find_commands("[camera] numpy==1.24.2") and machine.find_commands("recommends python3-picamera2")
    assert run_installer()[0] == 0 and len(machine.find_commands("[camera]")) == 2


def test_failed_camera_extra_leaves_audio_detection_running(machine, run_installer):
    machine.responses.update({"config_probe": None, "[camera]": (1, "no wheel")})
    status, output = run_installer(*LOGIN_FLAGS, "--camera=/dev/video0", stdin_text=PASSWORD)
    assert status == 3 and "THE CAMERA IS OFF" in output and machine.running_services == {"edgeguard"}


def test_install_reports_service_without_video(machine, run_installer):
    machine.responses["StatusText"] = (0, "Cannot see: hall")
    assert "THE SERVICE GETS NO VIDEO" in run_installer(*LOGIN_FLAGS, stdin_text=PASSWORD)[1]
