"""Simulates how devices deliver audio, and runs the result through the health monitor."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import STEP_SAMPLES, STEP_SECONDS, Float32Array
from edgeguard.detection.audio_health import AudioHealthMonitor
from edgeguard.detection.spectrum import compute_step_levels
from edgeguard.health import HealthCode
from edgeguard.sources.resampler import Capture, convert_to_blocks

G711_RATE_HZ = 8000


def quantize_samples(samples: NDArray[np.floating], bit_depth: int = 16) -> Float32Array:
    scale = 2 ** (bit_depth - 1)
    return (np.round(samples * scale).clip(-scale, scale - 1) / scale).astype(np.float32)


def apply_g711(samples: NDArray[np.floating], law: Literal["alaw", "mulaw"]) -> Float32Array:
    """Round `samples` to the nearest G.711 level. A-law has no zero; mu-law gives zeros within 4 LSB of it."""
    exponent, mantissa = np.divmod(np.arange(128), 16)
    if law == "alaw":
        magnitudes = np.where(exponent, (16 * mantissa + 264) * 2.0 ** (exponent - 1), 16 * mantissa + 8)
    else:
        magnitudes = (8 * mantissa + 132) * 2.0**exponent - 132
    levels = np.concatenate([-magnitudes[::-1], magnitudes]) / 32768
    return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, quantize_samples(samples))].astype(np.float32)


def apply_noise_gate(samples: Float32Array, frame_size: int, threshold_dbfs: float) -> Float32Array:
    """Set each frame whose RMS is below `threshold_dbfs` to zero."""
    frames = samples[: len(samples) // frame_size * frame_size].reshape(-1, frame_size)
    return (frames * (frames.std(axis=1, keepdims=True) >= 10 ** (threshold_dbfs / 20))).ravel()


def collect_fault_changes(
    samples: Float32Array, rate_hz: int, silence_is_fault: bool = True
) -> list[tuple[float, HealthCode | None]]:
    """Return the time and the code of each change of fault, for mono `samples`. A healthy source gives none."""
    monitor, pending = AudioHealthMonitor(silence_is_fault), np.empty(0, np.float32)
    captures = (Capture(rate_hz, samples[start : start + rate_hz, None]) for start in range(0, len(samples), rate_hz))
    changes, seconds, code = [], 0.0, None
    for block in convert_to_blocks(captures):
        monitor.statistics, pending = block.statistics, np.concatenate([pending, block.samples])
        steps, pending = np.split(pending, [len(pending) // STEP_SAMPLES * STEP_SAMPLES])
        for level_dbfs in compute_step_levels(steps):
            seconds += STEP_SECONDS
            for report in monitor.process_levels(np.array([level_dbfs])):
                if report.error_code != code:
                    code = report.error_code
                    changes.append((seconds, code))
    return changes
