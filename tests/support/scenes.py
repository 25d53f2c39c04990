"""Scripted scenes for the real analyzer and pipeline. Only the models are fakes: a face is a colored square."""

import itertools

import cv2
import msgspec
import numpy as np

from edgeguard.audio_types import STEP_SAMPLES, STEP_SECONDS
from edgeguard.config.camera import CameraSettings
from edgeguard.detection.pipeline import Pipeline
from edgeguard.events import AlertEnded, AlertStarted, AudioBlock
from edgeguard.health import CameraHealth
from edgeguard.video_types import CameraScores, Frame
from edgeguard.vision.analyzer import FrameAnalyzer, VisionModels
from edgeguard.vision.expressions import EXPRESSIONS, ExpressionClassifier
from edgeguard.vision.face_detector import Detections, FaceDetector
from tests.support.mock_models import FRONTAL_LANDMARKS
from tests.support.pipeline import DEFAULT_RULES, REGISTRY, ScriptedClassifier

WIDTH, HEIGHT = 640, 480
_COLORS = {name: (255, 60 + 30 * index, 0) for index, name in enumerate(EXPRESSIONS)}
_GRAY_LEVELS = np.array([cv2.cvtColor(np.uint8([[color]]), cv2.COLOR_BGR2GRAY).item() for color in _COLORS.values()])


class FakeFaceDetector(FaceDetector):
    """Detects each region whose blue channel is saturated."""

    def __init__(self):
        self.call_count = 0

    def detect_faces(self, image, min_score, scale=1.0):
        self.call_count += 1
        boxes = np.float32(cv2.connectedComponentsWithStats(np.uint8(image[..., 0] == 255))[2][1:, :4])
        landmarks = boxes[:, None, :2] + np.float32(FRONTAL_LANDMARKS) * boxes[:, None, 2:]
        return Detections(boxes, landmarks, np.full(len(boxes), 0.9))


class FakeExpressionClassifier(ExpressionClassifier):
    """Classifies a crop by the gray level of its center."""

    def __init__(self):
        self.crop_count = 0

    def predict_probabilities(self, crops):
        self.crop_count += len(crops)
        class_indices = [np.abs(_GRAY_LEVELS - crop[24, 24]).argmin() for crop in crops]
        return np.eye(len(EXPRESSIONS), dtype=np.float32)[class_indices]


class FakeVisionModels(VisionModels):
    def __init__(self):
        self.face_detector, self.expression_classifier = FakeFaceDetector(), FakeExpressionClassifier()


def arrange_faces(*expressions, size=50):
    """Return (expression, x, y, size) for adjacent faces, eight per row."""
    return [(name, 20 + 75 * (index % 8), 20 + 75 * (index // 8), size) for index, name in enumerate(expressions)]


class SceneHarness:
    """Feeds synchronized audio and video to one pipeline. `config_keys` are keys of the `camera` config section."""

    def __init__(self, rules=DEFAULT_RULES, has_audio=True, label="scream", **config_keys):
        assert config_keys.keys() <= set(CameraSettings.__struct_encode_fields__)
        settings = msgspec.convert(config_keys, CameraSettings)
        self.models, self.effects, self.now_seconds = FakeVisionModels(), [], 0.0
        self._analyzer = FrameAnalyzer(self.models, settings)
        self._audio_score, self._audio_seconds, self._frame_indices = 0.0, 0.0, itertools.count()
        self._has_audio = has_audio
        classifier = ScriptedClassifier(label, iter(lambda: self._audio_score, None)) if has_audio else None
        self.pipeline = Pipeline(classifier, rules, "scene", camera_settings=settings, registry=REGISTRY)

    def play_scene(
        self, duration_seconds, faces=(), audio_score=0.0, fps=10, background_level=120, level_dbfs=-55, is_frozen=False
    ) -> "SceneHarness":
        """Show `faces` while the classifier gives `audio_score` to the harness's label."""
        self._audio_score = audio_score
        noise = np.random.default_rng(0).normal(0, 10 ** (level_dbfs / 20), STEP_SAMPLES).astype(np.float32)
        for _ in range(round(duration_seconds * fps)):
            self.now_seconds += 1 / fps
            while self._has_audio and self._audio_seconds + STEP_SECONDS <= self.now_seconds:
                self._audio_seconds += STEP_SECONDS
                self.effects += self.pipeline.step(AudioBlock(noise))
            if self.now_seconds >= self._analyzer.due_at:
                image = draw_faces(faces, background_level + (0 if is_frozen else next(self._frame_indices) % 2))
                self.effects += self.pipeline.step(self._analyzer.analyze_frame(make_frame(image, self.now_seconds)))
        return self

    def get_effects(self, effect_type):
        return [effect for effect in self.effects if isinstance(effect, effect_type)]

    @property
    def started_labels(self):
        return [alert.label for alert in self.get_effects(AlertStarted)]

    @property
    def ended_labels(self):
        return [alert.label for alert in self.get_effects(AlertEnded)]

    @property
    def health_codes(self):
        """The camera's successive error codes, without repeats."""
        return [code for code, _ in itertools.groupby(health.error_code for health in self.get_effects(CameraHealth))]

    @property
    def last_output(self) -> CameraScores:
        return self.get_effects(CameraScores)[-1]


def draw_faces(faces, background_level=120):
    image = np.full((HEIGHT, WIDTH, 3), background_level, np.uint8)
    for expression, x, y, size in faces:
        image[y : y + size, x : x + size] = _COLORS[expression]
    return image


def make_frame(image, timestamp_seconds=0.0):
    return Frame(timestamp_seconds, image.shape[1], image.shape[0], lambda _: image)
