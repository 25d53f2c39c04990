"""The inputs of an experiment."""

from dataclasses import dataclass
from pathlib import Path

from tools.reproductions.cache import ResultCache
from tools.reproductions.datasets import Clip


@dataclass(frozen=True)
class Schedule:
    cnn_epochs: int
    cross_validated_architectures: tuple[str, ...]
    distilbert_epochs: int
    distilbert_layers: int
    safe_epochs: int


QUICK = Schedule(1, ("LV-81",), 1, 1, 2)
SHORT = Schedule(12, ("LV-81",), 1, 6, 40)
FULL = Schedule(100, ("LV-18", "LV-24", "LV-42", "LV-81", "Feature CNN"), 8, 6, 200)
"""Neither paper gives the maximum number of epochs of its CNNs."""


@dataclass(frozen=True)
class Experiment:
    clips: list[Clip]
    cache: ResultCache
    schedule: Schedule
    model_directory: Path
    """For downloaded weights."""
    yamnet_path: Path | None
    recordings_directory: Path | None = None
