from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.config.loader import load_config
from edgeguard.config.schema import Config, HomeAssistantConfig, Microphone, MqttConfig, Place, Rule
from edgeguard.errors import ConfigError
from edgeguard.labels import LabelRegistry, LabelSpec, load_registry

TYPICAL_CONFIG = """\
places:
  Küche:
    microphone: USB Audio
    sounds: {baby_crying: off, glass_breaking: on}
sounds:
  glass_breaking: {threshold: 0.6}
  dog_bark: on
second_opinion: off
mqtt: {host: localhost, port: 1883, username: edgeguard, password: 0123}
"""


@pytest.mark.parametrize(
    "text",
    ["", "# nothing\n", "---\n", "places:\nsounds:\nmqtt:\nhome_assistant:\n", "mqtt: off\nsecond_opinion: light"],
)
def test_config_without_values_equals_defaults(load_text, text):
    assert load_text(text) == Config()


def test_default_config_enables_danger_labels_and_no_mqtt():
    config = Config()
    enabled_labels = [label for label, rule in config.rules.items() if rule.enabled]
    assert enabled_labels == [label for label, spec in config.registry.items() if spec.enabled]
    assert {"smoke_alarm", "co_alarm"} <= set(enabled_labels)
    assert {rule.threshold for rule in config.rules.values()} == {0.5}
    assert config.mqtt is None


def test_place_rules_override_general_rules_by_key(load_text):
    config = load_text(TYPICAL_CONFIG)
    rules = config.places[0].rules
    assert config.rules["baby_crying"].enabled and not rules["baby_crying"].enabled
    assert rules["glass_breaking"].threshold == 0.6
    assert rules["dog_bark"].enabled


def test_rule_mapping_enables_label_unless_disabled_explicitly(load_text):
    rules = load_text("sounds: {cough: {threshold: 0.7}, siren: {enabled: no, threshold: 0.7}}").rules
    assert rules["cough"].enabled and not rules["siren"].enabled


@pytest.mark.parametrize(
    "content",
    [
        TYPICAL_CONFIG.encode("utf-8-sig"),
        TYPICAL_CONFIG.encode("utf-16"),
        TYPICAL_CONFIG.replace("\n", "\r\n"),
        TYPICAL_CONFIG.replace(": on", ": yes").replace(": off", ": No"),
        TYPICAL_CONFIG.replace("0.6", '"0.6"').replace("1883", "'1883'"),
    ],
)
def test_encoding_and_spelling_variants_load_equal(load_text, content):
    assert load_text(content) == load_text(TYPICAL_CONFIG)


@pytest.mark.parametrize("password", ["0123", "off", "1e3", "null", "12:30", "2024-01-01"])
def test_password_resembling_another_type_stays_text(load_text, password):
    assert load_text(f"mqtt:\n  username: u\n  password: {password}\n").mqtt.password == password


def test_place_names_in_any_script_get_distinct_slugs(load_text):
    config = load_text('places:\n  Küche:\n  2:\n  "kids\' room #1":\n  a/+/#:\n  寝室:\n  玄関:\n')
    assert [place.slug for place in config.places[:4]] == ["kuche", "2", "kids_room_1", "a"]
    assert len({place.slug for place in config.places}) == 6


@pytest.mark.parametrize("name", ["kids' room #1", "Küche #2 (east)"])
@pytest.mark.parametrize("suffix", ["", " {microphone: USB}", "  # a note", "\r\n    microphone: USB # as #1: was"])
def test_place_name_with_hash_sign_needs_no_quotes(load_text, name, suffix):
    config = load_text(f"places:\n  hall: #1 floor:\n  # room #2:\n  {name}:{suffix}\n")
    assert [place.name for place in config.places] == ["hall", name]


def test_microphone_on_selects_default_device(load_text):
    assert load_text("places: {hall: {microphone: on}}").places[0].microphone == Microphone()


@given(st.text(min_size=1))
def test_slug_of_any_name_is_ascii_alphanumeric(name):
    slug = Place(name).slug
    assert slug.isascii() and slug.replace("_", "").isalnum()


def test_microphone_mapping_disables_silence_check(load_text):
    config = load_text("places: {hall: {microphone: {source: USB, zeros_are_deafness: off}}}")
    assert config.places[0].microphone == Microphone("device", "USB", "USB", silence_is_fault=False)


def test_relative_path_resolves_against_config_directory(load_text, tmp_path):
    config = load_text("state_dir: state\nplaces: {hall: {microphone: a.wav}}")
    assert config.state_dir == tmp_path / "state"
    assert Path(config.places[0].microphone.address) == tmp_path / "a.wav"


@pytest.mark.parametrize("keys", ["tls: on", "port: 8883", "ca_file: ca.pem"])
def test_any_tls_key_enables_tls_and_its_port(load_text, keys):
    mqtt = load_text(f"mqtt: {{{keys}}}").mqtt
    assert (mqtt.tls, mqtt.port) == (True, 8883)


def test_mqtt_and_home_assistant_sections_have_defaults(load_text):
    assert load_text("mqtt: {}").mqtt == MqttConfig()
    assert load_text("home_assistant: off").home_assistant is None
    assert load_text("home_assistant: {mute_minutes: 5}").home_assistant == HomeAssistantConfig(mute_minutes=5)


@given(st.integers(0, len(TYPICAL_CONFIG)), st.integers(0, 8), st.text(":{}[]&*!|>'\"\\#-?,%@ \t\nU0x~<", max_size=6))
def test_random_edit_gives_valid_config_or_error_with_file_name(load_text, offset, deleted_length, inserted_text):
    try:
        config = load_text(TYPICAL_CONFIG[:offset] + inserted_text + TYPICAL_CONFIG[offset + deleted_length :])
    except ConfigError as error:
        assert "edgeguard.yaml" in str(error)
    else:
        assert all(0.01 <= rule.threshold <= 1 for place in config.places for rule in place.rules.values())


def test_label_added_to_registry_is_configurable(write_config):
    registry = LabelRegistry([*load_registry().values(), LabelSpec("kettle")])
    config = load_config(write_config("sounds: {kettle: {threshold: 0.7}}"), registry)
    assert config.registry is registry and "kettle" in config.places[0].labels
    assert config.places[0].rules["kettle"] == Rule(enabled=True, threshold=0.7)
