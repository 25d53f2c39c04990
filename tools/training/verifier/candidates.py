"""Mine the classifier's uncertain peaks in scenes, through the real cascade, and extract YAMNet's features for them."""

import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from tqdm import tqdm

from edgeguard.audio_types import STEP_SAMPLES, Float32Array
from edgeguard.config.schema import Rule, Zone
from edgeguard.detection.alert_tracker import AlertTracker
from edgeguard.detection.cascade import CascadeConfig
from edgeguard.detection.detector import CLASSIFIER_NAME
from edgeguard.events import AlertStarted, VerificationRequested, VerificationResult
from edgeguard.verifier.features import HOP_STEPS, SCORED_WINDOW_COUNT, Features, extract_features
from edgeguard.verifier.yamnet import Yamnet
from tools.evaluation.audio.scenes import Scenes, read_steps
from tools.training.verifier.scenes import NOTHING_NEW

# A lasting sound causes a request every second. Only those with the highest scores are kept.
_MAX_CLIP_REQUESTS, _MAX_KNOWN_CLIP_REQUESTS = 4, 2


@dataclass(frozen=True)
class Requests:
    steps: NDArray[np.intp]
    device_logits: Float32Array
    """(requests, labels): the classifier's peak, before its threshold is subtracted. -inf if it is not in the zone."""

    def select_requests(self, indices: NDArray[np.intp] | NDArray[np.bool_]) -> "Requests":
        return Requests(self.steps[indices], self.device_logits[indices])


def mine_requests(scenes: Scenes, logits: Float32Array, low_logits: Mapping[str, float]) -> Requests:
    """Return the requests, inside the clips, of a cascade whose zones start at `low_logits` and never end."""
    found = [
        request for steps in scenes.file_steps.values() for request in _replay_file(scenes, logits, steps, low_logits)
    ]
    requests = Requests(np.array([step for step, _ in found]), np.array([peaks for _, peaks in found], np.float32))
    requests = requests.select_requests(scenes.step_rows[requests.steps] >= 0)
    rows = scenes.step_rows[requests.steps]
    margins = requests.device_logits - [low_logits.get(label, 0) for label in scenes.labels]
    is_own_label = scenes.row_labels[rows, None] == scenes.labels
    priorities = np.where(is_own_label, margins + 100, margins).max(axis=1)
    order = np.lexsort((-priorities, rows))
    ranks = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
    # Every request in new background audio is kept, since any of them could be a false positive.
    limits = np.select(
        [scenes.get_column("novelty") == NOTHING_NEW, scenes.is_event],
        [_MAX_KNOWN_CLIP_REQUESTS, _MAX_CLIP_REQUESTS],
        np.inf,
    )
    return requests.select_requests(np.sort(order[ranks < limits[rows[order]]]))


def extract_request_features(scenes: Scenes, steps: NDArray[np.intp], yamnet: Yamnet) -> Features:
    """Return features whose first axes are (`steps`, SCORED_WINDOW_COUNT). Each window is cached beside its file."""
    windows: list[Features] = []
    for path in tqdm(scenes.paths, disable=None):
        file_steps = scenes.file_steps[path.name]
        ends = steps[(file_steps.start <= steps) & (steps < file_steps.stop)] - file_steps.start + 1
        window_ends = (ends[:, None] + np.arange(1 - SCORED_WINDOW_COUNT, 1) * HOP_STEPS).clip(0).ravel().tolist()
        windows += _extract_windows(path, window_ends, yamnet)
    columns = zip(*(vars(window).values() for window in windows), strict=True)
    return Features(*(np.concatenate(column).reshape(len(steps), SCORED_WINDOW_COUNT, -1) for column in columns))


def select_features(features: Features, index: Any) -> Features:
    """Return `features` with each array indexed by `index`."""
    return Features(*(array[index] for array in vars(features).values()))


def _extract_windows(path: Path, end_steps: list[int], yamnet: Yamnet) -> list[Features]:
    cache_path = path.with_suffix(".yamnet.pickle")
    cache: dict[int, Features] = pickle.loads(cache_path.read_bytes()) if cache_path.exists() else {}
    if missing_steps := set(end_steps) - set(cache):
        samples = read_steps(path)
        cache |= {step: extract_features(yamnet, samples[: step * STEP_SAMPLES], 1) for step in missing_steps}
        cache_path.write_bytes(pickle.dumps(cache))
    return [cache[step] for step in end_steps]


def _replay_file(
    scenes: Scenes, logits: Float32Array, steps: range, low_logits: Mapping[str, float]
) -> Iterator[tuple[int, list[float]]]:
    """Yield the step and the peaks of each request. Each step's "audio" is its own index, which dates the request."""
    registry, requests = scenes.registry, list[VerificationRequested]()

    def reject_request(request: VerificationRequested) -> VerificationResult:
        requests.append(VerificationRequested("", request.samples[-1:].copy(), request.uncertain_scores, 0))
        return VerificationResult(request.id, dict.fromkeys(request.uncertain_scores, 0.0))

    zones = {label: Zone(float(expit(low)), 1.0) for label, low in low_logits.items()}
    rules = {label: Rule(enabled=True, threshold=1.0) for label in registry.audio_labels}
    tracker = AlertTracker(rules, column_labels=registry.audio_labels)
    cascade = CascadeConfig(zones, 1.0, False, str, reject_request).create_cascade(tracker, rules, registry)
    cascade.process_steps(
        np.arange(len(steps), dtype=np.float32).repeat(STEP_SAMPLES),
        expit(logits[steps.start : steps.stop].clip(max=12)),
        np.zeros((len(steps), len(registry.audio_labels)), np.float32),
        [0.0] * len(steps),
        lambda label, _: AlertStarted("", label, 0.0, CLASSIFIER_NAME, {}, 0.0),
    )
    for request in requests:
        scores = request.uncertain_scores
        peaks = [logit(scores[label].score) if label in scores else -np.inf for label in scenes.labels]
        yield steps[int(request.samples[0])], peaks
