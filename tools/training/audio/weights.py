"""The weights file: both models in float16, with their labels and step, and no optimizer state."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from tools.training.audio.model import ARCHITECTURES, AudioModel

WEIGHTS_FILE_NAME = "weights.pt"


def build_models(labels: Sequence[str]) -> dict[str, AudioModel]:
    torch.manual_seed(0)
    return {name: AudioModel(architecture, len(labels)) for name, architecture in ARCHITECTURES.items()}


def save_weights(models: Mapping[str, AudioModel], labels: Sequence[str], step: int, path: Path) -> None:
    # Only matrices are halved. The vectors are small, and a running variance can exceed the range of float16.
    states = {
        name: {key: (value.half() if value.ndim > 1 else value).cpu() for key, value in model.state_dict().items()}
        for name, model in models.items()
    }
    temporary_path = path.with_suffix(".partial")
    torch.save({"labels": list(labels), "step": step, "models": states}, temporary_path)
    temporary_path.replace(path)


def load_weights(path: Path, labels: Sequence[str]) -> dict[str, AudioModel]:
    """Return the models of `path` in evaluation mode. Their labels must equal `labels`."""
    content = torch.load(path)
    if content["labels"] != list(labels):
        raise SystemExit(f"{path} has the labels {content['labels']}, but expected {list(labels)}")
    models = build_models(labels)
    for name, model in models.items():
        model.load_state_dict(content["models"][name])
        model.eval()
    return models
