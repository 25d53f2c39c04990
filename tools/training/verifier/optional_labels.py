"""Calibrate the verification of household labels and AudioSet classes, which uses only YAMNet's own tag."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import soundfile
from msgspec import structs
from numpy.typing import NDArray
from scipy import optimize
from scipy.special import expit, logit
from tqdm import tqdm

from edgeguard.audio_types import STEP_SAMPLES, Float32Array
from edgeguard.config.schema import Zone
from edgeguard.detection.cascade import REQUEST_DELAY_STEPS
from edgeguard.detection.spectrum import FeatureExtractor
from edgeguard.inference.embedding_head import EmbeddingHead
from edgeguard.labels import LabelSpec, load_household_labels, load_optional_labels, load_registry
from edgeguard.verifier import light
from edgeguard.verifier.calibration import ANY_AUDIOSET_CLASS, Calibration
from edgeguard.verifier.features import compute_tag_score
from edgeguard.verifier.fusion import LEARNED_RULE, TAGS_INPUT
from edgeguard.verifier.yamnet import Yamnet
from tools.datasets.clips import Clip
from tools.datasets.pseudo_labels import get_possible_labels, resolve_alias
from tools.evaluation.audio.scenes import Scenes
from tools.training.verifier.candidates import extract_request_features, select_features

_ZONE = Zone(0.1, 0.95)
_TAG_WEIGHTS = (0.2, 0.35, 0.5, 0.65)
_MAX_CLIP_COUNT = 4000
_MIN_EVENT_COUNT = 8
_MIN_RECALL_GAIN = 0.02
_LEAD_IN_STEPS = 4
_SMOOTHING_LOGITS = 0.3


@dataclass(frozen=True)
class TagFit:
    tag_weight: float
    offset: float


@dataclass(frozen=True)
class _Trials:
    """One element for each clip and label."""

    device_logits: Float32Array
    tag_logits: Float32Array
    event_weights: NDArray[np.float64]
    is_negative: NDArray[np.bool_]

    def compute_margins(self, fit: TagFit) -> NDArray[np.float64]:
        fused = (1 - fit.tag_weight) * self.device_logits + fit.tag_weight * self.tag_logits - fit.offset
        is_verified = (logit(_ZONE.low) <= self.device_logits) & (self.device_logits < logit(_ZONE.high))
        return np.where(is_verified, fused, 100 * self.device_logits)

    def compute_recall(self, fit: TagFit) -> float:
        return float(np.average(self.compute_margins(fit) >= 0, weights=self.event_weights))

    def count_false_positives(self, fit: TagFit) -> float:
        return float(expit(self.compute_margins(fit)[self.is_negative] / _SMOOTHING_LOGITS).sum())

    def match_false_positives(self, tag_weight: float) -> TagFit:
        """Return the fit with as many false positives as the device has alone."""
        target = self.count_false_positives(TagFit(0, 0))
        offset = optimize.brentq(lambda value: self.count_false_positives(TagFit(tag_weight, value)) - target, -30, 30)
        return TagFit(tag_weight, round(offset, 2))


def fit_optional_labels(
    scenes: Scenes, embedding: Float32Array, validation_clips: Sequence[Clip], yamnet: Yamnet
) -> dict[str, TagFit]:
    """Return the fits to use, by calibration key. `validation_clips` are those that the heads left out."""
    keys = {(clip.recording.origin, clip.recording.name) for clip in validation_clips}
    row_indices = [index for index, row in enumerate(scenes.rows) if (row["origin"], row["name"]) in keys]
    row_indices = row_indices[:: 1 + len(row_indices) // _MAX_CLIP_COUNT]
    rows = [scenes.rows[index] for index in row_indices]
    names = np.array([resolve_alias(row["label"]) for row in rows])
    labels = [name for name, count in Counter(names.tolist()).items() if count >= _MIN_EVENT_COUNT]
    specs = [load_optional_labels()[label] for label in labels if label in load_optional_labels()]
    labels = [spec.name for spec in specs]
    device_logits, steps = _find_peaks(scenes, embedding, rows, specs)
    is_verified = (logit(_ZONE.low) <= device_logits) & (device_logits < logit(_ZONE.high))
    request_steps = np.unique(steps[is_verified])
    features = extract_request_features(scenes, request_steps, yamnet)
    tag_logits = np.zeros_like(device_logits)
    for row, column in np.argwhere(is_verified):
        index = np.searchsorted(request_steps, steps[row, column]), slice(-light.WINDOW_COUNT, None)
        tag_logits[row, column] = logit(compute_tag_score(select_features(features, index), labels[column]))
    is_event = names[:, None] == labels
    is_negative = np.array(
        [[label not in get_possible_labels(row["label"], labels) for label in labels] for row in rows]
    )
    # The alert for one clip may fall into the next.
    previous_names = np.array([resolve_alias(scenes.rows[index - 1]["label"]) for index in row_indices])
    is_negative &= previous_names[:, None] != labels
    arrays = device_logits, tag_logits, is_event / is_event.sum(axis=0), is_negative

    fits, keys_by_column = (
        {},
        np.array([name if name in load_household_labels() else ANY_AUDIOSET_CLASS for name in labels]),
    )
    print("\n| Label | Classes | Events | Recall | Verified, at as many false positives |\n|---|---|---|---|---|")
    for key in sorted(set(keys_by_column.tolist())):
        trials = _Trials(*(array[:, keys_by_column == key].ravel() for array in arrays))
        fit = max(map(trials.match_false_positives, _TAG_WEIGHTS), key=trials.compute_recall)
        before, after = trials.compute_recall(TagFit(0, 0)), trials.compute_recall(fit)
        counts = f"{np.sum(keys_by_column == key)} | {np.count_nonzero(trials.event_weights)}"
        print(f"| `{key}` | {counts} | {before:.2f} | {after:.2f} |")
        # Most AudioSet classes have no clips here. Their head imitates YAMNet, so its own tag is always used.
        if key == ANY_AUDIOSET_CLASS or after - before >= _MIN_RECALL_GAIN:
            fits[key] = fit
    return fits


def replace_optional_labels(calibration: Calibration, fits: dict[str, TagFit]) -> Calibration:
    def keep_model_labels(table: dict[str, Any]) -> dict[str, Any]:
        return {label: table[label] for label in load_registry().model_labels if label in table}

    weights = {key: {"device": round(1 - fit.tag_weight, 2), TAGS_INPUT: fit.tag_weight} for key, fit in fits.items()}
    offsets = keep_model_labels(calibration.offsets[LEARNED_RULE]) | {key: fit.offset for key, fit in fits.items()}
    return structs.replace(
        calibration,
        zones=keep_model_labels(calibration.zones) | dict.fromkeys(fits, _ZONE),
        weights=keep_model_labels(calibration.weights) | weights,
        offsets=calibration.offsets | {LEARNED_RULE: offsets},
    )


def _find_peaks(
    scenes: Scenes, embedding: Float32Array, rows: list[dict[str, str]], specs: list[LabelSpec]
) -> tuple[Float32Array, NDArray[np.intp]]:
    """Return the highest logit of each of `specs` in each of `rows`, and the step at which it would be verified."""
    head, extractor, paths = EmbeddingHead(specs), FeatureExtractor(), {path.name: path for path in scenes.paths}
    peaks, steps = np.full((len(rows), len(specs)), -20, np.float32), np.zeros((len(rows), len(specs)), np.intp)
    for index, row in enumerate(tqdm(rows, disable=None)):
        span, file_steps = scenes.get_step_range(row), scenes.file_steps[row["file"]]
        if span.start < span.stop:
            first_step = max(file_steps.start, span.start - _LEAD_IN_STEPS)
            start, stop = ((step - file_steps.start) * STEP_SAMPLES for step in (first_step, span.stop))
            features = extractor.extract_features(
                soundfile.read(paths[row["file"]], start=start, stop=stop, dtype="float32")[0]
            )
            logits = head.predict_logits(features, embedding[first_step : span.stop].astype(np.float32))
            logits = logits[span.start - first_step :]
            peaks[index] = logits.max(axis=0)
            steps[index] = np.minimum(span.start + logits.argmax(axis=0) + REQUEST_DELAY_STEPS, file_steps[-1])
    return peaks, steps
