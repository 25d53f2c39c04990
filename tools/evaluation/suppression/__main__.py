"""Measure how many false positives one mark removes, and how much recall twenty marks cost."""

import argparse
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from msgspec.structs import replace
from tqdm import tqdm

from edgeguard.config.schema import Rules, build_default_rules
from edgeguard.daemon.memory import keep_freed_memory
from edgeguard.detection.spectrum import FeatureExtractor
from edgeguard.detection.suppression import MIN_SIMILARITY
from edgeguard.events import SuppressionTemplate
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.labels import LabelRegistry, load_registry
from tools.datasets.pseudo_labels import get_default_labels
from tools.evaluation.audio.scenes import Scenes
from tools.evaluation.suppression.replay import ScoredRecording, score_recording
from tools.evaluation.suppression.rooms import RoomSimulator, Row

MIN_REMOVED_FRACTION, MAX_RECALL_LOSS = 0.8, 0.01
MARK_COUNT, TRIAL_COUNT = 20, 50
HARD_NEGATIVE_COUNT, ROOM_COUNT = 80, 9

_END_TOLERANCE_SECONDS = 1.5


@dataclass(frozen=True)
class Rendering:
    """A negative clip, rendered in one room."""

    clip: str
    room: str
    has_background: bool
    recording: ScoredRecording


def find_false_positives(simulator: RoomSimulator, registry: LabelRegistry, rules: Rules) -> list[Rendering]:
    """Render the highest-scoring negatives in each room, with and without a background. Return those that alert."""
    classifier, extractor = SoundClassifier(), FeatureExtractor()
    labels = [label for label in get_default_labels(registry) if label in registry.markable_labels]
    columns = [*map(classifier.labels.index, labels)]

    def compute_peak_score(clip: Row) -> float:
        return float(
            classifier.predict(extractor.extract_features(simulator.render_clip(clip, 0))).scores[:, columns].max()
        )

    clips = sorted(tqdm(simulator.negatives, leave=False, disable=None), key=compute_peak_score)[-HARD_NEGATIVE_COUNT:]
    renderings = []
    for clip in tqdm(clips, leave=False, disable=None):
        conditions = itertools.product(simulator.rooms[:ROOM_COUNT], (False, True))
        for seed, (room, has_background) in enumerate(conditions, start=1):
            recording = score_recording(simulator.render_clip(clip, seed, room, has_background), registry, rules)
            if recording.marks:
                renderings.append(Rendering(clip["file"], room["file"], has_background, recording))
    return renderings


def measure_removal(renderings: Sequence[Rendering], has_background: bool, min_similarity: float) -> tuple[float, str]:
    """Mark each rendering's first alert, and count the same clip's alerts with that label in the other rooms."""
    before, after = Counter[str](), Counter[str]()
    selected = (rendering for rendering in renderings if rendering.has_background == has_background)
    for marked, other in itertools.product(selected, repeat=2):
        if marked.clip == other.clip and marked.room != other.room:
            _, template = marked.recording.marks[0]
            for counts, templates in ((before, ()), (after, (template,))):
                alerts = other.recording.replay_alerts(templates, min_similarity)
                counts[other.clip] += sum(alert.label == template.label for alert in alerts)
    if not before.total():
        raise SystemExit("No clip raises false positives in two rooms. Try --speed, or a lower --threshold.")
    fraction = 1 - after.total() / before.total()
    clip_mean = np.mean([1 - after[clip] / count for clip, count in (+before).items()])
    return fraction, f"{fraction:.1%} of {before.total()} (mean of {len(+before)} clips: {clip_mean:.1%})"


class RecallEvaluator:
    """Computes recall as docs/accuracy.md does: labels are weighted equally, and so are a label's recordings."""

    def __init__(self, scenes: Scenes, registry: LabelRegistry) -> None:
        rules = build_default_rules(registry)
        self._recordings = {
            path.name: score_recording(soundfile.read(path, dtype="float32")[0], registry, rules)
            for path in tqdm(scenes.paths, leave=False, disable=None)
        }
        self._events = [row for row in scenes.rows if row["label"] in get_default_labels(registry)]
        group_sizes = Counter((event["label"], event["group"]) for event in self._events)
        group_counts = Counter(label for label, _ in group_sizes)
        self._weights = [
            1 / group_sizes[event["label"], event["group"]] / group_counts[event["label"]] / len(group_counts)
            for event in self._events
        ]

    def compute_recall(self, templates: Sequence[SuppressionTemplate], min_similarity: float) -> float:
        alerts = {
            name: recording.replay_alerts(templates, min_similarity) for name, recording in self._recordings.items()
        }
        is_detected = [
            any(
                alert.label == event["label"] and _is_during(event, alert.offset_seconds)
                for alert in alerts[event["file"]]
            )
            for event in self._events
        ]
        return float(np.dot(is_detected, self._weights))

    def get_false_positive_templates(self) -> list[SuppressionTemplate]:
        return [
            template
            for name, recording in self._recordings.items()
            for start, template in recording.marks
            if not any(event["file"] == name and _is_during(event, start.offset_seconds) for event in self._events)
        ]


def _is_during(event: Row, seconds: float) -> bool:
    return float(event["start"]) < seconds <= float(event["end"]) + _END_TOLERANCE_SECONDS


def sample_templates(
    scene_templates: list[SuppressionTemplate], renderings: Sequence[Rendering], seed: int
) -> list[SuppressionTemplate]:
    """Return MARK_COUNT templates: `scene_templates` first, then one for each clip of `renderings`."""
    random = np.random.default_rng(seed)
    shuffled = (renderings[index] for index in random.permutation(len(renderings)))
    clip_templates = list({rendering.clip: rendering.recording.marks[0][1] for rendering in shuffled}.values())
    pools = scene_templates, clip_templates
    return [pool[index] for pool in pools for index in random.permutation(len(pool))][:MARK_COUNT]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.evaluation.suppression", description=__doc__)
    parser.add_argument("sounds", type=Path, help="a directory of clips and impulse responses, with a manifest.csv")
    parser.add_argument("scenes", type=Path, help="a directory of scenes, with a truth.csv")
    parser.add_argument("--split", default="test", help="use `train` to select a similarity (default: %(default)s)")
    parser.add_argument("--speed", type=float, default=1.0, help="playback speed, to make training clips unfamiliar")
    parser.add_argument("--threshold", type=float, default=0.5, help="the alert threshold for the negative clips")
    parser.add_argument(
        "--likeness",
        type=float,
        nargs="+",
        default=[MIN_SIMILARITY],
        dest="similarities",
        help="the minimum similarities to compare",
    )
    arguments = parser.parse_args()
    keep_freed_memory()
    registry = load_registry()
    rules = {
        label: replace(rule, threshold=arguments.threshold) for label, rule in build_default_rules(registry).items()
    }
    simulator = RoomSimulator(arguments.sounds, arguments.split, get_default_labels(registry), arguments.speed)
    renderings = find_false_positives(simulator, registry, rules)
    evaluator = RecallEvaluator(Scenes(arguments.scenes, registry), registry)
    scene_templates, recall = evaluator.get_false_positive_templates(), evaluator.compute_recall((), 1.0)
    trials = [sample_templates(scene_templates, renderings, seed) for seed in range(TRIAL_COUNT)]
    all_templates = [*scene_templates, *(rendering.recording.marks[0][1] for rendering in renderings)]
    print(f"Recall with no marks: {recall:.4f}. The scenes raise {len(scene_templates)} markable false positives.")
    passed = True
    for similarity in arguments.similarities:
        removed_fraction, summary = measure_removal(renderings, False, similarity)
        losses = [recall - evaluator.compute_recall(templates, similarity) for templates in trials]
        total_loss = recall - evaluator.compute_recall(all_templates, similarity)
        print(f"At a minimum similarity of {similarity}:")
        print(f"  one mark removes, in other rooms:          {summary}")
        print(f"  the same, with another sound 10 dB below:  {measure_removal(renderings, True, similarity)[1]}")
        print(f"  {len(trials[0])} marks cost {np.mean(losses):.4f} of recall; {max(losses):.4f} in the worst trial")
        print(f"  all {len(all_templates)} marks at once cost {total_loss:.4f}")
        passed &= removed_fraction >= MIN_REMOVED_FRACTION and bool(np.mean(losses) <= MAX_RECALL_LOSS)
    return 0 if passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
