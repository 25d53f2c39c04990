"""Build scenes from the corpus: each source's clips near the microphone, far from it, and through a camera.

A file holds the clips of one source, so that cross-validation can leave out whole sources.
"""

import csv
import itertools
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import signal
from tqdm import tqdm

from edgeguard.audio_types import FRAME_SAMPLES, SAMPLE_RATE_HZ, Float32Array
from edgeguard.labels import load_registry
from tools.datasets.clips import ROOM_LABEL, UNLABELED, Clip, compute_frame_energies
from tools.datasets.pseudo_labels import get_default_labels
from tools.datasets.sources import hash_to_fraction, read_table
from tools.datasets.splits import is_validation_group
from tools.training.audio.augmentation import apply_g711, scale_to_level

CONDITIONS = ("near", "far", "camera")
CLASSIFIER_ORIGINS_PATH = Path(__file__).with_name("classifier_origins.txt")
"""The sources that the classifier trained on, one per line."""

# The values of the column `novelty`: what the classifier has not trained on.
NEW_SOURCE, NEW_RECORDING, NOTHING_NEW = "source", "recording", "none"

# These are neither examples of a label nor fair negatives.
_AMBIGUOUS_LABELS = {UNLABELED, "alarm", "fire_bell", "car_alarm", "explosion", "fireworks", "adult_crying", "shouting"}
_MAX_CLIP_SAMPLES = 10 * SAMPLE_RATE_HZ
_MAX_FILE_SAMPLES = 900 * SAMPLE_RATE_HZ
_SEPARATOR_SAMPLES = 3 * SAMPLE_RATE_HZ
# For each source and label. The first value is for clips that the classifier trained on, which only train the head.
_MAX_EVENT_COUNTS = (50, 100)
_MAX_NEGATIVE_SECONDS = (150, 1200)
_NARROWBAND_PROBABILITY = 0.25


class SceneWriter:
    def __init__(self, clips: Sequence[Clip], directory: Path) -> None:
        registry = load_registry()
        self._directory, self._default_labels = directory, get_default_labels(registry)
        self._classifier_origins = set(CLASSIFIER_ORIGINS_PATH.read_text().split())
        self._group_sizes = Counter(clip.recording.group for clip in clips)
        self._rooms = [clip for clip in clips if clip.recording.label == ROOM_LABEL]
        self._clips = [clip for clip in clips if clip.recording.label not in {ROOM_LABEL, *_AMBIGUOUS_LABELS}]
        self._backgrounds = [
            clip
            for clip in self._clips
            if not clip.recording.is_weakly_labeled and clip.recording.label not in registry.model_labels
        ]
        noise = signal.lfilter([1], [1, -0.85], np.random.default_rng(0).standard_normal(60 * SAMPLE_RATE_HZ))
        self._noise = (noise / noise.std()).astype(np.float32)

    def write_scenes(self) -> None:
        """Write the sources that are not in the directory yet, and then truth.csv."""
        self._directory.mkdir(parents=True, exist_ok=True)
        clips_by_origin = defaultdict(list)
        for clip in self._clips:
            clips_by_origin[clip.recording.origin].append(clip)
        rows = []
        for origin, clips in tqdm(sorted(clips_by_origin.items()), disable=None):
            path = self._directory / (re.sub(r"[^\w-]", "_", origin) + ".csv")
            if not path.exists():
                self._random = np.random.default_rng(zlib.crc32(origin.encode()))
                playlists = self._build_playlists(clips).items()
                _write_table(
                    [row for name, playlist in playlists for row in self._write_files(path.stem, name, playlist)], path
                )
            names = {clip.recording.name for clip in clips}
            rows += [row for row in read_table(path) if row["name"] in names]
        _write_table(rows, self._directory / "truth.csv")

    def _get_novelty(self, clip: Clip) -> str:
        group = clip.recording.group
        if clip.recording.origin not in self._classifier_origins:
            return NEW_SOURCE
        return NEW_RECORDING if is_validation_group(group, self._group_sizes[group]) else NOTHING_NEW

    def _build_playlists(self, clips: list[Clip]) -> dict[str, list[Clip]]:
        """A new event is played in every condition. Any other clip is played in two, or in one if it is not new."""
        playlists: dict[str, list[Clip]] = {condition: [] for condition in CONDITIONS}
        totals: dict[tuple[str, bool], float] = defaultdict(float)
        for clip in sorted(clips, key=lambda clip: hash_to_fraction(clip.recording.name)):
            label, is_new = clip.recording.label, self._get_novelty(clip) != NOTHING_NEW
            is_event = label in self._default_labels
            totals[label, is_new] += 1 if is_event else min(clip.sample_count, _MAX_CLIP_SAMPLES) / SAMPLE_RATE_HZ
            if totals[label, is_new] <= (_MAX_EVENT_COUNTS if is_event else _MAX_NEGATIVE_SECONDS)[is_new]:
                for condition in self._random.choice(CONDITIONS, 1 + is_new + is_event, replace=False):
                    playlists[condition].append(clip)
        return playlists

    def _write_files(self, stem: str, condition: str, clips: list[Clip]) -> Iterator[dict[str, object]]:
        for index in itertools.count():
            if not clips:
                return
            name, parts, end = f"{stem}-{condition}-{index}.wav", [], 0
            while clips and end < _MAX_FILE_SAMPLES:
                clip = clips.pop()
                recording, samples = clip.recording, self._read_excerpt(clip)
                # An event follows another sound, and the next clip starts after the event's last possible alert.
                before, after = ([], [])
                if recording.label in self._default_labels:
                    before = [self._simulate_distance(self._draw_background(_SEPARATOR_SAMPLES), condition)]
                    after = [np.zeros(SAMPLE_RATE_HZ * 3 // 2, np.float32)]
                parts += [*before, self._simulate_distance(samples, condition), *after]
                start = end + sum(map(len, before))
                end = start + len(samples) + sum(map(len, after))
                energies = compute_frame_energies(samples)
                onset = start + int(np.argmax(energies > energies.max() / 100)) * FRAME_SAMPLES
                times = {"start": start, "onset": onset, "end": start + len(samples)}
                yield {
                    "file": name,
                    **{key: round(value / SAMPLE_RATE_HZ, 2) for key, value in times.items()},
                    **{key: getattr(recording, key) for key in ("label", "group", "origin", "name")},
                    "condition": condition,
                    "novelty": self._get_novelty(clip),
                }
            samples = np.concatenate(parts)
            samples += np.resize(self._noise, len(samples)) * np.float32(10 ** (self._random.uniform(-72, -62) / 20))
            samples = apply_g711(samples) if condition == "camera" else samples
            soundfile.write(self._directory / name, samples.clip(-1, 1), SAMPLE_RATE_HZ)

    def _read_excerpt(self, clip: Clip) -> Float32Array:
        """Return the part of `clip` around its loudest frame, followed by a pause."""
        samples = clip.read_samples(0, 6 * _MAX_CLIP_SAMPLES)
        start = int(compute_frame_energies(samples).argmax()) * FRAME_SAMPLES - _MAX_CLIP_SAMPLES // 2
        samples = samples[max(0, min(start, len(samples) - _MAX_CLIP_SAMPLES)) :][:_MAX_CLIP_SAMPLES]
        # Many events were recorded at 8 kHz, so bandwidth must not identify a label.
        if self._random.random() < _NARROWBAND_PROBABILITY:
            samples = soxr.resample(soxr.resample(samples, SAMPLE_RATE_HZ, 8000), 8000, SAMPLE_RATE_HZ)
        return np.pad(_fade_edges(samples), (0, int(self._random.uniform(0.2, 1.4) * SAMPLE_RATE_HZ)))

    def _draw_background(self, sample_count: int) -> Float32Array:
        clip = self._backgrounds[self._random.integers(len(self._backgrounds))]
        return _fade_edges(np.resize(_fade_edges(clip.read_samples(0, sample_count)), sample_count))

    def _simulate_distance(self, samples: Float32Array, condition: str) -> Float32Array:
        random = self._random
        if condition != "far":
            return scale_to_level(samples, random.uniform(-30, -10))
        response = self._rooms[random.integers(len(self._rooms))].read_samples()
        response = response[np.abs(response).argmax() :][: SAMPLE_RATE_HZ * 3 // 2]
        mixture = scale_to_level(signal.fftconvolve(samples, response)[: len(samples)], 0)
        mixture += scale_to_level(self._draw_background(len(samples)), random.uniform(-15, -6))
        return mixture * np.float32(10 ** (random.uniform(-40, -22) / 20))


def _fade_edges(samples: Float32Array) -> Float32Array:
    """Fade `samples` in and out over 5 ms, in place, so that a cut is not a click."""
    ramp = np.linspace(0, 1, min(80, len(samples)), dtype=np.float32)
    samples[: len(ramp)] *= ramp
    samples[::-1][: len(ramp)] *= ramp
    return samples


def _write_table(rows: Sequence[dict[str, object]], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
