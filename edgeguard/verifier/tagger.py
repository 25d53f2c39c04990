"""The interface between the verifier and its audio model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from edgeguard.audio_types import Float32Array


@dataclass(frozen=True)
class TaggerOutput:
    scores: Mapping[str, Mapping[str, float]]
    """Probabilities by label, then by fusion input name. The calibration file has a weight for each input name."""
    caption: str | None = None
    """A sentence that describes the audio. If None, the text models do not run."""


class AudioTagger(Protocol):
    def predict_scores(self, samples: Float32Array, labels: Collection[str]) -> TaggerOutput:
        """Score `labels` at the end of `samples`, which is up to 5.12 s of mono audio at SAMPLE_RATE_HZ."""
