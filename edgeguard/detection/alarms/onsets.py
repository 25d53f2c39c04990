"""Finds sounds that start after a pause, at the resolution of a step. This cheap search dismisses most audio."""

from dataclasses import dataclass

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.detection.alarms.spectrogram import COLUMN_COUNT, MIN_POWER, RowBuffer

_MIN_NOVELTY_FRACTION = 0.2
_RISE_RATIO = 4
_MAX_POWER_RATIO = 16
_MIN_COMMON_FRACTION = 0.4


@dataclass(frozen=True)
class Onset:
    """A sound that starts near the beginning of step `step_index`. Adjacent steps may report the same sound."""

    step_index: int
    novelty: Float32Array
    """(COLUMN_COUNT,): the power that this step and the next add to that of the pause."""
    power: float
    """The sum of `novelty`."""
    column: int
    """The strongest column of `novelty`."""


def measure_overlap(onset: Onset, other: Onset) -> float:
    """Return the power that both onsets have in common, as a fraction of the stronger one's."""
    return float(np.minimum(onset.novelty, other.novelty).sum()) / max(onset.power, other.power)


def find_common_spectrum(onset: Onset, other: Onset) -> Float32Array | None:
    """Return what both onsets' normalized spectra have in common, or None if they are different sounds.

    A piezo sounder's pitch wanders by a few Hz, which in a room changes its level by up to 12 dB.
    """
    if not 1 / _MAX_POWER_RATIO <= onset.power / other.power <= _MAX_POWER_RATIO:
        return None
    common = np.minimum(onset.novelty, other.novelty * np.float32(onset.power / other.power))
    return common if common.sum() >= _MIN_COMMON_FRACTION * onset.power else None


class OnsetFinder:
    def __init__(self, max_block_steps: int) -> None:
        self._step_power = RowBuffer(4, max_block_steps, (COLUMN_COUNT,), np.float32)

    def find_onsets(self, step_power: Float32Array, first_step_index: int) -> dict[int, Onset]:
        """Return the onsets by the index of the step that completes them, which is the step after their own."""
        power = self._step_power.append_rows(step_power)
        pairs = power[:-1] + power[1:]
        current, previous = pairs[3:], pairs[:-3]
        novelty = np.maximum(current - _RISE_RATIO * previous, 0)
        totals = novelty.sum(axis=1)
        rows = np.flatnonzero(totals > _MIN_NOVELTY_FRACTION * current.sum(axis=1) + MIN_POWER)
        powers, columns = totals.tolist(), novelty.argmax(axis=1).tolist()
        return {
            first_step_index + row: Onset(first_step_index + row - 1, novelty[row].copy(), powers[row], columns[row])
            for row in rows.tolist()
        }
