import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.api import create_pipeline, process_recording
from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.cli.check_sounds import check_sounds
from edgeguard.config.custom_sounds import add_custom_sounds
from edgeguard.config.loader import load_config
from edgeguard.custom_sounds import store, teaching
from edgeguard.custom_sounds.teaching import CustomSoundError, create_sound_slug, remove_sound, teach_sound
from edgeguard.errors import EdgeguardError
from edgeguard.events import AlertStarted
from edgeguard.mqtt.entities import build_entities
from edgeguard.sources.resampler import Capture
from edgeguard.sources.synthetic import synthesize_smoke_alarm
from tests.support.custom_sounds import record_examples, record_take


def detect_alerts(config, samples):
    store.load_template.cache_clear()
    config = add_custom_sounds(config)
    pipeline = create_pipeline(config.registry, config.rules, "id")
    effects = process_recording(pipeline, [Capture(SAMPLE_RATE_HZ, samples[:, None])])
    return [(effect.label, effect.detector) for effect in effects if isinstance(effect, AlertStarted)]


def test_taught_sound_raises_its_own_label_until_it_is_removed(config, teach_chime):
    teach_chime(config, "Oma's Türklingel")
    assert add_custom_sounds(config).registry.get_title("oma_s_turklingel") == "Oma's Türklingel"
    assert detect_alerts(config, record_take(11)) == [("oma_s_turklingel", "custom")]
    remove_sound(config, "oma_s_turklingel")
    assert detect_alerts(config, record_take(11)) == [] and not any((config.state_dir / "sounds").iterdir())


def test_sound_taught_as_smoke_alarm_adds_alerts_and_removes_none(config, teach_chime):
    expected_alerts = detect_alerts(config, synthesize_smoke_alarm())
    assert teach_chime(config, "Cellar", "fire_alarm").sound.label == "smoke_alarm"
    assert "cellar" not in add_custom_sounds(config).registry
    assert detect_alerts(config, record_take(11)) == [("smoke_alarm", "custom")]
    assert detect_alerts(config, synthesize_smoke_alarm()) == expected_alerts != []


def test_target_label_is_on_unless_the_config_turns_it_off(config, teach_chime, write_config):
    teach_chime(config, "Rex", "dog_bark")
    text = f"state_dir: {config.state_dir}\nplaces: {{a: , b: {{microphone: b, sounds: {{dog_bark: off}}}}}}"
    loaded_config = load_config(write_config(text))
    assert [place.rules["dog_bark"].enabled for place in loaded_config.places] == [True, False]
    remove_sound(loaded_config, "Rex")
    assert not add_custom_sounds(loaded_config).places[0].rules["dog_bark"].enabled


def test_sound_is_learned_again_from_its_audio_after_a_change_of_model(config, teach_chime):
    template_path = teach_chime(config, "chime two").sound.directory / "template.npz"
    np.savez(template_path, version="another model", prototypes=np.ones((2, 3)), thresholds=np.ones(2))
    assert detect_alerts(config, record_take(11)) == [("chime_two", "custom")]
    assert np.load(template_path)["version"] != "another model"


@pytest.mark.parametrize("pattern", ["sound.json", "*[zv]"])
def test_damaged_sound_is_reported_and_stops_nothing_else(config, teach_chime, write_config, caplog, pattern):
    teach_chime(config, "intact")
    for path in teach_chime(config, "broken").sound.directory.glob(pattern):
        path.write_bytes(path.read_bytes()[:20])
    loaded_config = load_config(write_config(f"state_dir: {config.state_dir}\nsounds: {{broken: on}}"))
    assert detect_alerts(loaded_config, record_take(11)) == [("intact", "custom")]
    assert "the custom sound broken is not detected" in caplog.text


def test_sound_that_the_config_names_cannot_be_removed(config, teach_chime, write_config):
    teach_chime(config, "gate")
    text = f"state_dir: {config.state_dir}\nplaces: {{hall: {{sounds: {{gate: {{threshold: 0.7}}}}}}}}"
    with pytest.raises(CustomSoundError, match="the config names gate"):
        remove_sound(load_config(write_config(text)), "gate")


def test_same_name_replaces_a_sound_but_another_name_with_its_label_is_refused(config, teach_chime):
    first, second = teach_chime(config, "Gate!"), teach_chime(config, "gate!")
    assert second.is_replacement and add_custom_sounds(config).registry.custom_sounds == (second.sound,) != (
        first.sound,
    )
    with pytest.raises(CustomSoundError, match="would share the label gate"):
        teach_chime(config, "Gate?")


def test_name_of_another_entity_takes_no_entity_key(config, teach_chime):
    expected_entities = build_entities(config.places[0], config.registry, "pi")
    for name in ("mute", "siren enabled", "items", "items enabled"):
        teach_chime(config, name)
    config = add_custom_sounds(config)
    entities = build_entities(config.places[0], config.registry, "pi")
    assert len(entities) == len(expected_entities) + 4 * 3 and entities["mute"] == expected_entities["mute"]


@pytest.mark.parametrize(
    ("name", "target_label", "expected"),
    [
        ("Smoke Alarm", None, "--as smoke_alarm"),
        ("fire-alarm", None, "--as smoke_alarm"),
        ("thunder", None, "already a label"),
        ("test", None, "reserved"),
        (" ", None, "0 characters"),
        ("x" * 65, None, "65 characters"),
        ("a\nb", None, "line break"),
        ("a\udcff", None, "not UTF-8"),
        ("gate", "overcrowding", "cannot raise overcrowding"),
        ("gate", "door_bell", "Did you mean doorbell?"),
    ],
)
def test_invalid_name_or_target_is_refused(config, teach_chime, name, target_label, expected):
    with pytest.raises(EdgeguardError, match=re.escape(expected)):
        teach_chime(config, name, target_label)
    assert not config.state_dir.exists()


@pytest.mark.parametrize(
    ("last_examples", "expected"),
    [
        ([], "3 to 5 examples, but got 2"),
        ([np.ones(9000)], "example 3 is silent"),
        ([np.ones(100)], "shorter than 0.1 s"),
        ([np.full(9000, np.nan)], "not finite"),
        ([np.zeros(61 * SAMPLE_RATE_HZ, "f4")], "longer than 60 s"),
    ],
)
def test_unusable_examples_are_refused(config, last_examples, expected):
    with pytest.raises(CustomSoundError, match=expected):
        teach_sound(config, "gate", [*record_examples()[:2], *last_examples])


def test_sound_past_the_limit_is_refused(config, teach_chime, monkeypatch):
    monkeypatch.setattr(teaching, "MAX_CUSTOM_SOUNDS", 1)
    teach_chime(config, "gate")
    with pytest.raises(CustomSoundError, match="limit"):
        teach_chime(config, "porch")


@given(st.text(min_size=1, max_size=64) | st.sampled_from(["../../x", "+/#", "{{ 1 }}", "門鈴", "ﷺ" * 64, "ß" * 64]))
def test_any_name_gives_a_label_that_is_its_own_slug(name):
    slug = create_sound_slug(name)
    assert re.fullmatch(r"[a-z][a-z0-9_]{0,63}", slug) and create_sound_slug(slug) == slug


def test_check_fails_only_the_damaged_sound(config, teach_chime):
    teach_chime(config, "intact")
    (teach_chime(config, "broken").sound.directory / "sound.json").unlink()
    assert [finding.status for finding in check_sounds(add_custom_sounds(config).registry)] == ["FAIL", "ok"]
