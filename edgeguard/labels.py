"""The label registry, which is read from the model manifest."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, TypeAlias, get_args

import msgspec
from msgspec.structs import replace

from edgeguard.errors import ModelError

MODEL_DIRECTORY = Path(__file__).with_name("models")
MANIFEST_FILE_NAME = "manifest.json"
CLASS_NAMES_FILE_NAME = "class-names.txt"
MAX_LABEL_LENGTH = 64

# The labels that code refers to by name.
SMOKE_ALARM = "smoke_alarm"
CO_ALARM = "co_alarm"
LOUD_NOISE = "loud_noise"
OVERCROWDING = "overcrowding"
EMOTION_CLUSTER = "emotion_cluster"
FUSED_ALERT = "fused_alert"

TEST = "test"
"""The label of a test alert. It is not in the registry, so a test alert cannot trigger a real label's automation."""

Priority: TypeAlias = Literal["normal", "high", "critical"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)
"""From the lowest to the highest."""


class LabelSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One label: an entry of the manifest, an AudioSet class or a custom sound."""

    name: Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_]*\Z")]
    title: str | None = None
    """The display name. By default, `name` capitalized and with spaces. A custom sound's is the user's text."""
    kind: Literal["built_in", "household", "audioset", "custom"] = "built_in"
    """Every registry has the built-in labels. It has a household label or an AudioSet class if the config names it."""
    source: Literal["audio", "camera"] = "audio"
    enabled: bool = False
    """The default of the config key `sounds.<name>.enabled`."""
    min_seconds: float = 0.0
    """The default of the config key `sounds.<name>.min_seconds`."""
    opt_in: bool = False
    """If True, a place has Home Assistant entities for the label only if it is on there, or named in the config."""
    life_safety: bool = False
    """If True, the label is never muted or suppressed, and only the config file changes its rule."""
    device_class: str = "sound"
    """The device class of the Home Assistant binary sensor."""
    trained: bool = False
    """If True, the audio models have an output for the label. The outputs are in manifest order."""
    caption: str | None = None
    """The captioner's clause for the label, such as "a dog is barking"."""
    audioset_classes: tuple[int, ...] = ()
    """Indices of the AudioSet classes, in YAMNet's order, that mean this label."""
    similar_audioset_classes: tuple[int, ...] = ()
    """Indices of the classes that YAMNet confuses with it. Training does not use these as negatives."""
    training_weight: float = 1.0
    """The label's relative frequency in training scenes."""

    @property
    def priority(self) -> Priority:
        """The priority of the label's alerts, unless the config sets one."""
        if self.life_safety:
            return "critical"
        return "high" if self.enabled and self.kind == "built_in" else "normal"

    @property
    def has_measured_accuracy(self) -> bool:
        """Whether the manual gives the label's accuracy on real recordings."""
        return self.kind in ("built_in", "household") and self.source == "audio" and self.name != LOUD_NOISE


class CustomSound(msgspec.Struct, frozen=True):
    """A sound that the user has taught."""

    name: str
    """The slug of `title`."""
    title: str
    target_label: str | None
    """The label that the sound raises. If None, `name` is a label of its own."""
    directory: Path
    revision: str
    """Changes whenever the sound is taught again."""

    @property
    def label(self) -> str:
        return self.target_label or self.name


class LabelRegistry(Mapping[str, LabelSpec]):
    """Maps each label's name to its `LabelSpec`. The built-in labels come first, in manifest order."""

    def __init__(self, specs: Sequence[LabelSpec], custom_sounds: Sequence[CustomSound] = ()) -> None:
        self.custom_sounds = tuple(custom_sounds)
        self._specs = {spec.name: spec for spec in specs}
        names = [TEST, *(spec.name for spec in specs)]
        if duplicates := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"label names must be unique and not {TEST!r}, but got {', '.join(duplicates)}")
        self.all_labels = tuple(self._specs)
        self.audio_labels = tuple(spec.name for spec in specs if spec.source == "audio")
        """In the order of the pipeline's score columns."""
        self.camera_labels = tuple(spec.name for spec in specs if spec.source == "camera")
        self.model_labels = tuple(spec.name for spec in specs if spec.trained)
        """In the order of the audio models' outputs."""
        self.head_labels = tuple(spec.name for spec in specs if spec.kind in ("household", "audioset"))
        """The labels that are scored from the classifier's embedding."""
        self.verifiable_labels = self.model_labels + self.head_labels
        """The labels that a second opinion can verify, in the order of the cascade's score columns."""
        self.life_safety_labels = tuple(spec.name for spec in specs if spec.life_safety)
        self.markable_labels = tuple(label for label in self.audio_labels if label not in self.life_safety_labels)
        """The labels whose alerts can be marked as false alarms."""

    def __getitem__(self, label: str) -> LabelSpec:
        return self._specs[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)

    def __len__(self) -> int:
        return len(self._specs)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LabelRegistry):
            return NotImplemented
        return (list(self.values()), self.custom_sounds) == (list(other.values()), other.custom_sounds)

    def get_priority(self, label: str) -> Priority:
        """Return the default priority of `label`, which need not be registered."""
        return self._specs[label].priority if label in self._specs else "normal"

    def get_title(self, label: str) -> str:
        """Return the display name of `label`, which need not be registered: stored alerts outlive their labels."""
        spec = self._specs.get(label)
        return (spec and spec.title) or label.replace("_", " ").capitalize()


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    embedding_version: str
    """Identifies the embedding space of the MFCC model. Embeddings of different versions cannot be compared."""
    labels: tuple[LabelSpec, ...]
    household_labels: tuple[LabelSpec, ...] = ()


@cache
def load_manifest(model_directory: Path = MODEL_DIRECTORY) -> Manifest:
    path = model_directory / MANIFEST_FILE_NAME
    try:
        return msgspec.json.decode(path.read_bytes(), type=Manifest)
    except (OSError, msgspec.DecodeError) as error:
        raise ModelError(f"cannot read the model manifest {path}: {error}. Reinstall edgeguard.") from None


@cache
def load_registry(model_directory: Path = MODEL_DIRECTORY) -> LabelRegistry:
    """Return the built-in labels. Entry points call this; other code takes the registry as a parameter."""
    try:
        return LabelRegistry(load_manifest(model_directory).labels)
    except ValueError as error:
        raise ModelError(f"{model_directory / MANIFEST_FILE_NAME}: {error}") from None


@cache
def load_household_labels() -> Mapping[str, LabelSpec]:
    return {spec.name: replace(spec, kind="household", opt_in=True) for spec in load_manifest().household_labels}


def load_class_names() -> list[str]:
    """Return the display names of the AudioSet classes, by index."""
    path = MODEL_DIRECTORY / CLASS_NAMES_FILE_NAME
    try:
        return path.read_text("utf-8").splitlines()
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}. Reinstall edgeguard.") from None


def convert_to_snake_case(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", text.casefold().replace("'", "")))


@cache
def load_optional_labels() -> Mapping[str, LabelSpec]:
    """Return the labels that a config can add, by name: the household labels, and then the AudioSet classes.

    A class has its full name and each of its synonyms: `Crying, sobbing` is `crying_sobbing`, `crying` and `sobbing`.
    The classes of a life-safety label are left out, because no other label may stand for that alarm.
    """
    built_in, specs = load_registry(), dict(load_household_labels())
    excluded = {index for label in built_in.life_safety_labels for index in built_in[label].audioset_classes}
    titles = list(enumerate(load_class_names()))
    synonyms = [
        (index, synonym.strip())
        for index, title in titles
        for synonym in re.sub(r" \(.*\)", "", title).split(",")
        if not title.startswith(("Inside, ", "Outside, ")) and not synonym.startswith((" and ", " etc."))
    ]
    for index, title in (*titles, *synonyms):
        name = convert_to_snake_case(title)
        if index not in excluded and name not in built_in and name not in specs:
            title = title[0].upper() + title[1:]
            specs[name] = LabelSpec(name, title, kind="audioset", opt_in=True, audioset_classes=(index,))
    return specs
