"""Compare the recall of each model, of both together and of YAMNet, all with oracle thresholds."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.special import logit

from edgeguard.audio_types import STEP_SAMPLES, Float32Array
from edgeguard.inference.classifier import CALIBRATION_FILE_NAME, fuse_logits
from edgeguard.labels import LabelRegistry
from tools.evaluation.audio.scenes import Scenes
from tools.training.audio.data import extract_model_inputs, get_model_inputs
from tools.training.audio.model import AudioModel
from tools.training.audio.teacher import HOP_STEPS, Teacher, compute_label_scores
from tools.training.audio.thresholds import compute_oracle_recalls
from tools.training.audio.weights import load_weights

_FALSE_POSITIVES_PER_HOUR = (0.25, 0.5, 1, 2, 4, 8)


def compare_models(
    scenes: Scenes, model_directory: Path, yamnet_path: Path, weights_path: Path | None, chart_path: Path | None
) -> None:
    waveform_weight = json.loads((model_directory / CALIBRATION_FILE_NAME).read_bytes())[scenes.labels[0]][
        "waveform_share"
    ]
    model_logits = scenes.predict_logits(model_directory)
    waveform, mfcc = model_logits.waveform, model_logits.mfcc
    logits_by_name = {
        "Both models": fuse_logits(waveform, mfcc, waveform_weight),
        "MFCC model": mfcc,
        "Waveform model": waveform,
        "YAMNet": scenes.map_files(partial(_predict_yamnet_logits, Teacher(yamnet_path), scenes.registry)),
    }
    if weights_path:
        predict_file = partial(_predict_float_logits, load_weights(weights_path, scenes.labels), waveform_weight)
        logits_by_name["Both, in floating point"] = scenes.map_files(predict_file)
    recalls = {
        name: compute_oracle_recalls(
            scenes.find_label_peaks(scenes.compute_row_maxima(logits), scenes.default_labels), _FALSE_POSITIVES_PER_HOUR
        )
        for name, logits in logits_by_name.items()
    }
    if chart_path:
        _save_chart(recalls, chart_path)
    print(f"{'False positives per hour':24}" + "".join(f"{rate:7}" for rate in _FALSE_POSITIVES_PER_HOUR))
    for name, row in recalls.items():
        print(f"{name:24}" + "".join(f"{recall:7.3f}" for recall in row))


def _predict_yamnet_logits(teacher: Teacher, registry: LabelRegistry, samples: Float32Array) -> Float32Array:
    logits = np.full((len(samples) // STEP_SAMPLES, len(registry.model_labels)), -20, np.float32)
    hop_logits = logits[HOP_STEPS - 1 :: HOP_STEPS]
    scores = compute_label_scores(teacher.predict_targets(samples).tags, registry)
    hop_logits[:] = logit(scores + 1 / 512)[: len(hop_logits)]
    return logits


@torch.no_grad()
def _predict_float_logits(
    models: Mapping[str, AudioModel], waveform_weight: float, samples: Float32Array
) -> Float32Array:
    batch = {key: torch.from_numpy(values)[None] for key, values in extract_model_inputs(samples).items()}
    logits = {
        name: model.label_head(model(*get_model_inputs(batch, name)))[0].numpy() for name, model in models.items()
    }
    return fuse_logits(logits["waveform"], logits["mfcc"], waveform_weight)


def _save_chart(recalls: dict[str, list[float]], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    # The floating-point row is last and has no style: its line would cover that of the int8 models.
    for (name, row), style in zip(recalls.items(), ("-o", "--s", ":^", "-.D"), strict=False):
        axes.semilogx(_FALSE_POSITIVES_PER_HOUR, row, style, label=name)
    axes.set(xlabel="False positives per hour", ylabel="Mean recall", ylim=(0, 1))
    axes.set_xticks(_FALSE_POSITIVES_PER_HOUR, map(str, _FALSE_POSITIVES_PER_HOUR))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)
