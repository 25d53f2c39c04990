import pytest

from edgeguard.config.schema import Place
from edgeguard.mqtt.discovery import get_entity_platforms
from edgeguard.sources.synthetic import synthesize_smoke_alarm
from edgeguard.storage.database import SETTING_KIND, Database
from edgeguard.storage.state_format import STATE_FORMAT
from tests.support.daemon import HALL_CONFIG
from tests.support.pipeline import REGISTRY, run_edgeguard
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst
from tools.testing.polling import wait_until

DISCOVERY_TOPIC = "homeassistant/device/edgeguard_pi_hall/config"
SETTINGS_TOPIC, SENSOR_TOPIC, COMMAND_PREFIX = (
    f"edgeguard/hall/{topic}" for topic in ("settings", "sound/loud_noise", "set")
)


@pytest.fixture
def start_daemon(daemon_harness, mqtt_subscriber):
    """Returns a function that starts the daemon, and waits until it accepts commands."""

    def start_and_wait(*config):
        last_sensor_topic = f"edgeguard/+/sound/{REGISTRY.audio_labels[-1]}"
        initial_count = len(mqtt_subscriber.get_payloads(last_sensor_topic))
        daemon_harness.start(*config)
        wait_until(lambda: len(mqtt_subscriber.get_payloads(last_sensor_topic)) > initial_count)

    return start_and_wait


def send_command(subscriber, path, payload):
    """Publish a command, and return the settings that the daemon publishes in response."""
    initial_count = len(subscriber.get_payloads(SETTINGS_TOPIC))
    subscriber.publish(f"{COMMAND_PREFIX}/{path}", payload)
    return wait_until(lambda: subscriber.get_json_payloads(SETTINGS_TOPIC)[initial_count:])[0]


def test_discovery_announces_one_device_with_every_entity(start_daemon, mqtt_subscriber):
    start_daemon()
    [device] = mqtt_subscriber.get_json_payloads(DISCOVERY_TOPIC)
    entities = device["components"]
    assert device["device"]["name"] == "hall" and device["origin"]["name"] == "edgeguard"
    assert {"alert", "last_alert", "sound_level", "cannot_hear", "mute", "test"} < entities.keys()
    assert len({entity["unique_id"] for entity in entities.values()}) == len(entities)
    assert sorted(entities["alert"]["event_types"]) == sorted([*REGISTRY.audio_labels, "test"])
    assert "low_battery_chirp" not in entities
    for label in (label for label in REGISTRY.audio_labels if not REGISTRY[label].opt_in):
        sensor = entities[label]
        assert (sensor["off_delay"], sensor["availability_mode"], len(sensor["availability"])) == (30, "all", 2)
        assert mqtt_subscriber.get_payloads(sensor["state_topic"]) == ["OFF"]
        is_adjustable = label not in REGISTRY.life_safety_labels
        assert (f"{label}_enabled" in entities, f"{label}_threshold" in entities) == (is_adjustable, is_adjustable)


def test_birth_message_republishes_discovery_before_states(start_daemon, mqtt_subscriber):
    start_daemon()
    mqtt_subscriber.publish(DISCOVERY_TOPIC, "", retain=True)
    mqtt_subscriber.wait_for_last_payload(DISCOVERY_TOPIC, "")
    mqtt_subscriber.received.clear()
    mqtt_subscriber.publish("homeassistant/status", "online")
    mqtt_subscriber.wait_for_last_payload("edgeguard/pi/status", "online")
    topics = [message.topic for message in mqtt_subscriber.received]
    assert topics.index(DISCOVERY_TOPIC) < min(topics.index(SETTINGS_TOPIC), topics.index(SENSOR_TOPIC))


def test_sensor_is_renewed_while_alert_is_active_and_then_turns_off(start_daemon, daemon_harness, mqtt_subscriber):
    start_daemon()
    alert = daemon_harness.trigger_alert()
    mqtt_subscriber.wait_for_json("edgeguard/hall/last_alert", id=alert.id, event_type="loud_noise")
    daemon_harness.clock.advance_time(10)
    wait_until(lambda: mqtt_subscriber.get_payloads(SENSOR_TOPIC).count("ON") >= 2)
    daemon_harness.end_alert()
    mqtt_subscriber.wait_for_last_payload(SENSOR_TOPIC, "OFF")


def test_enabled_switch_takes_effect(start_daemon, daemon_harness, mqtt_subscriber):
    start_daemon(HALL_CONFIG + ONLY_LOUD_NOISE.replace("loud_noise: on", "loud_noise: off"))
    assert send_command(mqtt_subscriber, "loud_noise/enabled", "ON")["sounds"]["loud_noise"]["enabled"]
    assert daemon_harness.trigger_alert().label == "loud_noise"


def test_override_survives_restart_until_config_key_is_edited(start_daemon, daemon_harness, mqtt_subscriber):
    def restart_and_get_threshold(sounds):
        daemon_harness.stop()
        start_daemon(f"{HALL_CONFIG}sounds: {{{sounds}}}\n")
        return mqtt_subscriber.get_json_payloads(SETTINGS_TOPIC)[-1]["sounds"]["siren"]["threshold"]

    start_daemon(HALL_CONFIG)
    send_command(mqtt_subscriber, "siren/threshold", "0.8")
    assert restart_and_get_threshold("scream: off") == 0.8
    assert restart_and_get_threshold("siren: {threshold: 0.6}") == 0.6
    assert restart_and_get_threshold("") == 0.5


def test_check_lists_overrides(start_daemon, daemon_harness, mqtt_subscriber):
    start_daemon(f"places: {{hall: {{microphone: {daemon_harness.state_dir}/absent.wav}}}}\n")
    send_command(mqtt_subscriber, "siren/enabled", "OFF")
    wait_until(lambda: Database(daemon_harness.state_dir, STATE_FORMAT).read_records(SETTING_KIND))
    output = run_edgeguard("check", "-c", daemon_harness.config_path).stdout
    assert "hall: sounds.siren.enabled is off by Home Assistant's override, and on by the config" in output


def test_mute_spares_smoke_alarm_and_expires(start_daemon, daemon_harness, mqtt_subscriber):
    start_daemon(HALL_CONFIG + ONLY_LOUD_NOISE.replace("smoke_alarm: off", "smoke_alarm: on"))
    assert send_command(mqtt_subscriber, "mute", "ON")["muted"]
    daemon_harness.play_audio(build_scene(1, generate_noise_burst(), 1, synthesize_smoke_alarm(), 20))
    wait_until(lambda: daemon_harness.console.ends)
    assert {alert.label for alert in daemon_harness.console.starts} == {"smoke_alarm"}
    daemon_harness.clock.advance_time(30 * 60)
    wait_until(lambda: not mqtt_subscriber.get_json_payloads(SETTINGS_TOPIC)[-1]["muted"])
    assert daemon_harness.trigger_alert().label == "loud_noise"


def test_retained_malformed_and_forbidden_commands_change_nothing(start_daemon, mqtt_subscriber, caplog):
    mqtt_subscriber.publish(f"{COMMAND_PREFIX}/siren/enabled", "OFF", retain=True)
    start_daemon(HALL_CONFIG)
    initial_settings = mqtt_subscriber.get_json_payloads(SETTINGS_TOPIC)[-1]
    mqtt_subscriber.publish(f"{COMMAND_PREFIX}/scream/enabled", "OFF", retain=True)
    mqtt_subscriber.publish(f"{COMMAND_PREFIX}/smoke_alarm/enabled", "OFF")
    mqtt_subscriber.publish(f"{COMMAND_PREFIX}/co_alarm/threshold", "1")
    for topic in (
        f"{COMMAND_PREFIX}/mute",
        f"{COMMAND_PREFIX}/siren/threshold",
        COMMAND_PREFIX,
        "homeassistant/status",
    ):
        for payload in (b"\xff\xfe", b'{"cut', b"", b"9" * 100_000):
            mqtt_subscriber.publish(topic, payload)
    assert send_command(mqtt_subscriber, "mute", "OFF") == initial_settings
    assert caplog.text.count("ignoring a command") == 1


def test_test_button_raises_one_test_alert_and_no_sensor(start_daemon, mqtt_subscriber):
    start_daemon()
    mqtt_subscriber.publish(f"{COMMAND_PREFIX}/test", "PRESS")
    alert = mqtt_subscriber.wait_for_json("edgeguard/hall/alert", label="test", test=True)
    mqtt_subscriber.wait_for_json("edgeguard/hall/alert_end", id=alert["id"], test=True)
    assert "ON" not in mqtt_subscriber.get_payloads("edgeguard/hall/sound/+")


def test_place_removed_from_config_is_removed_from_home_assistant(start_daemon, daemon_harness, mqtt_subscriber):
    start_daemon()
    daemon_harness.stop()
    start_daemon("places: {porch: {microphone: porch}}\n")
    mqtt_subscriber.wait_for_last_payload(SETTINGS_TOPIC, "")
    assert mqtt_subscriber.get_payloads(DISCOVERY_TOPIC)[-1] == ""


def test_home_assistant_off_publishes_only_alerts_and_health(daemon_harness, mqtt_subscriber):
    daemon_harness.start(f"{HALL_CONFIG}{ONLY_LOUD_NOISE}home_assistant: off\n")
    mqtt_subscriber.wait_for_json("edgeguard/hall/alert_end", id=daemon_harness.trigger_and_end_alert().id)
    assert {message.topic.rpartition("/")[2] for message in mqtt_subscriber.received} == {
        "status",
        "health",
        "alert",
        "alert_end",
    }


def test_override_is_suspended_while_home_assistant_is_off(start_daemon, daemon_harness, mqtt_subscriber):
    start_daemon()
    send_command(mqtt_subscriber, "loud_noise/enabled", "OFF")
    daemon_harness.stop()
    daemon_harness.start(f"{HALL_CONFIG}{ONLY_LOUD_NOISE}home_assistant: off\n")
    assert daemon_harness.trigger_alert().label == "loud_noise"
    daemon_harness.stop()
    start_daemon()
    assert not mqtt_subscriber.get_json_payloads(SETTINGS_TOPIC)[-1]["sounds"]["loud_noise"]["enabled"]


def collect_retained_entities(create_subscriber):
    """Return the device identifiers and the entity keys in the discovery messages that the broker retains."""
    subscriber = create_subscriber()
    subscriber.publish("marker", "the retained messages precede this one")
    wait_until(lambda: subscriber.get_payloads("marker"))
    devices = subscriber.get_json_payloads("homeassistant/device/+/config")
    identifiers = {identifier for device in devices for identifier in device["device"]["identifiers"]}
    return identifiers, sorted(key for device in devices for key in device["components"])


def test_discovery_over_packet_limit_is_split_and_merged_again_without_it(
    daemon_harness, stopped_broker, create_subscriber
):
    expected = {"edgeguard_pi_hall"}, sorted(get_entity_platforms(Place("hall"), REGISTRY))
    for broker_settings in (["max_packet_size 10000"], []):
        stopped_broker.start(*broker_settings, persistent=True)
        subscriber = create_subscriber()
        daemon_harness.start()
        subscriber.wait_for_json("edgeguard/hall/alert_end", id=daemon_harness.trigger_and_end_alert().id)
        daemon_harness.stop()
        assert collect_retained_entities(create_subscriber) == expected
        assert bool(subscriber.get_payloads("homeassistant/device/edgeguard_pi_hall-2/config")[-1]) == bool(
            broker_settings
        )
        stopped_broker.stop()


def test_states_are_repeated_after_discovery_when_broker_cannot_retain(
    daemon_harness, stopped_broker, create_subscriber
):
    stopped_broker.start("retain_available false")
    subscriber = create_subscriber()
    daemon_harness.start()
    subscriber.wait_for_json("edgeguard/hall/alert_end", id=daemon_harness.trigger_and_end_alert().id)
    assert subscriber.get_payloads(DISCOVERY_TOPIC)
    new_subscriber = create_subscriber()
    daemon_harness.clock.advance_time(30)
    new_subscriber.wait_for_last_payload("edgeguard/pi/status", "online")
    new_subscriber.wait_for_json("edgeguard/hall/health", hearing=True)
    new_subscriber.wait_for_last_payload(SENSOR_TOPIC, "OFF")
    assert new_subscriber.get_payloads(SETTINGS_TOPIC)


def test_split_discovery_is_published_once_more(daemon_harness, stopped_broker, create_subscriber):
    stopped_broker.start("max_packet_size 10000")
    subscriber = create_subscriber()
    daemon_harness.start()
    subscriber.wait_for_json(SETTINGS_TOPIC)
    daemon_harness.clock.advance_time(10)
    assert wait_until(lambda: len(subscriber.get_payloads(DISCOVERY_TOPIC)) == 2)
