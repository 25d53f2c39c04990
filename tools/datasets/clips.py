"""Audio clips, and the cache that stores them decoded."""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import FRAME_SAMPLES, SAMPLE_RATE_HZ, Float32Array

ROOM_LABEL = "room"
"""The source label of a room impulse response."""
UNLABELED = "mixed"
"""The source label of clips that may contain any sound, including a trained label."""
TRAINING_INDEX_FILE_NAME = "train.clips"
VALIDATION_INDEX_FILE_NAME = "validation.clips"
TAG_OFFSET_SAMPLES = 2048
"""The silence before a clip in its first hop. YAMNet's window omits the start of a hop, where many clips have their
transient."""


@dataclass(frozen=True)
class Recording:
    """The metadata of one audio file of a source."""

    name: str
    origin: str
    label: str
    """The source's label, which need not be in the registry."""
    group: str
    """The recording session or speaker. A group is never divided between training and validation."""
    split: str
    is_weakly_labeled: bool
    """True for the rows of sources.csv, whose labels come from directory and file names."""


@dataclass(frozen=True, eq=False)
class Clip:
    recording: Recording
    pcm_path: Path
    """A file of concatenated clips, as mono int16 samples at 16 kHz."""
    start_sample: int
    sample_count: int
    tags: NDArray[np.uint8]
    """YAMNet's AudioSet scores times 256, with shape (hops, classes)."""
    embeddings: NDArray[np.uint8]
    """YAMNet's embeddings, with shape (hops, width), rotated so that the loudest hop is first."""

    @property
    def seconds(self) -> float:
        return self.sample_count / SAMPLE_RATE_HZ

    def read_samples(self, offset: int = 0, max_samples: int | None = None) -> Float32Array:
        samples = _map_pcm_file(self.pcm_path)[self.start_sample : self.start_sample + self.sample_count]
        return samples[offset:][:max_samples] * np.float32(1 / 32768)


def compute_frame_energies(samples: Float32Array) -> Float32Array:
    """Return the mean square of each frame of FRAME_SAMPLES. The last frame is zero-padded."""
    frames = np.pad(samples, (0, -len(samples) % FRAME_SAMPLES)).reshape(-1, FRAME_SAMPLES)
    energies: Float32Array = np.einsum("ij,ij->i", frames, frames) / FRAME_SAMPLES
    return energies


def save_clips(clips: Iterable[Clip], path: Path) -> None:
    temporary_path = path.with_suffix(".partial")
    temporary_path.write_bytes(pickle.dumps(list(clips)))
    temporary_path.replace(path)


def load_clips(path: Path) -> list[Clip]:
    clips: list[Clip] = pickle.loads(path.read_bytes())
    return clips


@cache
def _map_pcm_file(path: Path) -> NDArray[np.int16]:
    return np.asarray(np.memmap(path, np.int16, "r"))
