"""Divides the corpus into training and held-out sources, and plays recordings through rooms."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import oaconvolve

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, Float32Array
from edgeguard.sources.synthetic import synthesize_room_noise
from tools.datasets.clips import ROOM_LABEL, TRAINING_INDEX_FILE_NAME, VALIDATION_INDEX_FILE_NAME, load_clips
from tools.datasets.sources import read_table
from tools.evaluation.suppression.rooms import scale_to_level
from tools.training.audio.recipe import DEFAULT_RECIPE_PATH, load_recipe

UNSEEN_ORIGINS = (
    "AfolabiAwonuga/sound_event_recognition",
    "adrianagaler/Snoring-Detection",
    "alifwr/acoustic-event-recognition",
    "angelaleesuing/Cat-Meow-Classification",
    "villasen/Sound-Datasets",
)
"""The classifier was not trained on these, nor on the recipe's `holdout_origins`."""
LEAD_STEPS = 6

_SCENE_SAMPLES = 60 * SAMPLE_RATE_HZ
_MAX_EVERYDAY_SAMPLES = 8 * SAMPLE_RATE_HZ
_INTERFERENCE_DB = -10
_COMMON_LABEL_PATTERN = re.compile("speech|music|television|kitchen|household")
_NOISE_FLOOR = synthesize_room_noise(16.384, level_dbfs=-66)


@dataclass(frozen=True, eq=False)
class AudioFile:
    origin: str
    label: str
    group: str
    name: str
    seconds: float
    read_samples: Callable[[], Float32Array]


def load_files(cache_directory: Path, *, held_out: bool) -> list[AudioFile]:
    """Return the files in the cache of `tools.datasets` whose origin is held out, or else all the others."""
    held_out_origins = {*UNSEEN_ORIGINS, *load_recipe(DEFAULT_RECIPE_PATH).holdout_origins}
    clips = (
        clip
        for name in (TRAINING_INDEX_FILE_NAME, VALIDATION_INDEX_FILE_NAME)
        for clip in load_clips(cache_directory / name)
    )
    return [
        AudioFile(item.origin, item.label, item.group, item.name, clip.seconds, clip.read_samples)
        for clip in clips
        if ((item := clip.recording).origin in held_out_origins) == held_out
    ]


def load_test_files(sounds_directory: Path) -> list[AudioFile]:
    def read_file(name: str) -> Float32Array:
        return soundfile.read(sounds_directory / name, dtype="float32")[0]

    return [
        AudioFile(
            row["origin"],
            row["label"],
            row["group"],
            row["file"],
            float(row["seconds"]),
            partial(read_file, row["file"]),
        )
        for row in read_table(sounds_directory / "manifest.csv")
        if row["split"] == "test"
    ]


class SceneRenderer:
    """Takes its rooms and its everyday sounds from `files`."""

    def __init__(self, files: Sequence[AudioFile], seed: int) -> None:
        self.random = np.random.default_rng(seed)
        responses = (file.read_samples() for file in files if file.label == ROOM_LABEL)
        self.rooms = [response[np.abs(response).argmax() :][:SAMPLE_RATE_HZ] for response in responses]
        self.rooms = [response / np.linalg.norm(response) for response in self.rooms]
        self._files = [file for file in files if file.label != ROOM_LABEL]
        # A large collection of one sound must not dominate, and homes are full of speech, music and kitchen sounds.
        counts, seconds = Counter(), Counter()
        for file in self._files:
            counts[file.origin, file.label] += 1
            seconds[file.origin, file.label] += file.seconds
        weights = [
            seconds[key] ** 0.6 / counts[key] * (3 if _COMMON_LABEL_PATTERN.search(key[1]) else 1)
            for key in ((file.origin, file.label) for file in self._files)
        ]
        self._cumulative_weights = np.cumsum(weights)

    def render_take(self, samples: Float32Array, room: Float32Array | None, has_interference: bool) -> Float32Array:
        """Return `samples` at a random level after LEAD_STEPS of room noise. Without `room`, they are dry."""
        lead_samples = LEAD_STEPS * STEP_SAMPLES + self.random.integers(STEP_SAMPLES)
        level_dbfs = self.random.uniform(-40, -14)
        scene = scale_to_level(_convolve(np.pad(_fade(samples), (lead_samples, 4 * STEP_SAMPLES)), room), level_dbfs)
        if has_interference:
            interference = _convolve(np.resize(self._draw_excerpt()[1], len(scene)), self._draw_room())
            scene += scale_to_level(interference, level_dbfs + _INTERFERENCE_DB)
        return self._add_noise_floor(scene)

    def render_everyday_scenes(self, hours: float) -> Iterator[tuple[Float32Array, list[AudioFile]]]:
        """Yield scenes of about a minute, in which sound never pauses for over a second, with each step's file."""
        remaining_samples = hours * 3600 * SAMPLE_RATE_HZ
        while remaining_samples > 0:
            parts, step_files = [], []
            while len(step_files) * STEP_SAMPLES < _SCENE_SAMPLES:
                file, samples = self._draw_excerpt()
                pause_samples = self.random.integers(1, 4) * STEP_SAMPLES + -len(samples) % STEP_SAMPLES
                parts.append(np.pad(scale_to_level(samples, self.random.uniform(-45, -15)), (0, pause_samples)))
                step_files += [file] * (len(parts[-1]) // STEP_SAMPLES)
            scene = _convolve(np.concatenate(parts), self._draw_room() if self.random.random() < 0.8 else None)
            remaining_samples -= len(scene)
            yield self._add_noise_floor(scene), step_files

    def _draw_room(self) -> Float32Array:
        return self.rooms[self.random.integers(len(self.rooms))]

    def _draw_excerpt(self) -> tuple[AudioFile, Float32Array]:
        file = self._files[
            np.searchsorted(self._cumulative_weights, self.random.uniform(0, self._cumulative_weights[-1]))
        ]
        samples = file.read_samples()
        start = self.random.integers(max(1, len(samples) - _MAX_EVERYDAY_SAMPLES))
        return file, _fade(samples[start : start + _MAX_EVERYDAY_SAMPLES])

    def _add_noise_floor(self, scene: Float32Array) -> Float32Array:
        noise = np.resize(np.roll(_NOISE_FLOOR, self.random.integers(len(_NOISE_FLOOR))), len(scene))
        return (scene + noise).astype(np.float32)


def _convolve(samples: Float32Array, room: Float32Array | None) -> Float32Array:
    return samples if room is None else oaconvolve(samples, room)[: len(samples)]


def _fade(samples: Float32Array) -> Float32Array:
    samples, ramp = samples.copy(), np.linspace(0, 1, min(80, len(samples)), dtype=np.float32)
    samples[: len(ramp)] *= ramp
    samples[len(samples) - len(ramp) :] *= ramp[::-1]
    return samples
