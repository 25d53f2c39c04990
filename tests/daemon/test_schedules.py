import time
from datetime import UTC, datetime

import pytest

from edgeguard.config.custom_sounds import set_custom_sounds
from edgeguard.config.loader import load_config
from edgeguard.daemon.custom_sounds import add_selectable_labels
from edgeguard.daemon.settings_service import SettingsService
from edgeguard.events import Timestamp
from edgeguard.labels import CustomSound
from edgeguard.schemas.commands import WEB_ORIGIN, ChangeRule, SetMode
from edgeguard.sources.synthetic import synthesize_smoke_alarm
from edgeguard.storage.database import Database
from edgeguard.storage.state_format import STATE_FORMAT
from edgeguard.storage.state_store import StateStore
from tests.support.daemon import HALL_CONFIG
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst


class SettingsHarness:
    def __init__(self, store):
        self.store, self.unix_seconds = store, 0.0

    def start(self, config):
        self.service = SettingsService(config, self.store, lambda: Timestamp("boot", 0.0, self.unix_seconds))
        return self.service.apply_config(config, self.store)[0]

    def list_transitions(self, start_text):
        """Return (UTC time, whether `siren` is enabled) at each change in the 12 hours from `start_text`."""
        start_seconds, transitions = datetime.fromisoformat(start_text).timestamp(), []
        for minute in range(12 * 60):
            self.unix_seconds = start_seconds + 60 * minute
            time_text = f"{datetime.fromtimestamp(self.unix_seconds, UTC):%H:%M}"
            changes = self.service.run_timers()
            transitions += [(time_text, item.effective_rules["siren"].enabled) for item in changes if minute]
        return transitions


@pytest.fixture
def settings_harness(tmp_path, exit_stack):
    store = StateStore(Database(tmp_path, STATE_FORMAT))
    exit_stack.callback(store.close, 10)
    return SettingsHarness(store)


@pytest.fixture
def central_european_time():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("hours", "start_text", "expected"),
    [
        ("22:00-07:00", "2027-01-09T19:00Z", [("21:00", True), ("06:00", False)]),
        ("22:00-07:00", "2027-03-27T19:00Z", [("21:00", True), ("05:00", False)]),
        ("22:00-07:00", "2027-10-30T19:00Z", [("20:00", True), ("06:00", False)]),
        ("02:30-04:00", "2027-03-27T19:00Z", [("01:00", True), ("02:00", False)]),
        ("02:15-02:45", "2027-10-30T19:00Z", [("00:15", True), ("00:45", False), ("01:15", True), ("01:45", False)]),
    ],
)
def test_hours_follow_local_time_through_midnight_and_daylight_saving(
    settings_harness, write_config, central_european_time, hours, start_text, expected
):
    settings_harness.start(load_config(write_config(f"{HALL_CONFIG}sounds: {{siren: {{hours: '{hours}'}}}}")))
    assert settings_harness.list_transitions(start_text) == expected


def test_hours_override_survives_restart_and_needs_its_user_interface(settings_harness, write_config):
    config = load_config(write_config(f"{HALL_CONFIG}page: on"))
    settings_harness.start(config)
    settings_harness.service.change_rule("hall", ChangeRule("siren", "hours", "07:00-08:00"), WEB_ORIGIN)
    assert settings_harness.start(load_config(write_config(HALL_CONFIG))).unmuted_rules == config.places[0].rules
    assert settings_harness.start(config).unmuted_rules["siren"].hours == "07:00-08:00"
    assert settings_harness.service.reset_rule("hall", "siren").unmuted_rules == config.places[0].rules


def test_enabled_override_survives_custom_sound_that_enables_its_label(settings_harness, write_config, tmp_path):
    config = add_selectable_labels(load_config(write_config(f"{HALL_CONFIG}page: on")))
    settings_harness.start(config)
    settings_harness.service.change_rule("hall", ChangeRule("doorbell", "enabled", True), WEB_ORIGIN)
    taught_config = set_custom_sounds(config, (CustomSound("bell", "Bell", "doorbell", tmp_path, "1"),))
    assert taught_config.places[0].rules["doorbell"].enabled
    settings_harness.start(taught_config)
    assert settings_harness.start(config).effective_rules["doorbell"].enabled


def test_mode_from_home_assistant_selects_sounds_and_survives_restart(daemon_harness, mqtt_subscriber):
    sounds = ONLY_LOUD_NOISE.replace("loud_noise: on", "loud_noise: {modes: away, priority: high}")
    config = HALL_CONFIG + sounds.replace("smoke_alarm: off", "smoke_alarm: on")
    daemon_harness.start(config)
    mqtt_subscriber.wait_for_json("edgeguard/hall/settings", mode="home")
    scene = build_scene(1, generate_noise_burst(), 1, synthesize_smoke_alarm())
    assert daemon_harness.trigger_alert(samples=scene).label == "smoke_alarm"
    mqtt_subscriber.publish("edgeguard/hall/set/mode", "away")
    mqtt_subscriber.wait_for_json("edgeguard/hall/settings", mode="away")
    daemon_harness.stop()
    daemon_harness.start(config)
    alert = daemon_harness.trigger_alert()
    assert (alert.label, alert.priority) == ("loud_noise", "high")
    daemon_harness.daemon.submit_command(None, SetMode("night"), "test")
    mqtt_subscriber.wait_for_json("edgeguard/hall/settings", mode="night")
