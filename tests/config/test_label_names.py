import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.config.label_names import find_label, list_label_names
from edgeguard.config.schema import Config
from edgeguard.config.sounds import enable_labels, suggest_label
from edgeguard.errors import ConfigError
from edgeguard.labels import MAX_LABEL_LENGTH, convert_to_snake_case, load_class_names, load_household_labels
from tests.support.pipeline import REGISTRY


def test_household_labels_are_absent_until_named_and_only_running_water_waits(load_text):
    names = list(load_household_labels())
    assert len(names) == 10 and not load_text("").registry.head_labels
    config = load_text("sounds:\n" + "".join(f"  {name}: on\n" for name in names))
    assert config.registry.audio_labels == (*REGISTRY.audio_labels, *names)
    assert {name: rule.min_seconds for name, rule in config.rules.items() if rule.min_seconds} == {"running_water": 5}
    assert {config.registry.get_priority(name) for name in names} == {"normal"}


def test_label_named_in_one_place_is_off_in_the_others(load_text):
    config = load_text("places: {porch: {sounds: {thunder: {threshold: 0.7}}}, hall: {microphone: USB}}")
    porch, hall = (place.rules["thunder"] for place in config.places)
    assert (porch.enabled, porch.threshold, hall.enabled, config.rules["thunder"].enabled) == (True, 0.7, False, False)


def test_every_audioset_class_resolves_to_a_label_that_covers_it():
    for index, title in enumerate(load_class_names()):
        assert index in find_label(convert_to_snake_case(title), REGISTRY).audioset_classes, title


def test_smoke_alarm_is_the_only_label_of_the_smoke_and_fire_alarm_classes():
    specs = [find_label(name, REGISTRY) for name in list_label_names(REGISTRY)]
    assert {spec.name for spec in specs if {393, 394} & set(spec.audioset_classes)} == {"smoke_alarm"}
    assert all(
        spec.name.isascii() and spec.name.isidentifier() and len(spec.name) <= MAX_LABEL_LENGTH for spec in specs
    )


def test_frigate_names_turn_on_the_matching_labels(load_text):
    names = ("bark", "fire_alarm", "smoke_detector", "scream", "speech", "yell", "crying", "footsteps", "car_alarm")
    config = load_text("sounds:\n" + "".join(f"  {name}: on\n" for name in names))
    added = {label for label, rule in config.rules.items() if rule.enabled} - {
        label for label, spec in REGISTRY.items() if spec.enabled
    }
    assert added == {"dog_bark", "speech", "shouting", "crying", "footsteps", "car_alarm"}


@pytest.mark.parametrize(
    ("section", "expected"),
    [
        ("fire_alarm: off", "means smoke_alarm, and can only be `on`"),
        ("fire_alarm: {threshold: 0.9}", "means smoke_alarm"),
        ("fire_alarm: on, smoke_alarm: off", "means smoke_alarm, which line 1 turns off"),
        ("fire_alram: on", "Did you mean smoke_alarm?"),
        ("bow-wow: on", "Did you mean bow_wow?"),
        ("door_bell: on", "Did you mean doorbell?"),
        ("male_speech: on", "Use speech."),
        ("listen: [bark]", "such as `bark: on`"),
        ("zzzz: on", "edgeguard sounds list --all"),
        ("smoke_alarm: {min_seconds: 5}", "min_seconds cannot be set"),
        ("co_alarm: {min_seconds: 0}", "min_seconds cannot be set"),
        ("overcrowding: {min_seconds: 5}", "applies only to sounds"),
        ("doorbell: {min_seconds: -1}", "between 0 and 86400"),
    ],
)
def test_invalid_entry_is_answered_with_its_correction(get_load_error, section, expected):
    message = get_load_error(f"sounds: {{{section}}}")
    assert expected in message and len(message) < 700


@given(
    st.sampled_from(["door", "burglar", "fridge", "water", "gas", "co2", "oven", "baby", "house"]), st.integers(0, 2)
)
def test_other_alarm_is_never_answered_with_a_life_safety_label(word, suffix_index):
    name = f"{word}_{('alarm', 'detector', 'alarms')[suffix_index]}"
    assert suggest_label(name, REGISTRY) not in REGISTRY.life_safety_labels


def test_enable_labels_turns_labels_on_in_every_place_or_suggests_a_name():
    config = enable_labels(Config(), ["thunder", "bark"])
    assert all(config.places[0].rules[label].enabled for label in ("thunder", "dog_bark"))
    with pytest.raises(ConfigError, match="Did you mean thunder"):
        enable_labels(config, ["thundr"])
