"""A backup of a running daemon, restored under another path, as Home Assistant's broker sees it."""

import subprocess

from edgeguard.storage.database import ALERT_KIND, SETTING_KIND, Database
from edgeguard.storage.state_format import STATE_FORMAT
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, write_audio_file
from tools.testing.polling import wait_until
from tools.testing.process import EDGEGUARD_COMMAND

DISCOVERY_TOPIC = "homeassistant/device/+/config"


def run_edgeguard(*arguments):
    result = subprocess.run([*EDGEGUARD_COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return result.returncode, result.stdout.decode()


def test_restore_under_another_path_keeps_entities_and_replays_no_alert(run_daemon, broker, mqtt_subscriber, tmp_path):
    def format_config(name, samples):
        microphone = write_audio_file(tmp_path / f"{name}.wav", samples)
        return (
            f"places: {{hall: {{microphone: {microphone}}}}}\n{ONLY_LOUD_NOISE}state_dir: {tmp_path / name}\n"
            f"mqtt: {{host: 127.0.0.1, port: {broker.port}, username: a, password: '${{SERVICE_ONLY}}'}}\n"
        )

    config_file, backup_file = tmp_path / "edgeguard.yaml", tmp_path / "backup.zip"
    daemon = run_daemon(format_config("old", build_scene(0.6, generate_noise_burst(), 30)), SERVICE_ONLY="hunter2")
    alert = mqtt_subscriber.wait_for_json("edgeguard/hall/alert")
    mqtt_subscriber.publish("edgeguard/hall/set/loud_noise/threshold", "0.77")
    wait_until(lambda: Database(tmp_path / "old", STATE_FORMAT).read_records(SETTING_KIND))
    wait_until(lambda: alert["id"] in run_edgeguard("alerts", "--json", "-c", write_state_config(tmp_path, "old"))[1])
    status, output = run_edgeguard("backup", backup_file, "-c", config_file)
    assert status == 0 and "alerts in the history  1" in output and "changed settings       1" in output
    status, output = run_edgeguard("restore", backup_file, "-c", config_file)
    assert status == 1 and "a daemon is running" in output
    daemon.stop()

    status, output = run_edgeguard("restore", backup_file, "-c", write_state_config(tmp_path, "new"))
    assert status == 0 and "the config lacks these places: hall" in output
    assert (tmp_path / "new/restored-config.yaml").read_text() == config_file.read_text()
    assert not Database(tmp_path / "new", STATE_FORMAT).read_records(ALERT_KIND)
    expected_device = mqtt_subscriber.wait_for_json(DISCOVERY_TOPIC)
    mqtt_subscriber.received.clear()
    run_daemon(format_config("new", build_scene(30)), SERVICE_ONLY="hunter2")
    assert mqtt_subscriber.wait_for_json(DISCOVERY_TOPIC) == expected_device
    wait_until(lambda: "0.77" in "".join(mqtt_subscriber.get_payloads("edgeguard/hall/settings")))
    mqtt_subscriber.wait_for_json("edgeguard/hall/health", hearing=True)
    assert "" not in mqtt_subscriber.get_payloads(DISCOVERY_TOPIC)
    assert mqtt_subscriber.get_payloads("edgeguard/hall/alert") == []
    assert alert["id"] in run_edgeguard("alerts", "--json", "-c", write_state_config(tmp_path, "new"))[1]


def write_state_config(directory, name):
    (file := directory / f"{name}.yaml").write_text(f"state_dir: {name}\n")
    return file
