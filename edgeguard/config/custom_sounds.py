"""Adds labels to a config: those that it names, and the custom sounds in its `state_dir`."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from edgeguard.config.label_names import find_label
from edgeguard.config.schema import Config, Rule, Rules, build_default_rules
from edgeguard.labels import MAX_LABEL_LENGTH, TEST, CustomSound, LabelRegistry, LabelSpec, load_registry

SOUNDS_DIRECTORY_NAME = "sounds"
METADATA_FILE_NAME = "sound.json"
MAX_CUSTOM_SOUNDS = 50

_MAX_METADATA_BYTES = 4096
_NAME_PATTERN = re.compile(rf"(?!{TEST}$)[a-z][a-z0-9_]{{0,{MAX_LABEL_LENGTH - 1}}}")

log = logging.getLogger(__name__)


class SoundMetadata(msgspec.Struct, frozen=True):
    """The content of METADATA_FILE_NAME. Its field names are stored keys."""

    title: str
    revision: str
    target_label: str | None = None


def list_custom_sounds(state_dir: Path) -> tuple[CustomSound, ...]:
    """Return the custom sounds in `state_dir`, by name. Raise OSError if their directory exists but is unreadable."""
    try:
        directories = sorted((state_dir / SOUNDS_DIRECTORY_NAME).iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return ()
    directories = [path for path in directories if _NAME_PATTERN.fullmatch(path.name) and path.is_dir()]
    return tuple(map(_read_sound, directories[:MAX_CUSTOM_SOUNDS]))


def _read_sound(directory: Path) -> CustomSound:
    """A damaged sound has no revision. It keeps its label, so that a config that names it still loads."""
    try:
        with (directory / METADATA_FILE_NAME).open("rb") as file:
            metadata = msgspec.json.decode(file.read(_MAX_METADATA_BYTES), type=SoundMetadata)
    except (OSError, ValueError, msgspec.DecodeError):
        metadata = None
    if metadata is None or not metadata.title.isprintable() or not _is_valid_target(metadata.target_label):
        metadata = SoundMetadata(directory.name, revision="")
    return CustomSound(directory.name, metadata.title, metadata.target_label, directory, metadata.revision)


def _is_valid_target(label: str | None) -> bool:
    spec = label and find_label(label, load_registry())
    return label is None or bool(spec and spec.name == label and spec.source == "audio")


def add_custom_sounds(config: Config) -> Config:
    """Return `config` with the custom sounds that its `state_dir` has now."""
    try:
        return set_custom_sounds(config, list_custom_sounds(config.state_dir))
    except OSError as error:
        log.warning("cannot read the custom sounds in %s: %s", error.filename, error.strerror)
        return config


def set_custom_sounds(config: Config, sounds: Sequence[CustomSound]) -> Config:
    """Return `config` with exactly these custom `sounds`. Each is on, unless the config file says otherwise."""
    specs = {label: spec for label, spec in config.registry.items() if spec.kind != "custom"}
    for sound in sounds:
        target = find_label(sound.label, load_registry()) if sound.target_label else None
        specs.setdefault(sound.label, target or LabelSpec(sound.name, sound.title, "custom", enabled=True))
    return _set_registry(config, LabelRegistry(list(specs.values()), sounds))


def add_labels(config: Config, names: Iterable[str]) -> Config:
    """Return `config` with each of the household labels and AudioSet classes `names` registered, by default off."""
    specs = dict(config.registry)
    for name in names:
        if spec := find_label(name, config.registry):
            specs.setdefault(spec.name, spec)
    return _set_registry(config, LabelRegistry(list(specs.values()), config.registry.custom_sounds))


def register_named_labels(config: Config) -> Config:
    """Return `config` with every label that has a rule anywhere registered, and with a rule for it in every place."""
    all_rules = (config.rules, *(place.rules for place in config.places))
    return add_labels(config, (label for rules in all_rules for label in rules))


def _set_registry(config: Config, registry: LabelRegistry) -> Config:
    if registry == config.registry:
        return config
    defaults = build_default_rules(registry)
    places = tuple(replace(place, rules=_merge_rules(defaults, place.rules)) for place in config.places)
    return replace(config, registry=registry, rules=_merge_rules(defaults, config.rules), places=places)


def _merge_rules(defaults: Mapping[str, Rule], rules: Rules) -> Rules:
    return {
        label: rules[label] if label in rules and not rules[label].is_implicit else default
        for label, default in defaults.items()
    }
