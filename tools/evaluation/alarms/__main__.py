"""Measures the alarm detector. docs/development/alarm-detector.md has the results.

CORPUS is a directory whose manifest.csv has the columns `file`, `label`, `kind`, `split` and `group`, with the labels
`room` (impulse responses), `speech`, `music` and `kitchen` among them.
"""

import argparse
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, STEP_SECONDS
from edgeguard.detection.alarms.classifier_gate import ClassifierGate
from edgeguard.detection.alarms.detector import AlarmDetector
from edgeguard.detection.alarms.signals import CO_ALARM, SMOKE_ALARM
from edgeguard.detection.spectrum import AudioFeatures, FeatureExtractor
from edgeguard.inference.classifier import SoundClassifier
from tools.evaluation.alarms.catalog import ALARMS, HARMLESS, render_recipe
from tools.evaluation.alarms.conditions import CONDITIONS, Corpus, apply_condition, read_audio

MAX_LATENCY_SECONDS = 12.0
_THRESHOLD = 0.5
_LOOP_SECONDS = 20


def extract_features(clips: Iterable[np.ndarray], block_steps: int = 256) -> Iterator[AudioFeatures]:
    """Yield the features of `clips`, joined end to end, in blocks of at most `block_steps`."""
    extractor, pending = FeatureExtractor(), np.zeros(0, np.float32)
    for clip in clips:
        samples = np.concatenate([pending, clip], dtype=np.float32)
        samples, pending = np.split(samples, [len(samples) // STEP_SAMPLES * STEP_SAMPLES])
        for start in range(0, len(samples), block_steps * STEP_SAMPLES):
            yield extractor.extract_features(samples[start : start + block_steps * STEP_SAMPLES])


def find_alarms(clips: Iterable[np.ndarray], use_classifier: bool) -> Iterator[tuple[float, str, str]]:
    """Yield (seconds, label, description) wherever the score of a smoke or CO alarm reaches the default threshold."""
    detector, classifier = AlarmDetector(), SoundClassifier() if use_classifier else None
    gate = ClassifierGate(classifier.labels if classifier else ())
    first_step, previous = 0, np.zeros((1, 2), np.bool_)
    for features in extract_features(clips):
        prediction = detector.predict(features)
        scores, descriptions = prediction.scores[:, :2].copy(), dict(prediction.descriptions)
        if classifier:
            gated = gate.filter_prediction(classifier.predict(features), prediction)
            scores[:, 0] = np.maximum(scores[:, 0], gated.scores[:, classifier.labels.index(SMOKE_ALARM)])
            descriptions |= gated.descriptions
        is_active = np.concatenate([previous, scores >= _THRESHOLD])
        for step, column in np.argwhere(is_active[1:] & ~is_active[:-1]).tolist():
            label = (SMOKE_ALARM, CO_ALARM)[column]
            yield (first_step + step + 1) * STEP_SECONDS, label, descriptions[step, label]
        first_step, previous = first_step + len(scores), is_active[-1:]


def render_trial(name: str, condition: str, seed: int, corpus: Corpus) -> tuple[np.ndarray, float]:
    """Return one rendering of the catalog's entry `name`, and the time at which its sound starts."""
    random = np.random.default_rng([zlib.crc32(f"{name} {condition}".encode()), seed])
    recipe = (ALARMS[name][1] if name in ALARMS else HARMLESS[name])(random)
    seconds, lead_samples = (
        MAX_LATENCY_SECONDS + (0.5 if name in ALARMS else 8),
        random.integers(SAMPLE_RATE_HZ, 2 * SAMPLE_RATE_HZ),
    )
    renderings = [render_recipe(recipe, seconds, random) for _ in range(1 + (condition == "second_alarm"))]
    first, second = (np.pad(renderings[index], (lead_samples, 0)) for index in (0, -1))
    return apply_condition(condition, first, second, corpus, random), lead_samples / SAMPLE_RATE_HZ


def report_alarms(arguments: argparse.Namespace, corpus: Corpus) -> None:
    """Print how many trials of each alarm raise its label within MAX_LATENCY_SECONDS, and the median latency."""
    print(f"{'':20}", *(f"{condition:>12}" for condition in arguments.conditions), "  latency")
    counts = []
    for name, (labels, _) in ALARMS.items():
        latencies = np.full((len(arguments.conditions), len(arguments.seeds)), np.inf)
        for row, column in np.ndindex(latencies.shape):
            samples, start_seconds = render_trial(name, arguments.conditions[row], arguments.seeds[column], corpus)
            times = [seconds for seconds, label, _ in find_alarms([samples], arguments.classifier) if label in labels]
            latencies[row, column] = min(times, default=np.inf) - start_seconds
        counts.append((latencies <= MAX_LATENCY_SECONDS).sum(axis=1))
        print(f"{name:20}", *(f"{count:12}" for count in counts[-1]), f"{np.median(latencies):7.1f} s", flush=True)
    print(f"{f'of {len(counts) * len(arguments.seeds)}':20}", *(f"{count:12}" for count in np.sum(counts, axis=0)))


def report_harmless(arguments: argparse.Namespace, corpus: Corpus) -> None:
    """Print each trial of a harmless sound that raises an alarm."""
    trials = [(name, kind, seed) for name in HARMLESS for kind in arguments.conditions for seed in arguments.seeds]
    failure_count = 0
    for trial in trials:
        if alarm := next(find_alarms([render_trial(*trial, corpus)[0]], arguments.classifier), None):
            failure_count += 1
            print(*trial, alarm[2], flush=True)
    print(f"{failure_count} of {len(trials)} trials raised an alarm")


def report_recordings(arguments: argparse.Namespace, corpus: Corpus) -> None:
    """Print the first alarm in each of `arguments.files`, looped, under each condition."""
    found_counts = dict.fromkeys(arguments.conditions, 0)
    for path in arguments.files:
        loop = np.pad(np.resize(read_audio(path), _LOOP_SECONDS * SAMPLE_RATE_HZ), (SAMPLE_RATE_HZ, 0))
        for condition in arguments.conditions:
            random = np.random.default_rng([zlib.crc32(f"{path.name} {condition}".encode()), arguments.seeds[0]])
            alarm = next(
                find_alarms([apply_condition(condition, loop, loop, corpus, random)], arguments.classifier), None
            )
            found_counts[condition] += alarm is not None
            print(path.name, condition, f"{alarm[0] - 1:.1f} s, {alarm[2]}" if alarm else "missed", flush=True)
    print(f"found, of {len(arguments.files)}: {found_counts}")


def _list_everyday_files(corpus: Corpus) -> list[Path]:
    rows = [row for row in corpus.rows if row["label"] not in ("room", SMOKE_ALARM)]
    return [corpus.directory / row["file"] for row in sorted(rows, key=lambda row: (row["label"], row["group"]))]


def report_everyday(arguments: argparse.Namespace, corpus: Corpus) -> None:
    """Print each alarm in the corpus's other sounds, joined so that clips of one recording are adjacent."""
    paths, sample_counts = _list_everyday_files(corpus), []

    def read_clips() -> Iterator[np.ndarray]:
        for path in paths:
            sample_counts.append(len(samples := read_audio(path)))
            yield samples

    alarm_count = 0
    for _, _, description in find_alarms(read_clips(), arguments.classifier):
        alarm_count += 1
        print(paths[len(sample_counts) - 1], description, flush=True)
    print(f"{alarm_count} alarms in {sum(sample_counts) / SAMPLE_RATE_HZ / 3600:.1f} hours")


def report_cpu(arguments: argparse.Namespace, corpus: Corpus) -> None:
    """Print the detector's and the classifier's CPU time, on a random twentieth of the corpus's other sounds."""
    paths = _list_everyday_files(corpus)
    starts = np.random.default_rng(arguments.seeds[0]).choice(len(paths), len(paths) // 200 + 1)
    samples = np.concatenate([read_audio(path) for start in starts for path in paths[start : start + 10]])
    for block_steps in (1, 256):
        detectors, cpu_seconds = (AlarmDetector(), SoundClassifier()), np.zeros(2)
        for features in extract_features([samples], block_steps):
            for index, detector in enumerate(detectors):
                start_seconds = time.process_time()
                detector.predict(features)
                cpu_seconds[index] += time.process_time() - start_seconds
        alarm_ms, classifier_ms = 1000 * cpu_seconds * SAMPLE_RATE_HZ / len(samples)
        print(f"{block_steps} steps a block: alarms {alarm_ms:.2f}, classifier {classifier_ms:.2f} ms per second")


def main() -> None:
    reports = (report_alarms, report_harmless, report_recordings, report_everyday, report_cpu)
    reports_by_name = {report.__name__.removeprefix("report_"): report for report in reports}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", choices=reports_by_name)
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("--split", default="train")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--files", nargs="+", type=Path, default=(), help="real alarms, for the report `recordings`")
    parser.add_argument("--classifier", action="store_true", help="include the gated classifier, as the daemon does")
    arguments = parser.parse_args()
    reports_by_name[arguments.report](arguments, Corpus(arguments.corpus, arguments.split))


if __name__ == "__main__":
    main()
