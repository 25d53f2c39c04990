"""Adds and removes custom sounds, for the command line and the web UI. A running daemon notices by itself."""

import secrets
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.config.custom_sounds import MAX_CUSTOM_SOUNDS, SoundMetadata, add_custom_sounds
from edgeguard.config.label_names import PARENTS_BY_UNSCORED_CLASS, find_label
from edgeguard.config.schema import Config, create_slug
from edgeguard.config.sounds import resolve_label
from edgeguard.custom_sounds.learning import learn_template
from edgeguard.custom_sounds.store import (
    MAX_EXAMPLE_COUNT,
    MAX_EXAMPLE_SECONDS,
    MIN_EXAMPLE_COUNT,
    delete_sound,
    save_sound,
)
from edgeguard.errors import EdgeguardError
from edgeguard.labels import LOUD_NOISE, MAX_LABEL_LENGTH, TEST, CustomSound, load_registry

MAX_NAME_LENGTH = 64
MIN_EXAMPLE_SECONDS = 0.1

_MIN_PEAK_AMPLITUDE = 10 ** (-80 / 20)
_RESERVED_LABELS = (TEST, "background", "listen", *PARENTS_BY_UNSCORED_CLASS)
_CHECKSUM_LENGTH = 8


class CustomSoundError(EdgeguardError):
    """A custom sound cannot be added or removed."""


@dataclass(frozen=True)
class TeachingResult:
    sound: CustomSound
    warnings: tuple[str, ...]
    """Sentences for the user. The sound is stored all the same."""
    is_replacement: bool


def teach_sound(
    config: Config, name: str, examples: Sequence[Float32Array], target_label: str | None = None
) -> TeachingResult:
    """Learn a sound from mono `examples` at 16 kHz, and store it in `config.state_dir`, or replace the one of `name`.

    With `target_label`, the sound raises that label, and gets none of its own. This blocks for a few seconds.
    """
    config = add_custom_sounds(config)
    title = _normalize_name(name)
    slug, target_label = create_sound_slug(title), _resolve_target(target_label) if target_label else None
    previous = _check_name_is_free(config, title, slug, target_label)
    check_example_count(len(examples))
    for number, samples in enumerate(examples, 1):
        check_example(samples, f"example {number}")
    result = learn_template(examples)
    metadata = SoundMetadata(title, secrets.token_hex(8), target_label)
    sound = save_sound(config.state_dir, slug, metadata, examples, result.template)
    return TeachingResult(sound, result.warnings, previous is not None)


def remove_sound(config: Config, name: str) -> CustomSound:
    """Delete the custom sound whose name or label is `name`, with its audio."""
    config = add_custom_sounds(config)
    sound = _find_sound(config, create_sound_slug(_normalize_name(name)))
    if sound is None:
        names = ", ".join(sound.name for sound in config.registry.custom_sounds) or "none"
        raise CustomSoundError(f"{name!r} is not a custom sound. Those in {config.state_dir} are: {names}.")
    _check_label_is_unused(config, sound)
    delete_sound(sound)
    return sound


def create_sound_slug(title: str) -> str:
    """Return the label of the sound `title`, which is safe in a topic, a file name and an entity's ID."""
    slug = create_slug(title)
    slug = slug if slug[0].isalpha() else f"sound_{slug}"
    if len(slug) <= MAX_LABEL_LENGTH:
        return slug
    return f"{slug[: MAX_LABEL_LENGTH - _CHECKSUM_LENGTH - 1].rstrip('_')}_{slug[-_CHECKSUM_LENGTH:].strip('_')}"


def check_example_count(count: int) -> None:
    if not MIN_EXAMPLE_COUNT <= count <= MAX_EXAMPLE_COUNT:
        raise CustomSoundError(f"a sound needs {MIN_EXAMPLE_COUNT} to {MAX_EXAMPLE_COUNT} examples, but got {count}.")


def check_example(samples: Float32Array, display_name: str) -> None:
    if len(samples) > MAX_EXAMPLE_SECONDS * SAMPLE_RATE_HZ:
        raise CustomSoundError(f"{display_name} is longer than {MAX_EXAMPLE_SECONDS} s. Cut it down to the sound.")
    if len(samples) < MIN_EXAMPLE_SECONDS * SAMPLE_RATE_HZ:
        raise CustomSoundError(f"{display_name} is shorter than {MIN_EXAMPLE_SECONDS} s.")
    if not np.isfinite(samples).all():
        raise CustomSoundError(f"{display_name} has samples that are not finite numbers.")
    if np.ptp(samples) < 2 * _MIN_PEAK_AMPLITUDE:
        raise CustomSoundError(f"{display_name} is silent.")


def _normalize_name(name: str) -> str:
    title = unicodedata.normalize("NFC", name).strip()
    if not 1 <= len(title) <= MAX_NAME_LENGTH:
        raise CustomSoundError(f"the name has {len(title)} characters, but must have 1 to {MAX_NAME_LENGTH}.")
    if not title.isprintable():
        raise CustomSoundError(f"the name {title!r} has a line break, a control character or bytes that are not UTF-8.")
    return title


def _resolve_target(name: str) -> str:
    spec = resolve_label(name, load_registry())
    if spec.source != "audio" or spec.name == LOUD_NOISE:
        raise CustomSoundError(f"a custom sound cannot raise {spec.name}, which is not a kind of sound.")
    return spec.name


def _find_sound(config: Config, slug: str) -> CustomSound | None:
    return next((sound for sound in config.registry.custom_sounds if sound.name == slug), None)


def _check_name_is_free(config: Config, title: str, slug: str, target_label: str | None) -> CustomSound | None:
    """Return the sound that the new one replaces, if any."""
    if slug in _RESERVED_LABELS:
        raise CustomSoundError(f"the name {slug} is reserved. Choose another.")
    spec = None if target_label else find_label(slug, load_registry())
    if spec:
        raise CustomSoundError(
            f"{slug} is already a label. Choose another name, such as my_{slug}"
            + (f", or add `--as {spec.name}` to raise that label." if spec.source == "audio" else ".")
        )
    previous = _find_sound(config, slug)
    if previous is None and len(config.registry.custom_sounds) >= MAX_CUSTOM_SOUNDS:
        raise CustomSoundError(f"there are {MAX_CUSTOM_SOUNDS} custom sounds, which is the limit. Remove one first.")
    if previous and previous.revision and title.casefold() not in (previous.title.casefold(), slug):
        raise CustomSoundError(f"{title!r} would share the label {slug} with {previous.title!r}. Choose another name.")
    if previous and target_label:
        _check_label_is_unused(config, previous)
    return previous


def _check_label_is_unused(config: Config, sound: CustomSound) -> None:
    """A config that names an unknown label would keep the daemon from starting."""
    all_rules = (config.rules, *(place.rules for place in config.places))
    if sound.target_label is None and any(not rules[sound.name].is_implicit for rules in all_rules):
        raise CustomSoundError(f"the config names {sound.name} under `sounds`. Delete that entry first.")
