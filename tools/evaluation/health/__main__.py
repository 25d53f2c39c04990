"""Counts false dead-microphone reports on real background recordings, delivered as real devices would.

Usage: python -m tools.evaluation.health SOUNDS_DIRECTORY. The directory holds a manifest.csv; only `train` is read.
"""

import argparse
import csv
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, Float32Array
from edgeguard.detection.spectrum import compute_step_levels
from tools.evaluation.health.simulation import (
    G711_RATE_HZ,
    apply_g711,
    apply_noise_gate,
    collect_fault_changes,
    quantize_samples,
)

LEVELS_DBFS = (-50, -60, -72, -80, -90)
TRIAL_SECONDS = 60
_MIN_CLIP_SECONDS = 3.5
_MAX_LEVEL_RANGE_DB = 10
# Quieter clips are digital silence, or the codec's rendering of it.
_MIN_CLIP_DBFS = -90


def apply_camera_gate(samples: Float32Array) -> Float32Array:
    return apply_g711(apply_noise_gate(samples, G711_RATE_HZ // 50, -60), "mulaw")


# Name: the sample rate, the conversion, and the value of zeros_are_deafness.
DEVICES: dict[str, tuple[int, Callable[[Float32Array], Float32Array], bool]] = {
    "16-bit, 48 kHz": (48_000, quantize_samples, True),
    "16-bit, 16 kHz": (SAMPLE_RATE_HZ, quantize_samples, True),
    "24-bit, 16 kHz": (SAMPLE_RATE_HZ, lambda samples: quantize_samples(samples, 24), True),
    "G.711 A-law": (G711_RATE_HZ, lambda samples: apply_g711(samples, "alaw"), True),
    "G.711 mu-law": (G711_RATE_HZ, lambda samples: apply_g711(samples, "mulaw"), True),
    "G.711 A-law, zeros allowed": (G711_RATE_HZ, lambda samples: apply_g711(samples, "alaw"), False),
    "G.711 mu-law, zeros allowed": (G711_RATE_HZ, lambda samples: apply_g711(samples, "mulaw"), False),
    "Gate at -60 dBFS": (G711_RATE_HZ, apply_camera_gate, True),
    "Gate at -60 dBFS, zeros allowed": (G711_RATE_HZ, apply_camera_gate, False),
}


def read_steady_clips(directory: Path) -> Iterator[tuple[float, str, Float32Array]]:
    """Yield the level, the group and the samples of each everyday clip whose level hardly varies."""
    with (directory / "manifest.csv").open(newline="") as manifest:
        rows = [row for row in csv.DictReader(manifest) if (row["kind"], row["split"]) == ("everyday", "train")]
    for row in {row["group"]: row for row in rows if float(row["seconds"]) >= _MIN_CLIP_SECONDS}.values():
        samples = soundfile.read(directory / row["file"], 5 * SAMPLE_RATE_HZ, dtype="float32")[0]
        levels = compute_step_levels(samples[: len(samples) // STEP_SAMPLES * STEP_SAMPLES])
        if np.ptp(levels) <= _MAX_LEVEL_RANGE_DB and levels.min() > _MIN_CLIP_DBFS:
            yield float(levels.mean()), row["group"], samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sounds_directory", type=Path)
    parser.add_argument("--clip-count", type=int, default=40)
    arguments = parser.parse_args()
    clips = sorted(read_steady_clips(arguments.sounds_directory), key=lambda clip: clip[0])[: arguments.clip_count]
    print(f"{len(clips)} clips, recorded at {clips[0][0]:.0f} to {clips[-1][0]:.0f} dBFS. Clips reported as faulty:")
    for name, (rate_hz, convert, silence_is_fault) in DEVICES.items():
        resampled = [soxr.resample(samples - samples.mean(), SAMPLE_RATE_HZ, rate_hz) for _, _, samples in clips]
        for level_dbfs in LEVELS_DBFS:
            first_codes: Counter[str] = Counter()
            for samples in resampled:
                looped = np.resize(convert(samples / samples.std() * 10 ** (level_dbfs / 20)), TRIAL_SECONDS * rate_hz)
                first_codes.update(
                    str(code) for _, code in collect_fault_changes(looped, rate_hz, silence_is_fault)[:1]
                )
            print(f"{name}, {level_dbfs} dBFS: {first_codes.total()} {dict(first_codes) or ''}", flush=True)


if __name__ == "__main__":
    main()
