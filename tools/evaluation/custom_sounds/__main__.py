"""Teach held-out sounds from three examples, and measure recall and false alerts beside matching with YAMNet.

The examples are played through one room, and each other take dry, through other rooms, and through those with another
sound 10 dB below it. edgeguard uses the thresholds that it learned. YAMNet's are chosen with hindsight for each sound:
the lowest that gives one false alert in ten hours of the same everyday scenes.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SECONDS, Float32Array
from edgeguard.detection.alert_tracker import HOLD_SECONDS
from tools.evaluation.custom_sounds.catalog import REPLAYED, TaughtSound, select_sounds
from tools.evaluation.custom_sounds.matchers import ShippedMatcher, YamnetMatcher
from tools.evaluation.custom_sounds.scenes import LEAD_STEPS, AudioFile, SceneRenderer, load_files, load_test_files

CONDITIONS = ("dry", "other rooms", "with other sound")

_TRIAL_COUNT = 6
_MAX_TAKE_SAMPLES = 8 * SAMPLE_RATE_HZ
_HOLD_STEPS = round(HOLD_SECONDS / STEP_SECONDS)
_MEMORY_STEPS = 12
"""A sound affects the scores of this many steps after it."""

Matchers = tuple[ShippedMatcher, YamnetMatcher]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.evaluation.custom_sounds", description=__doc__)
    parser.add_argument("cache", type=Path, help="the output directory of tools.datasets")
    parser.add_argument("--sounds", type=Path, required=True, help="a directory of clips with a manifest.csv")
    parser.add_argument("--yamnet", type=Path, required=True)
    parser.add_argument("--hours", type=float, default=10, help="of everyday sound, in which false alerts are counted")
    arguments = parser.parse_args()
    held_out_files, test_files = load_files(arguments.cache, held_out=True), load_test_files(arguments.sounds)
    renderer, sounds = SceneRenderer([*held_out_files, *test_files], seed=0), select_sounds(held_out_files, test_files)
    room_orders = [renderer.random.permutation(len(renderer.rooms)) for _ in sounds]
    examples = [
        [renderer.render_take(_read_take(file), renderer.rooms[order[0]], False) for file in sound.examples]
        for sound, order in zip(sounds, room_orders, strict=True)
    ]
    matchers = ShippedMatcher(examples), YamnetMatcher(examples, arguments.yamnet)
    take_scores = np.array(
        [_score_takes(sound, index, room_orders[index][1:], renderer, matchers) for index, sound in enumerate(sounds)]
    )
    shipped_scores, yamnet_scores = _score_everyday_sound(sounds, renderer, matchers, arguments.hours)
    hours = len(shipped_scores) * STEP_SECONDS / 3600
    thresholds = np.array([(0, find_hindsight_threshold(column, round(hours / 10))) for column in yamnet_scores.T])
    recalls = (take_scores > thresholds[:, None, None]).mean(axis=2)
    false_rates = np.array([count_alerts(column > 0) for column in shipped_scores.T]) * 10 / hours
    print(f"{len(renderer.rooms)} rooms, {hours:.1f} hours. Recall of edgeguard (and of YAMNet).\n")
    _print_table(sounds, recalls, false_rates, np.array([bool(result.warnings) for result in matchers[0].results]))


def count_alerts(is_detected: np.ndarray) -> int:
    """Detections within the hold time of each other are one alert."""
    return int((np.diff(np.flatnonzero(is_detected), prepend=-2 * _HOLD_STEPS) > _HOLD_STEPS).sum())


def find_hindsight_threshold(scores: Float32Array, allowed_count: int) -> float:
    return next(score for score in np.sort(scores)[::-1] if count_alerts(scores >= score) > allowed_count)


def _read_take(file: AudioFile) -> Float32Array:
    return file.read_samples()[:_MAX_TAKE_SAMPLES]


def _score_takes(
    sound: TaughtSound, column: int, room_indices: np.ndarray, renderer: SceneRenderer, matchers: Matchers
) -> Float32Array:
    """Return the peak scores, shaped (CONDITIONS, trials, matchers). A sound with few takes repeats them."""
    scores = np.empty((len(CONDITIONS), _TRIAL_COUNT, len(matchers)), np.float32)
    for trial in range(_TRIAL_COUNT):
        samples, room = _read_take(sound.takes[trial % len(sound.takes)]), renderer.rooms[room_indices[trial]]
        for row, condition in enumerate(((None, False), (room, False), (room, True))):
            scene = renderer.render_take(samples, *condition)
            scores[row, trial] = [matcher.score_steps(scene)[LEAD_STEPS - 2 :, column].max() for matcher in matchers]
    return scores


def _score_everyday_sound(
    sounds: Sequence[TaughtSound], renderer: SceneRenderer, matchers: Matchers, hours: float
) -> Float32Array:
    """Return (matchers, steps, sounds). Only a sound's own source is excluded: another dog or drill counts as false."""
    blocks = []
    for scene, step_files in renderer.render_everyday_scenes(hours):
        scores = np.array([matcher.score_steps(scene) for matcher in matchers])
        for column, sound in enumerate(sounds):
            is_source = np.convolve([sound.is_source_of(file) for file in step_files], np.ones(_MEMORY_STEPS)) > 0
            scores[:, is_source[: len(step_files)], column] = -1
        blocks.append(scores)
    return np.concatenate(blocks, axis=1)


def _print_table(
    sounds: Sequence[TaughtSound], recalls: np.ndarray, false_rates: np.ndarray, is_warned: np.ndarray
) -> None:
    families = np.array([sound.family for sound in sounds])
    rows = [(sound.name, np.arange(len(sounds)) == index) for index, sound in enumerate(sounds)]
    rows += [(f"**{family}**", families == family) for family in dict.fromkeys(families)]
    rows += [
        ("**all real takes**", families != REPLAYED),
        ("**those with no warning**", (families != REPLAYED) & ~is_warned),
    ]
    print(f"| Sound | Count | Warned | {' | '.join(CONDITIONS)} | False alerts in 10 h: mean, median |")
    print("|---" * (len(CONDITIONS) + 4) + "|")
    for name, mask in rows:
        cells = " | ".join(f"{shipped:.2f} ({yamnet:.2f})" for shipped, yamnet in recalls[mask].mean(axis=0))
        false_alerts = f"{false_rates[mask].mean():.1f}, {np.median(false_rates[mask]):.1f}"
        print(f"| {name} | {mask.sum()} | {is_warned[mask].sum()} | {cells} | {false_alerts} |")


if __name__ == "__main__":
    main()
