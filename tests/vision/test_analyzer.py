import numpy as np

from edgeguard.config.camera import CameraSettings
from edgeguard.vision.analyzer import MAX_CLASSIFICATIONS_PER_SECOND, FrameAnalyzer
from tests.support.scenes import FakeVisionModels, SceneHarness, arrange_faces, draw_faces, make_frame


def test_analyzer_skips_detection_without_motion_and_detects_new_face_immediately():
    harness = SceneHarness().play_scene(10, fps=25)
    assert harness.models.face_detector.call_count == 4
    assert harness.play_scene(0.2, arrange_faces("angry", size=12), fps=25).last_output.scores.faces == 1


def test_analyzer_with_large_crowd_limits_classification_rate_and_classifies_every_face():
    harness = SceneHarness().play_scene(2, arrange_faces(*["happy"] * 48))
    assert harness.models.expression_classifier.crop_count <= 2.2 * MAX_CLASSIFICATIONS_PER_SECOND
    assert [face.expression for face in harness.last_output.analysis.faces] == ["happy"] * 48


def test_face_below_min_height_loses_expression_and_keeps_track_id():
    harness = SceneHarness(smallest_face=45).play_scene(3, arrange_faces("sad"))
    assert [(face.expression, face.is_negative) for face in harness.last_output.analysis.faces] == [("sad", True)]
    [face] = harness.play_scene(2, arrange_faces("sad", size=42)).last_output.analysis.faces
    assert (face.track_id, face.expression, face.is_negative) == (1, None, False)


def test_analyzer_with_expressions_off_only_counts_faces():
    harness = SceneHarness(expressions=False, max_faces=3).play_scene(4, arrange_faces(*["fear"] * 6))
    assert harness.models.expression_classifier.crop_count == 0 and harness.started_labels == ["overcrowding"]


def test_quality_is_lower_for_dim_or_noisy_image():
    noisy_image = np.random.default_rng(0).normal(120, 16, (480, 640, 1)).clip(0, 254).astype(np.uint8).repeat(3, 2)
    clear, dim, noisy = (
        FrameAnalyzer(FakeVisionModels(), CameraSettings()).analyze_frame(make_frame(image))
        for image in (draw_faces([]), draw_faces([], 40), noisy_image)
    )
    assert clear.quality == 1 and 0.3 < dim.quality < 0.7 and 0.3 < noisy.quality < 0.7 and not dim.is_dark
