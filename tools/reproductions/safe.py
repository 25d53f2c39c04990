"""The audio experiment of "SAFE: A Semantic Audio-Visual Fusion Engine"."""

import time
from collections.abc import Iterator

import numpy as np
import torch

from edgeguard.audio_types import Float32Array
from tools.reproductions import detectors, features, pooling, tflite, windowing
from tools.reproductions.cache import ResultCache
from tools.reproductions.datasets import (
    ESC50,
    PAPER_SAMPLE_RATE_HZ,
    URBANSOUND,
    Clip,
    describe_clips,
    select_shipped_validation,
)
from tools.reproductions.experiment import Experiment
from tools.reproductions.metrics import (
    METRIC_COLUMNS,
    build_targets,
    compute_metrics,
    format_auc,
    format_table,
    select_threshold,
)
from tools.reproductions.models import SafeCnn
from tools.reproductions.training import (
    MIN_LOSS,
    Examples,
    TrainingConfig,
    TrainingHistory,
    build_cross_entropy,
    fit_model,
)

URBANSOUND_ANOMALIES = ("gunshot", "siren", "car_horn")
ESC50_ANOMALIES = ("siren", "car_horn", "glass_breaking", "fireworks")
MODEL_FILE_NAME = "safe.tflite"

_VALIDATION_FOLD = 3
_WINDOW_SAMPLES = 4 * PAPER_SAMPLE_RATE_HZ
"""The paper does not give its window. This is the length of UrbanSound8K's longest clips."""
_AUGMENTATIONS = (features.NOISE, features.PITCH, features.TEMPO)
_LEARNING_RATE = 1e-4
_EARLY_STOPPING_EPOCHS = 10


def generate_tables(experiment: Experiment) -> Iterator[str]:
    cache = experiment.cache
    urbansound, esc50 = ([clip for clip in experiment.clips if clip.dataset == name] for name in (URBANSOUND, ESC50))
    training = [clip for clip in urbansound if not clip.is_test and clip.fold != _VALIDATION_FOLD]
    validation = [clip for clip in urbansound if clip.fold == _VALIDATION_FOLD]
    test, esc50_test = ([clip for clip in clips if clip.is_test] for clips in (urbansound, esc50))
    subsets = [
        ("Training", training, URBANSOUND_ANOMALIES),
        ("Validation", validation, URBANSOUND_ANOMALIES),
        ("Test", test, URBANSOUND_ANOMALIES),
        ("ESC-50", esc50, ESC50_ANOMALIES),
        ("ESC-50", esc50_test, ESC50_ANOMALIES),
    ]
    rows = [(name, describe_clips(clips), build_targets(clips, labels).sum()) for name, clips, labels in subsets]
    yield format_table("Data", ("Subset", "Clips", "Anomalies"), rows)

    model, history = _train_model(cache, training, validation, experiment.schedule.safe_epochs)
    test_windows, model_path = _get_windows(cache, test), cache.directory / MODEL_FILE_NAME
    tflite.export_model(model, test_windows[0].shape[1], model_path)
    exported = tflite.ExportedModel(model_path)
    yield _describe_export(model, history, exported, np.concatenate(test_windows), model_path.stat().st_size)

    def score_clips(clips: list[Clip]) -> Float32Array:
        return np.array([max(map(exported.score_window, windows)) for windows in _get_windows(cache, clips)])

    targets, esc50_targets = build_targets(test, URBANSOUND_ANOMALIES), build_targets(esc50_test, ESC50_ANOMALIES)
    threshold = select_threshold(build_targets(validation, URBANSOUND_ANOMALIES), score_clips(validation))
    scores, esc50_scores = score_clips(test), score_clips(esc50)
    rows = [
        (
            "Reproduced, as float16 TFLite",
            f"at {threshold:.2f}",
            format_auc(targets, scores),
            *compute_metrics(targets, scores >= threshold),
            format_auc(esc50_targets, esc50_scores[[clip.is_test for clip in esc50]]),
            format_auc(build_targets(esc50, ESC50_ANOMALIES), esc50_scores),
        )
    ]
    shipped_validation = select_shipped_validation(experiment.clips)
    for detector in detectors.create_detectors(cache, experiment.yamnet_path):
        validation_logits, logits = detector.predict_logits(shipped_validation), detector.predict_logits(test)
        method, esc50_method = (
            pooling.select_pooling(labels, validation_logits, build_targets(shipped_validation, labels))
            for labels in (URBANSOUND_ANOMALIES, ESC50_ANOMALIES)
        )
        auc = format_auc(targets, method.score_clips(logits))
        esc50_auc = format_auc(esc50_targets, esc50_method.score_clips(detector.predict_logits(esc50_test)))
        rows.append(
            (detector.name, method, auc, *compute_metrics(targets, method.classify_clips(logits)), esc50_auc, "")
        )
    columns = "System", "Pooling", "AUC", *METRIC_COLUMNS, "AUC, ESC-50 fold 5", "AUC, all ESC-50"
    yield format_table("Side by side", columns, rows)


def _train_model(
    cache: ResultCache, training: list[Clip], validation: list[Clip], epoch_count: int
) -> tuple[SafeCnn, TrainingHistory]:
    def augment_clip(clip: Clip) -> Float32Array:
        samples, random = clip.read_samples(PAPER_SAMPLE_RATE_HZ), np.random.default_rng([*clip.path.name.encode()])
        variants = samples, *(features.augment_samples(samples, name, random) for name in _AUGMENTATIONS)
        return _compute_window_mfccs(np.stack([windowing.fit_length(variant, _WINDOW_SAMPLES) for variant in variants]))

    def build_examples(clips: list[Clip], windows: list[Float32Array]) -> Examples:
        targets = build_targets(clips, URBANSOUND_ANOMALIES).repeat([*map(len, windows)])
        return Examples(torch.from_numpy(np.concatenate(windows)), torch.from_numpy(targets))

    training_set = build_examples(training, cache.map_clips("augmented MFCCs", (), training, augment_clip))
    validation_set = build_examples(validation, _get_windows(cache, validation))
    torch.manual_seed(0)
    model = SafeCnn()
    model.fit_scaler(training_set.inputs)
    config = TrainingConfig(build_cross_entropy(), epoch_count, _LEARNING_RATE, _EARLY_STOPPING_EPOCHS)
    history = fit_model(model, training_set, validation_set, config, cache.get_path("SAFE", training, validation))
    model.load_state_dict(history.best_checkpoints[MIN_LOSS].weights)
    return model.eval(), history


def _describe_export(
    model: SafeCnn, history: TrainingHistory, exported: tflite.ExportedModel, windows: Float32Array, size_bytes: int
) -> str:
    start_time = time.process_time()
    scores = [*map(exported.score_window, windows)]
    milliseconds_per_window = 1000 * (time.process_time() - start_time) / len(windows)
    with torch.no_grad():
        expected = torch.cat([model(chunk.float()).sigmoid() for chunk in torch.from_numpy(windows).split(32)]).numpy()
    row = {
        "Parameters": sum(parameter.numel() for parameter in model.parameters()),
        "Epoch": f"{history.best_checkpoints[MIN_LOSS].epoch} of {history.epoch_count}",
        "Bytes": size_bytes,
        "Maximum score error": f"{np.abs(scores - expected).max():.4f}",
        "CPU time per window, ms": milliseconds_per_window,
    }
    return format_table(f"The model, exported as {MODEL_FILE_NAME}", list(row), [row.values()])


def _get_windows(cache: ResultCache, clips: list[Clip]) -> list[Float32Array]:
    def compute_windows(clip: Clip) -> Float32Array:
        return _compute_window_mfccs(windowing.split_windows(clip.read_samples(PAPER_SAMPLE_RATE_HZ), _WINDOW_SAMPLES))

    return cache.map_clips("MFCCs", (), clips, compute_windows)


def _compute_window_mfccs(windows: Float32Array) -> Float32Array:
    return np.stack([features.compute_mfccs(window, SafeCnn.MFCC_COUNT) for window in windows]).astype(np.float16)
