"""The sound classifier: the waveform model and the MFCC model, with their calibration."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.detection.detector import CLASSIFIER_NAME, Prediction
from edgeguard.detection.spectrum import AudioFeatures
from edgeguard.errors import ModelError
from edgeguard.inference.features import MfccFeatures, WaveformFeatures, compute_mel_levels
from edgeguard.inference.litert import StreamingModel
from edgeguard.labels import MANIFEST_FILE_NAME, MODEL_DIRECTORY, load_manifest, load_registry

CALIBRATION_FILE_NAME = "calibration.json"


class LabelCalibration(msgspec.Struct, frozen=True):
    """One label's entry in calibration.json. A threshold is the logit that scores 0.5."""

    waveform_weight: float = msgspec.field(name="waveform_share")
    fused_threshold: float = msgspec.field(name="fused")
    waveform_threshold: float = msgspec.field(name="waveform")
    mfcc_threshold: float = msgspec.field(name="mfcc")


_CALIBRATION_DECODER = msgspec.json.Decoder(dict[str, LabelCalibration])


@dataclass(frozen=True)
class Logits:
    """The models' uncalibrated outputs, with one row per step."""

    waveform: Float32Array
    mfcc: Float32Array
    embedding: Float32Array


class AudioModels:
    """Runs both models on one stream. Raises ModelError if either does not match the manifest."""

    def __init__(self, model_directory: Path = MODEL_DIRECTORY) -> None:
        self.labels = load_registry(model_directory).model_labels
        self._waveform_model = self._load_model(model_directory / "waveform.tflite")
        self._mfcc_model = self._load_model(path := model_directory / "mfcc.tflite")
        if (version := self._mfcc_model.embedding_version) != (
            expected := load_manifest(model_directory).embedding_version
        ):
            raise ModelError(
                f"{path} has the embedding version {version!r}, but {MANIFEST_FILE_NAME} has {expected!r}."
            )
        self._waveform_features, self._mfcc_features = WaveformFeatures(), MfccFeatures()
        self._previous_sample: Float32Array | None = None

    def _load_model(self, path: Path) -> StreamingModel:
        model = StreamingModel(path)
        if model.labels != self.labels:
            raise ModelError(
                f"{path} has the labels [{', '.join(model.labels)}], "
                f"but the trained labels in {MANIFEST_FILE_NAME} are [{', '.join(self.labels)}]."
            )
        return model

    def predict_logits(self, features: AudioFeatures) -> Logits:
        samples = features.samples
        previous_sample = samples[:1] if self._previous_sample is None else self._previous_sample
        self._previous_sample = samples[-1:].copy()
        waveform, _ = self._waveform_model.run_inference(
            self._waveform_features.extract_inputs(np.concatenate([previous_sample, samples]))
        )
        mfcc, embedding = self._mfcc_model.run_inference(
            self._mfcc_features.extract_inputs(compute_mel_levels(features.power))
        )
        return Logits(waveform, mfcc, embedding)


class SoundClassifier:
    """The `Detector` of the trained labels."""

    name = CLASSIFIER_NAME

    def __init__(self, model_directory: Path = MODEL_DIRECTORY) -> None:
        self._models = AudioModels(model_directory)
        self.labels = self._models.labels
        table = _load_calibration(model_directory / CALIBRATION_FILE_NAME, self.labels)
        self._waveform_weights, self._fused_thresholds, self._waveform_thresholds, self._mfcc_thresholds = table.T

    def predict(self, features: AudioFeatures) -> Prediction:
        logits = self._models.predict_logits(features)
        return Prediction(
            _apply_sigmoid(fuse_logits(logits.waveform, logits.mfcc, self._waveform_weights) - self._fused_thresholds),
            component_scores={
                "waveform": _apply_sigmoid(logits.waveform - self._waveform_thresholds),
                "mfcc": _apply_sigmoid(logits.mfcc - self._mfcc_thresholds),
            },
            embedding=logits.embedding,
        )


def _load_calibration(path: Path, labels: tuple[str, ...]) -> Float32Array:
    """Return one row of `LabelCalibration` fields for each of `labels`."""
    try:
        calibration = _CALIBRATION_DECODER.decode(path.read_bytes())
    except (OSError, msgspec.DecodeError) as error:
        raise ModelError(f"cannot read {path}: {error}. Reinstall edgeguard.") from error
    if missing := [label for label in labels if label not in calibration]:
        raise ModelError(f"{path} has no entry for {', '.join(missing)}. Calibrate the models again.")
    return np.array([msgspec.structs.astuple(calibration[label]) for label in labels], np.float32)


def fuse_logits(waveform: Float32Array, mfcc: Float32Array, waveform_weight: Float32Array | float) -> Float32Array:
    """Return the weighted mean of the two models' logits."""
    return mfcc + (waveform - mfcc) * np.float32(waveform_weight)


def _apply_sigmoid(logits: Float32Array) -> Float32Array:
    return np.asarray(1 / (1 + np.exp(-logits)), np.float32)
