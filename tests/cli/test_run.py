import json
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from edgeguard.cli import run
from edgeguard.errors import ConfigError
from edgeguard.sources.synthetic import synthesize_co_alarm
from tests.support.pipeline import run_edgeguard
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, resample_to_frames, write_audio_file
from tools.testing.polling import wait_until
from tools.testing.process import read_resource_usage


def build_config(audio_path, port):
    return f"places: {{hall: {{microphone: {audio_path}}}}}\nmqtt: {{host: 127.0.0.1, port: {port}}}\n"


def test_demo_detects_both_alarms_and_never_contacts_configured_broker(write_config, broker):
    result = run_edgeguard("demo", "--fast", "--json", "-c", write_config(build_config("absent.wav", broker.port)))
    assert result.returncode == 0
    assert {"smoke_alarm", "co_alarm"} <= {json.loads(line)["label"] for line in result.stdout.splitlines()}
    assert "as edgeguard" not in (broker.directory / "mosquitto.log").read_text()


def test_run_and_scan_raise_same_alerts(tmp_path, run_daemon):
    audio_path = write_audio_file(
        tmp_path / "a.flac",
        resample_to_frames(
            build_scene(0.5, synthesize_co_alarm(cycles=2, pause_seconds=4.6)[:-70_000], generate_noise_burst(0.2)),
            44_100,
            2,
        ),
        44_100,
        "flac",
    )
    daemon = run_daemon(f"sounds: {{loud_noise: on}}\nplaces: {{hall: {{microphone: {audio_path}}}}}")
    scan_lines = run_edgeguard("scan", "--json", "-c", tmp_path / "edgeguard.yaml", audio_path).stdout.splitlines()
    daemon.wait_for_log("the recording has ended")
    daemon.stop()
    run_alerts, scan_alerts = (
        [(alert["label"], alert["offset"]) for alert in alerts]
        for alerts in (daemon.alerts, map(json.loads, scan_lines))
    )
    assert run_alerts == scan_alerts != []


def test_sigterm_ends_active_alerts_and_publishes_offline(tmp_path, broker, mqtt_subscriber, run_daemon):
    daemon = run_daemon(
        ONLY_LOUD_NOISE + build_config(write_audio_file(tmp_path / "a.wav", generate_noise_burst(60)), broker.port)
    )
    alert = mqtt_subscriber.wait_for_json("edgeguard/hall/alert")
    assert daemon.stop() == 0
    mqtt_subscriber.wait_for_json("edgeguard/hall/alert_end", id=alert["id"])
    mqtt_subscriber.wait_for_last_payload("edgeguard/+/status", "offline")
    assert mqtt_subscriber.get_payloads("edgeguard/hall/sound/loud_noise")[-1] == "OFF"
    assert not mqtt_subscriber.get_json_payloads("edgeguard/hall/health")[-1]["hearing"]


def test_sigterm_does_not_wait_for_unresponsive_source_and_broker(tmp_path, run_daemon):
    subprocess.run(["mkfifo", tmp_path / "never.wav"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        daemon = run_daemon(build_config(tmp_path / "never.wav", silent_server.getsockname()[1]))
        silent_server.settimeout(60)
        with silent_server.accept()[0]:
            assert daemon.stop() == 0


def test_sighup_with_invalid_config_keeps_old_config(tmp_path, run_daemon, write_config):
    places = f"places: {{hall: {{microphone: {write_audio_file(tmp_path / 'a.wav', generate_noise_burst(60))}}}}}\n"
    daemon = run_daemon(places + ONLY_LOUD_NOISE.replace("loud_noise: on", "loud_noise: off"))
    daemon.wait_for_log("listening to")
    write_config(places + "sounds: {loud_nose: on}")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("line 2: sounds.loud_nose")
    write_config(places + ONLY_LOUD_NOISE)
    daemon.process.send_signal(signal.SIGHUP)
    assert wait_until(lambda: daemon.alerts)[0]["label"] == "loud_noise"


def test_idle_daemon_writes_nothing(tmp_path, broker, mqtt_subscriber, run_daemon):
    audio_path = write_audio_file(tmp_path / "a.wav", build_scene(120))
    daemon = run_daemon(ONLY_LOUD_NOISE + build_config(audio_path, broker.port), PYTHONDONTWRITEBYTECODE="1")
    mqtt_subscriber.wait_for_json("edgeguard/hall/health", hearing=True)
    daemon.stop()
    mqtt_subscriber.received.clear()
    state_path = tmp_path / "xdg/edgeguard/state.sqlite"
    initial_mtime_ns = state_path.stat().st_mtime_ns
    daemon = run_daemon(ONLY_LOUD_NOISE + build_config(audio_path, broker.port), PYTHONDONTWRITEBYTECODE="1")
    mqtt_subscriber.wait_for_last_payload("edgeguard/+/status", "online")
    daemon.wait_for_log("listening to")
    initial_usage = read_resource_usage(daemon.process.pid)
    wait_until(lambda: read_resource_usage(daemon.process.pid).wakeup_count > initial_usage.wakeup_count + 50)
    assert read_resource_usage(daemon.process.pid).disk_bytes_written == initial_usage.disk_bytes_written
    assert state_path.stat().st_mtime_ns == initial_mtime_ns


def test_entry_points_import_no_unneeded_module():
    def list_imported_modules(module):
        code = f"import sys, edgeguard.cli.{module}; print(*sys.modules)"
        return set(
            subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
        )

    assert "numpy" not in list_imported_modules("main")
    assert not {"av", "matplotlib", "scipy", "tornado", "tqdm"} & list_imported_modules("run")
    assert not {"paho", "sounddevice", "sqlite3", "matplotlib", "yaml"} & list_imported_modules("scan")


@pytest.mark.parametrize("module", ["argparse", "numpy"])
def test_sighup_during_imports_becomes_reload(tmp_path, run_daemon, module):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        f"sys.addaudithook(lambda event, args: event == 'import' and args[0] == {module!r} "
        f"and os.kill(os.getpid(), {signal.SIGHUP.value}))\n"
    )
    daemon = run_daemon("places: {hall: {microphone: absent.wav}}", PYTHONPATH=f"{tmp_path}:{Path.cwd()}")
    daemon.wait_for_log("the config is reloaded")
    assert daemon.stop() == 0


def test_second_daemon_process_on_same_state_dir_exits_with_error(run_daemon):
    config = "places: {hall: {microphone: absent.wav}}"
    run_daemon(config).wait_for_log("absent.wav")
    second_daemon = run_daemon(config)
    assert second_daemon.process.wait(60) == 1
    second_daemon.wait_for_log("is in use by another edgeguard daemon")
    assert "Traceback" not in second_daemon.log


def test_read_stable_config_waits_for_partly_written_file(write_config, monkeypatch):
    path = write_config("places:\n  hall: {microphone: hall}\n")
    complete_text = path.read_text() + "  porch: {microphone: porch}\n"
    monkeypatch.setattr(run, "time", SimpleNamespace(sleep=lambda _: path.write_text(complete_text)))
    assert [place.slug for place in run.read_stable_config(path).places] == ["hall", "porch"]


def test_read_stable_config_refuses_file_that_keeps_changing(write_config, monkeypatch):
    path = write_config("device_id: a")
    monkeypatch.setattr(run, "time", SimpleNamespace(sleep=lambda _: path.write_text(path.read_text() + "a")))
    with pytest.raises(ConfigError, match="is still being written"):
        run.read_stable_config(path)
