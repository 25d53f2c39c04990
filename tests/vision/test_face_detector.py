"""Tests the face detector with a mock YuNet, and with the real one where it and the photos are available."""

import cv2
import numpy as np
import onnxruntime
import pytest

from edgeguard.errors import ModelError
from edgeguard.vision.face_detector import FaceDetector, compute_iou, make_dimensions_dynamic
from tests.support.mock_models import draw_mock_faces, write_mock_yunet


@pytest.fixture(scope="module")
def mock_yunet_path(tmp_path_factory):
    return write_mock_yunet(tmp_path_factory.mktemp("models") / "yunet.onnx")


@pytest.fixture
def photo(shared_directory):
    return cv2.imread(str(shared_directory / "faces/photos/1_Handshaking_Handshaking_1_35.jpg"))


def assert_detections_match_opencv(model_path, image):
    _, expected = cv2.FaceDetectorYN.create(str(model_path), "", image.shape[1::-1], 0.7).detect(image)
    actual = FaceDetector(model_path).detect_faces(image, 0.7)
    assert len(expected)
    np.testing.assert_allclose(np.hstack([actual.boxes, actual.landmarks.reshape(-1, 10)]), expected[:, :14], atol=0.5)


@pytest.mark.parametrize("model_fixture", ["mock_yunet_path", "yunet_file"])
def test_make_dimensions_dynamic_keeps_model_outputs(request, model_fixture):
    inputs = {"input": np.random.default_rng(0).uniform(0, 255, (1, 3, 640, 640)).astype(np.float32)}
    model = request.getfixturevalue(model_fixture).read_bytes()
    fixed, dynamic = map(onnxruntime.InferenceSession, (model, make_dimensions_dynamic(model)))
    assert (fixed.get_inputs()[0].shape, dynamic.get_inputs()[0].shape) == ([1, 3, 640, 640], [1, 3, None, None])
    for expected, actual in zip(fixed.run(None, inputs), dynamic.run(None, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_detect_faces_with_real_model_matches_opencv(yunet_file, photo):
    assert_detections_match_opencv(yunet_file, photo)


def test_detect_faces_with_mock_model_matches_opencv(mock_yunet_path):
    # The first two faces overlap, so that one is suppressed. The gradient gives each face a different score.
    image = draw_mock_faces([(2, 3), (3, 3), (12, 1), (7, 9)], size=(500, 330))
    image[..., 2] += (np.arange(500) // 10).astype(np.uint8)
    assert_detections_match_opencv(mock_yunet_path, image)


def test_detect_faces_with_scale_returns_coordinates_in_original_image(mock_yunet_path):
    detector, image = FaceDetector(mock_yunet_path), draw_mock_faces([(5, 2)])
    original = detector.detect_faces(image, 0.7)
    enlarged = detector.detect_faces(cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST), 0.7, 0.5)
    np.testing.assert_allclose(original.boxes, [[144, 48, 64, 64]], atol=0.01)
    np.testing.assert_allclose(enlarged.boxes, 2 * original.boxes)
    np.testing.assert_allclose(enlarged.landmarks, 2 * original.landmarks)


def test_multiscale_detection_in_upscaled_photo_finds_same_faces(yunet_file, photo):
    detector = FaceDetector(yunet_file)
    confident_boxes = detector.detect_faces(photo, 0.85).boxes
    detections = detector.detect_faces_multiscale(cv2.resize(photo, None, fx=5, fy=5))
    assert compute_iou(5 * confident_boxes, detections.boxes).max(axis=1).min() > 0.7
    assert (detections.landmarks[:, 0, 0] < detections.landmarks[:, 1, 0]).all()


def test_multiscale_detection_maps_mirrored_and_scaled_views_back_to_image(mock_yunet_path):
    # In each upscaled view, the mock detects several smaller faces inside the square.
    detections = FaceDetector(mock_yunet_path).detect_faces_multiscale(draw_mock_faces([(1, 2)], size=(320, 160)))
    centers = detections.boxes[:, :2] + detections.boxes[:, 2:] / 2
    assert len(centers) > 1 and (centers // 32 == (1, 2)).all()
    assert (detections.landmarks[:, 0, 0] < detections.landmarks[:, 1, 0]).all()


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 2000, 3), (333, 47, 3)])
@pytest.mark.parametrize("model_fixture", ["mock_yunet_path", "yunet_file"])
def test_multiscale_detection_in_blank_image_of_any_shape_finds_no_faces(request, model_fixture, shape):
    detector = FaceDetector(request.getfixturevalue(model_fixture))
    assert detector.detect_faces_multiscale(np.zeros(shape, np.uint8)).boxes.shape == (0, 4)


def test_corrupt_model_is_named_in_error(tmp_path):
    (tmp_path / "yunet.onnx").write_text("not a model")
    with pytest.raises(ModelError, match=r"yunet\.onnx cannot be loaded"):
        FaceDetector(tmp_path / "yunet.onnx")
