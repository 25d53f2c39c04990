"""Audio-visual late fusion: the mean of the audio and visual scores, weighted by each sensor's quality."""

import numpy as np

from edgeguard.audio_types import STEP_SECONDS
from edgeguard.config.camera import CameraSettings
from edgeguard.detection.smoothing import compute_ema_alpha

_NOISE_FLOOR_TIME_CONSTANT_SECONDS = 30.0
"""Long enough that a scream or a passing siren does not raise the noise floor estimate."""
_MIN_NOISE_FLOOR_DBFS = -70.0
_ZERO_QUALITY_MARGIN_DB = 20.0
_AUDIO_TIMEOUT_SECONDS = 1.0


class AudioScoreEnvelope:
    """The audio score, with instant attack and slow decay, because faces react only after a sound."""

    def __init__(self, settings: CameraSettings) -> None:
        self._settings = settings
        self._noise_floor_dbfs = _MIN_NOISE_FLOOR_DBFS
        self._seconds_since_audio = 0.0
        self.score = 0.0

    @property
    def quality(self) -> float:
        """Falls from 1 to 0 as the noise floor rises from `noisy_dbfs` to _ZERO_QUALITY_MARGIN_DB above it."""
        excess_db = self._noise_floor_dbfs - self._settings.noisy_dbfs
        return float(np.interp(excess_db, [0, _ZERO_QUALITY_MARGIN_DB], [1, 0]))

    def process_step(self, step_score: float, level_dbfs: float) -> None:
        self._seconds_since_audio = 0.0
        self.score = max(step_score, self._compute_decayed_score(STEP_SECONDS))
        alpha = compute_ema_alpha(STEP_SECONDS, _NOISE_FLOOR_TIME_CONSTANT_SECONDS)
        smoothed_dbfs = self._noise_floor_dbfs + alpha * (level_dbfs - self._noise_floor_dbfs)
        self._noise_floor_dbfs = max(_MIN_NOISE_FLOOR_DBFS, min(level_dbfs, smoothed_dbfs))

    def advance_time(self, elapsed_seconds: float) -> None:
        """Decay the score on the camera's clock once audio has timed out, so that a failed microphone scores 0."""
        self._seconds_since_audio += elapsed_seconds
        overdue_seconds = max(0.0, self._seconds_since_audio - _AUDIO_TIMEOUT_SECONDS)
        self.score = self._compute_decayed_score(min(elapsed_seconds, overdue_seconds))

    def _compute_decayed_score(self, elapsed_seconds: float) -> float:
        if not elapsed_seconds:
            return self.score
        return self.score * (1 - compute_ema_alpha(elapsed_seconds, self._settings.sound_seconds))


def fuse_modalities(
    audio: AudioScoreEnvelope, visual_score: float, image_quality: float, settings: CameraSettings
) -> tuple[float, bool]:
    """Return the fused score, and whether each modality's score times its quality reaches `min_modality_score`."""
    audio_weight, visual_weight = settings.sound_weight * audio.quality, (1 - settings.sound_weight) * image_quality
    total_weight = audio_weight + visual_weight
    fused_score = (audio_weight * audio.score + visual_weight * visual_score) / total_weight if total_weight else 0.0
    return fused_score, min(audio.score * audio.quality, visual_score * image_quality) >= settings.min_modality_score
