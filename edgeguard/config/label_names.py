"""Resolves the names that users write for labels: our own, AudioSet's and Frigate's."""

from edgeguard.labels import (
    CO_ALARM,
    SMOKE_ALARM,
    LabelRegistry,
    LabelSpec,
    load_household_labels,
    load_optional_labels,
    load_registry,
)

_ALIASES_BY_LABEL = {
    SMOKE_ALARM: ("fire_alarm", "smoke_detector", "smoke_detector_smoke_alarm"),
    CO_ALARM: ("carbon_monoxide_alarm", "co_detector"),
    "gunshot": ("gunshot_gunfire", "gunfire"),
    "scream": ("screaming",),
    "baby_crying": ("baby_cry_infant_cry", "baby_cry", "infant_cry"),
    "dog_bark": ("bark",),
    "car_horn": ("vehicle_horn_car_horn_honking", "vehicle_horn", "honking"),
    "door_knock": ("knock",),
    "cat_meow": ("meow",),
    "shouting": ("shout", "yell"),
}
LABELS_BY_ALIAS = {alias: label for label, aliases in _ALIASES_BY_LABEL.items() for alias in aliases}
"""The AudioSet and Frigate names of sounds that have a label with a more accurate model."""

PARENTS_BY_UNSCORED_CLASS = {
    **dict.fromkeys(("male_speech_man_speaking", "male_speech"), "speech"),
    **dict.fromkeys(("female_speech_woman_speaking", "female_speech"), "speech"),
    **dict.fromkeys(("male_singing", "female_singing"), "singing"),
    "battle_cry": "shouting",
    "funny_music": "music",
}
"""The six AudioSet classes that the models' teacher does not score."""


def find_label(name: str, registry: LabelRegistry) -> LabelSpec | None:
    """Return the label that `name` means, whether or not `registry` has it yet, or None if there is none."""
    name = LABELS_BY_ALIAS.get(name, name)
    return registry.get(name) or load_household_labels().get(name) or load_optional_labels().get(name)


def list_label_names(registry: LabelRegistry) -> list[str]:
    """Return every name that `find_label` resolves."""
    return list(dict.fromkeys((*registry, *LABELS_BY_ALIAS, *load_optional_labels())))


def list_life_safety_names() -> list[str]:
    """Return the names that mean a smoke or CO alarm."""
    labels = load_registry().life_safety_labels
    return [name for label in labels for name in (label, *_ALIASES_BY_LABEL.get(label, ()))]
