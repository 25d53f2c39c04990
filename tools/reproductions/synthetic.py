"""Synthetic clips in the layout of the official datasets, for `--quick`. Metrics on them are meaningless."""

import csv
import itertools
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.sources import synthetic as synthesis
from tools.reproductions import windowing
from tools.training.audio import synthetic

_ESC50_CLASSES = ("siren", "car_horn", "wind", "clock_alarm", "washing_machine")
_URBANSOUND_CLASSES = ("siren", "car_horn", "gun_shot", "air_conditioner", "engine_idling", "drilling")
_SCREAM_COUNT = 5


def write_datasets(directory: Path) -> tuple[Path, Path, Path]:
    """Return the directories of ESC-50, UrbanSound8K and the screams."""
    esc50, urbansound, screams = directory / "ESC-50", directory / "UrbanSound8K", directory / "screams"
    random, ids = np.random.default_rng(0), itertools.count(1)
    rows = [
        {"filename": f"{fold}-{number}-A.wav", "fold": fold, "category": class_name, "src_file": number}
        for (fold, class_name), number in zip(itertools.product(range(1, 6), _ESC50_CLASSES), ids, strict=False)
    ]
    _write_table(esc50 / "meta/esc50.csv", rows)
    for row in rows:
        _write_clip(esc50 / "audio" / row["filename"], row["category"], 5, random)
    rows = [
        {"slice_file_name": f"{number}-0.wav", "fsID": number, "fold": fold, "class": class_name}
        for (fold, class_name, _), number in zip(
            itertools.product(range(1, 4), _URBANSOUND_CLASSES, range(3)), ids, strict=False
        )
    ]
    _write_table(urbansound / "metadata/UrbanSound8K.csv", rows)
    for row in rows:
        _write_clip(urbansound / f"audio/fold{row['fold']}" / row["slice_file_name"], row["class"], 4, random)
    for number in range(_SCREAM_COUNT):
        _write_clip(screams / f"{number}.wav", "scream", 10, random)
    return esc50, urbansound, screams


def _synthesize_clip(class_name: str, random: Generator) -> Float32Array:
    match class_name:
        case "siren":
            return synthetic.synthesize_siren(random)
        case "car_horn":
            return synthesis.synthesize_beeps(random.uniform(350, 500), [random.uniform(0.3, 1), 0.2] * 2)
        case "scream":
            return synthesis.synthesize_beeps(random.uniform(1000, 1400), [random.uniform(1, 2)])
        case "gun_shot":
            return random.standard_normal(SAMPLE_RATE_HZ) * np.logspace(0, -random.uniform(4, 8), SAMPLE_RATE_HZ)
        case "clock_alarm":
            return synthetic.synthesize_beeps(random)
        case "drilling" | "washing_machine":
            return synthetic.synthesize_interference(random)
    return synthesis.synthesize_room_noise(5, seed=random.integers(1 << 30))


def _write_clip(path: Path, class_name: str, seconds: int, random: Generator) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(
        path,
        windowing.normalize_peak(windowing.fit_length(_synthesize_clip(class_name, random), seconds * SAMPLE_RATE_HZ))
        / 2,
        SAMPLE_RATE_HZ,
    )


def _write_table(path: Path, rows: list[dict[str, object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
