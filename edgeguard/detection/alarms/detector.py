"""The streaming detector: runs the matchers, and turns their matches into a score for each step."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from edgeguard.audio_types import FRAMES_PER_STEP, Float32Array
from edgeguard.detection.alarms.episodes import Episode
from edgeguard.detection.alarms.onsets import OnsetFinder
from edgeguard.detection.alarms.periodicity import PitchTrack
from edgeguard.detection.alarms.persistent import PersistentSoundMatcher
from edgeguard.detection.alarms.pulse_groups import PulseGroupMatcher
from edgeguard.detection.alarms.signals import CO_ALARM, LOW_BATTERY_CHIRP, SMOKE_ALARM, Match, SoundKind
from edgeguard.detection.alarms.spectrogram import BINS, COLUMN_COUNT, PRE_EMPHASIS, RowBuffer
from edgeguard.detection.detector import Prediction
from edgeguard.detection.spectrum import AudioFeatures

WINDOW_STEPS = 44
"""The length of the spectrogram that the matchers see: 11.3 s."""

_WINDOW_FRAMES = WINDOW_STEPS * FRAMES_PER_STEP
_MAX_CHUNK_STEPS = 24
_ASSESSMENT_INTERVAL_STEPS = 4


@dataclass(frozen=True)
class AlarmPrediction(Prediction):
    kinds: tuple[SoundKind, ...] = field(kw_only=True)
    """One for each step, for `ClassifierGate`."""
    new_sources: frozenset[tuple[int, str]] = frozenset()
    """The step indices and labels at which an alarm is recognized that differs from those just before it."""


class AlarmDetector:
    """A `Detector` of smoke, fire and CO alarms, and of their low-battery chirps."""

    name = "cadence"
    labels: tuple[str, ...] = (SMOKE_ALARM, CO_ALARM, LOW_BATTERY_CHIRP)

    def __init__(self) -> None:
        max_new_frames = _MAX_CHUNK_STEPS * FRAMES_PER_STEP
        self._power = RowBuffer(_WINDOW_FRAMES, max_new_frames, (COLUMN_COUNT,), np.float32)
        self._peak_columns = RowBuffer(_WINDOW_FRAMES, max_new_frames, (), np.uint8)
        self._peak_power = RowBuffer(_WINDOW_FRAMES, max_new_frames, (), np.float32)
        self._total_power = RowBuffer(_WINDOW_FRAMES, max_new_frames, (), np.float32)
        self._onset_finder = OnsetFinder(_MAX_CHUNK_STEPS)
        self._pulse_groups = PulseGroupMatcher()
        self._persistent_sounds = PersistentSoundMatcher()
        self._episodes = {label: Episode() for label in self.labels}
        self._kind = SoundKind.SPARSE
        self._step_index = 0

    def predict(self, features: AudioFeatures) -> AlarmPrediction:
        """Score the next steps of the stream. Only `features.power` is read."""
        if features.power.ndim != 2 or len(features.power) % FRAMES_PER_STEP:
            raise ValueError(f"features.power has shape {features.power.shape}, but must hold whole steps of frames.")
        step_count = len(features.power) // FRAMES_PER_STEP
        scores = np.zeros((step_count, len(self.labels)), np.float32)
        descriptions, new_sources, kinds = {}, set(), []
        for row, matches in enumerate(self._match_steps(features.power)):
            for match in matches:
                for label in match.signal.raised_labels:
                    if self._episodes[label].add_match(match, self._step_index):
                        new_sources.add((row, label))
            for column, (label, episode) in enumerate(self._episodes.items()):
                if self._step_index < episode.end_step_index:
                    scores[row, column], descriptions[row, label] = episode.score, episode.description
            kinds.append(self._get_kind())
        return AlarmPrediction(
            scores, descriptions=descriptions, kinds=tuple(kinds), new_sources=frozenset(new_sources)
        )

    def _get_kind(self) -> SoundKind:
        if self._step_index < self._episodes[SMOKE_ALARM].end_step_index:
            return SoundKind.EXPLAINED
        return SoundKind.SPARSE if self._episodes[CO_ALARM].is_recent(self._step_index) else self._kind

    def _match_steps(self, full_power: Float32Array) -> Iterator[list[Match]]:
        """Yield the matches of each step of `full_power`, while `_step_index` is that step's."""
        for start in range(0, len(full_power), _MAX_CHUNK_STEPS * FRAMES_PER_STEP):
            chunk = full_power[start : start + _MAX_CHUNK_STEPS * FRAMES_PER_STEP, BINS] * PRE_EMPHASIS
            columns = chunk.argmax(axis=1)
            power = self._power.append_rows(chunk)
            peak_columns = self._peak_columns.append_rows(columns.astype(np.uint8))
            peak_power = self._peak_power.append_rows(chunk[np.arange(len(chunk)), columns])
            total_power = self._total_power.append_rows(chunk.sum(axis=1))
            step_power = chunk.reshape(-1, FRAMES_PER_STEP, COLUMN_COUNT).sum(axis=1)
            onsets = self._onset_finder.find_onsets(step_power, self._step_index)
            for first_frame in range(FRAMES_PER_STEP, len(chunk) + 1, FRAMES_PER_STEP):
                window = slice(first_frame, first_frame + _WINDOW_FRAMES)
                matches = self._pulse_groups.match_step(self._step_index, onsets.get(self._step_index), power[window])
                if self._step_index % _ASSESSMENT_INTERVAL_STEPS == 0:
                    track = PitchTrack(peak_columns[window], peak_power[window], total_power[window])
                    assessment = self._persistent_sounds.assess_window(power[window], track)
                    self._kind = assessment.kind
                    matches += [assessment.match] if assessment.match else []
                yield matches
                self._step_index += 1
