"""The schema of recipe.toml, which holds every setting of a training run."""

import tomllib
from pathlib import Path
from typing import Annotated

import msgspec

from edgeguard.labels import LabelRegistry, LabelSpec, load_manifest

DEFAULT_RECIPE_PATH = Path(__file__).with_name("recipe.toml")

_Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Count = Annotated[int, msgspec.Meta(ge=1)]


class MixerSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults are those of the verifier's training scenes."""

    positive_fraction: _Fraction = 0.27
    """The fraction of foreground sounds that are drawn as an example of a label."""
    background_probability: _Fraction = 0.65
    reverb_probability: _Fraction = 0.65
    negative_weights: dict[str, float] = {}
    """For a source label, the factor by which its clips are drawn more often as negatives."""


class TrainingSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    steps: _Count
    batch_size: _Count
    new_scenes_per_step: _Count
    """A scene is trained on `batch_size / new_scenes_per_step` times, on average."""
    replay_capacity: _Count
    """The number of recent scenes that batches are drawn from. Each takes 0.27 MB on the device."""
    learning_rate: float
    warmup_steps: _Count
    decay_fraction: Annotated[float, msgspec.Meta(gt=0, le=1)]
    checkpoint_interval_steps: _Count
    quantization_scene_count: _Count
    """The number of scenes on which the range of each activation is measured."""
    mining_steps: tuple[_Count, ...] = ()
    """The steps after which hard negatives are mined."""


class HeadSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """For `python -m tools.training.heads`."""

    steps: _Count
    training_chunks: _Count
    scenes_per_chunk: _Count
    false_positives_per_hour: float
    """For each label or class."""


class AudioSetHeadSettings(HeadSettings, frozen=True):
    calibration_chunks: _Count


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    training: TrainingSettings
    mixer: MixerSettings
    household_mixer: MixerSettings
    household_head: HeadSettings
    audioset_head: AudioSetHeadSettings
    holdout_origins: tuple[str, ...]
    false_positives_per_hour: float
    household_weights: dict[str, float]
    additional_labels: tuple[LabelSpec, ...] = ()
    """Manifest entries for the labels that the shipped models lack. An entry in the shipped manifest is replaced."""

    def build_registry(self) -> LabelRegistry:
        """Return the labels that scenes have targets for. The household labels are last, as trained labels."""
        manifest = load_manifest()
        household_specs = [
            msgspec.structs.replace(spec, trained=True, training_weight=self.household_weights.get(spec.name, 1))
            for spec in manifest.household_labels
        ]
        specs = {spec.name: spec for spec in (*manifest.labels, *self.additional_labels, *household_specs)}
        return LabelRegistry(list(specs.values()))


def load_recipe(path: Path = DEFAULT_RECIPE_PATH) -> Recipe:
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8")), Recipe)
    except (OSError, tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise SystemExit(f"cannot read the recipe {path}: {error}") from None
