import numpy as np
import pytest

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.cli.check_config import check_config
from edgeguard.cli.check_state import check_state
from edgeguard.config.loader import load_config
from tests.formats.scenario import copy_released_state
from tests.support.pipeline import run_edgeguard
from tools.testing.audio import build_scene, write_audio_file


@pytest.fixture
def run_check(tmp_path, write_config, stopped_broker):
    def run_command(*flags, samples=None, extra_yaml=f"mqtt: {{host: 127.0.0.1, port: {stopped_broker.port}}}\n"):
        path = write_audio_file(tmp_path / "hall.wav", build_scene(0.2) if samples is None else samples)
        config = write_config(f"second_opinion: off\nplaces: {{hall: {{microphone: {path}}}}}\n{extra_yaml}")
        return run_edgeguard("check", "-c", config, *flags)

    return run_command


def test_check_with_valid_setup_passes_without_alerts_or_files(run_check, mqtt_subscriber, tmp_path):
    result = run_check()
    assert result.returncode == 0
    assert [line.partition(":")[0] for line in result.stdout.splitlines()] == [
        f"ok   {subject}" for subject in ("config", "models", "place hall", "broker", "state")
    ]
    assert {message.topic.rpartition("/")[2] for message in mqtt_subscriber.received} == {"check"}
    assert not (tmp_path / "xdg").exists()


def test_check_with_several_faults_lists_each_with_its_fix(run_check, tmp_path):
    (tmp_path / "xdg").write_text("a file blocks the state directory's path")
    result = run_check(samples=np.zeros(SAMPLE_RATE_HZ // 2, np.float32))
    assert result.returncode == 1
    failures = [line for line in result.stdout.splitlines() if line.startswith("FAIL")]
    for failure, expected_advice in zip(failures, ("muted", "mqtt.host", "state_dir"), strict=True):
        assert expected_advice in failure


def test_check_test_alert_reaches_subscriber(run_check, mqtt_subscriber):
    result = run_check("--test-alert")
    assert result.returncode == 0 and "took a test alert" in result.stdout and "go nowhere" not in result.stdout
    mqtt_subscriber.wait_for_json("edgeguard/hall/alert", test=True, label="test")


def test_check_without_broker_fails_only_with_test_alert(run_check):
    assert [run_check(*flags, extra_yaml="").returncode for flags in ([], ["--test-alert"])] == [0, 1]


def test_check_with_invalid_config_prints_one_line_and_exits_2(run_check):
    result = run_check(extra_yaml="sounds: {glass_braking: on}")
    assert result.returncode == 2 and result.stderr.endswith("Did you mean glass_breaking?\n")


def list_config_notes(file):
    return [finding.text for finding in check_config(load_config(file), file, False) if finding.status == "note"]


def test_check_notes_disabled_smoke_alarm_and_passes(run_check):
    result = run_check(extra_yaml="sounds: {smoke_alarm: off}")
    assert result.returncode == 0 and "note config: smoke_alarm is off in hall" in result.stdout


def test_config_check_names_only_places_where_alarm_is_off(write_config):
    places = "{hall: {microphone: a, sounds: {co_alarm: on}}, attic: {microphone: b}, shed: {microphone: c}}"
    [note] = list_config_notes(write_config(f"sounds: {{co_alarm: off}}\nplaces: {places}"))
    assert note.startswith("co_alarm is off in attic, shed,")


def test_config_check_notes_emotion_recognition_unless_expressions_are_off(write_config):
    places = "places: {hall: {camera: 'rtsp://127.0.0.1/a'}}\n"
    [note] = list_config_notes(write_config(places))
    assert note.startswith("emotion recognition is on for the camera in hall.")
    assert list_config_notes(write_config(places + "camera: {expressions: off}")) == []


def test_state_check_reports_released_alerts_and_overrides_without_migrating(write_config, tmp_path):
    copy_released_state(tmp_path)
    content = (tmp_path / "state/state.sqlite").read_bytes()
    config = load_config(write_config("state_dir: state\nmqtt: {host: 127.0.0.1}\nplaces: {hall: {microphone: a}}"))
    assert [finding.text for finding in check_state(config)][1:] == [
        "some alerts are still open, or waiting for delivery",
        "hall: sounds.gunshot.threshold is 0.77 by Home Assistant's override, and 0.5 by the config",
        "hall: sounds.dog_bark.enabled is on by Home Assistant's override, and off by the config",
    ]
    assert (tmp_path / "state/state.sqlite").read_bytes() == content
