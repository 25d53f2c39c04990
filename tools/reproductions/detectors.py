"""The pretrained baselines: edgeguard and YAMNet. Each returns logits shaped (steps, LABELS) for a clip."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import logit

from edgeguard import detection, inference
from edgeguard.api import create_pipeline
from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SECONDS, Float32Array
from edgeguard.config.schema import build_default_rules
from edgeguard.events import AudioBlock, AudioScores, SourceEnded
from edgeguard.inference.classifier import CALIBRATION_FILE_NAME
from edgeguard.labels import MODEL_DIRECTORY, load_registry
from edgeguard.sources.synthetic import synthesize_room_noise
from edgeguard.verifier.fusion import HEAD_INPUT
from edgeguard.verifier.yamnet import WINDOW_SAMPLES, Yamnet
from tools.reproductions import windowing
from tools.reproductions.cache import ResultCache, compute_digest
from tools.reproductions.captions import ClipCaptioner
from tools.reproductions.datasets import Clip
from tools.reproductions.splits import DANGER_LABELS
from tools.training.audio.teacher import compute_label_scores

LABELS = (*DANGER_LABELS, "fireworks")

_SHIPPED_LABELS = (*DANGER_LABELS, "gunshot")
"""edgeguard has no label for fireworks, and `gunshot` is the most similar."""
_FIREWORKS_AUDIOSET_CLASSES = [426, 427]
_LEAD_IN = synthesize_room_noise(8 * STEP_SECONDS, level_dbfs=-40)


@dataclass(frozen=True)
class ShippedPipeline:
    """The daemon's pipeline, with the default settings. A logit of 0 is the alert threshold."""

    cache: ResultCache
    name = "edgeguard as shipped"

    def predict_logits(self, clips: list[Clip]) -> list[Float32Array]:
        source_paths = [sorted(Path(package.__file__).parent.rglob("*.py")) for package in (detection, inference)]
        model_paths = [MODEL_DIRECTORY / CALIBRATION_FILE_NAME, *sorted(MODEL_DIRECTORY.glob("*.tflite"))]
        version = compute_digest(model_paths, source_paths, _LEAD_IN.tobytes())
        return self.cache.map_clips("edgeguard", version, clips, self._predict_clip)

    def _predict_clip(self, clip: Clip) -> Float32Array:
        registry, samples = load_registry(), clip.read_samples(SAMPLE_RATE_HZ)
        pipeline = create_pipeline(registry, build_default_rules(registry), "")
        # The features are relative to the recent past, and a daemon always has one.
        pipeline.step(AudioBlock(_LEAD_IN * samples.std()))
        effects = [*pipeline.step(AudioBlock(samples)), *pipeline.step(SourceEnded())]
        scores = np.concatenate([effect.scores for effect in effects if isinstance(effect, AudioScores)])
        return logit(scores[:, [*map(registry.audio_labels.index, _SHIPPED_LABELS)]].clip(1e-9, 1 - 1e-7))


@dataclass(frozen=True)
class ShippedHead:
    """The verifier's head, run on every clip."""

    captioner: ClipCaptioner
    name = "edgeguard's second opinion, the head alone"

    def predict_logits(self, clips: list[Clip]) -> list[Float32Array]:
        return [
            logit(np.clip([[output.scores[label][HEAD_INPUT] for label in _SHIPPED_LABELS]], 1e-15, 1 - 1e-15))
            for output in self.captioner.caption_clips(clips)
        ]


class PretrainedYamnet:
    """YAMNet's own classes, on windows that overlap by half."""

    name = "YAMNet, no training"

    def __init__(self, cache: ResultCache, model_path: Path) -> None:
        self._cache, self._yamnet = cache, Yamnet(model_path)

    def predict_logits(self, clips: list[Clip]) -> list[Float32Array]:
        return self._cache.map_clips("YAMNet", (), clips, self._predict_clip)

    def _predict_clip(self, clip: Clip) -> Float32Array:
        registry, samples = load_registry(), windowing.normalize_peak(clip.read_samples(SAMPLE_RATE_HZ))
        tags = self._yamnet.predict_windows(windowing.split_windows(samples, WINDOW_SAMPLES)).tags
        danger_scores = compute_label_scores(tags, registry)[:, [*map(registry.model_labels.index, DANGER_LABELS)]]
        fireworks_scores = tags[:, _FIREWORKS_AUDIOSET_CLASSES].max(axis=1) / np.float32(256)
        return logit(np.column_stack([danger_scores, fireworks_scores]) + np.float32(0.5 / 256))


def create_detectors(
    cache: ResultCache, yamnet_path: Path | None
) -> list[ShippedPipeline | ShippedHead | PretrainedYamnet]:
    if yamnet_path is None:
        return [ShippedPipeline(cache)]
    return [
        ShippedPipeline(cache),
        PretrainedYamnet(cache, yamnet_path),
        ShippedHead(ClipCaptioner(cache, yamnet_path)),
    ]
