import threading

from edgeguard.config.schema import Config
from edgeguard.custom_sounds.teaching import remove_sound
from edgeguard.daemon import custom_sounds
from edgeguard.sources.synthetic import synthesize_smoke_alarm
from tests.support.custom_sounds import record_take
from tests.support.daemon import HALL_CONFIG
from tools.testing.audio import build_scene
from tools.testing.polling import wait_until

DISCOVERY_TOPIC = "homeassistant/device/edgeguard_pi_hall/config"
TITLE = "<b>{{ Gate }}</b> #1/+"


def test_running_daemon_adds_and_removes_a_sound_without_ending_a_smoke_alert(
    daemon_harness, mqtt_subscriber, teach_chime
):
    def get_entity_name():
        entities = mqtt_subscriber.get_json_payloads(DISCOVERY_TOPIC)[-1]["components"]
        return entities.get("custom-b_gate_b_1", {}).get("name")

    def play_until_detected():
        daemon_harness.play_audio(record_take(11))
        daemon_harness.play_audio(synthesize_smoke_alarm())
        return [alert for alert in daemon_harness.console.starts if alert.detector == "custom"]

    daemon_harness.start(HALL_CONFIG)
    smoke_alert = daemon_harness.trigger_alert(samples=synthesize_smoke_alarm())
    wait_until(lambda: mqtt_subscriber.get_payloads(DISCOVERY_TOPIC))
    config = Config(state_dir=daemon_harness.state_dir)
    teach_chime(config, TITLE)
    wait_until(lambda: get_entity_name() == TITLE)
    assert smoke_alert.id not in [end.id for end in daemon_harness.console.ends]
    alert = wait_until(play_until_detected)[0]
    assert (alert.label, alert.title, alert.priority) == ("b_gate_b_1", TITLE, "normal")
    wait_until(lambda: "ON" in mqtt_subscriber.get_payloads("edgeguard/hall/sound/b_gate_b_1"))
    remove_sound(config, TITLE)
    wait_until(lambda: get_entity_name() is None and alert.id in [end.id for end in daemon_harness.console.ends])
    assert daemon_harness.opened_microphones == ["hall"]


def test_reload_adds_a_household_label_and_its_entities_to_a_running_place(daemon_harness, mqtt_subscriber):
    def get_entity_keys():
        return mqtt_subscriber.get_json_payloads(DISCOVERY_TOPIC)[-1]["components"].keys()

    daemon_harness.start(HALL_CONFIG)
    wait_until(lambda: mqtt_subscriber.get_payloads(DISCOVERY_TOPIC))
    assert not {"doorbell", "thunder", "low_battery_chirp"} & get_entity_keys()
    daemon_harness.reload_config(HALL_CONFIG + "sounds: {doorbell: {threshold: 0.01}, thunder: off}\n")
    wait_until(lambda: {"doorbell", "thunder", "thunder_enabled"} <= get_entity_keys())
    assert daemon_harness.trigger_alert(samples=record_take(11)).label == "doorbell"
    assert daemon_harness.opened_microphones == ["hall"]


def test_smoke_alert_is_raised_while_listing_the_sounds_blocks(daemon_harness, monkeypatch):
    has_blocked, may_continue = threading.Event(), threading.Event()

    def list_on_blocked_disk(_state_dir):
        has_blocked.set()
        may_continue.wait()
        return ()

    monkeypatch.setattr(custom_sounds, "list_custom_sounds", list_on_blocked_disk)
    daemon_harness.start(HALL_CONFIG)
    try:
        wait_until(has_blocked.is_set)
        assert daemon_harness.trigger_alert(samples=synthesize_smoke_alarm()).label == "smoke_alarm"
    finally:
        may_continue.set()


def test_damaged_sound_is_a_health_warning_until_it_is_removed(daemon_harness, mqtt_subscriber, teach_chime):
    def play_and_get_health():
        daemon_harness.play_audio(build_scene(2))
        return [{}, *mqtt_subscriber.get_json_payloads("edgeguard/hall/health")][-1]

    config = Config(state_dir=daemon_harness.state_dir)
    (teach_chime(config, "cellar", "smoke_alarm").sound.directory / "sound.json").write_text("")
    daemon_harness.start(HALL_CONFIG)
    wait_until(lambda: "not detected: cellar" in play_and_get_health().get("warning", ""))
    remove_sound(config, "cellar")
    wait_until(lambda: (health := play_and_get_health())["hearing"] and "warning" not in health)
