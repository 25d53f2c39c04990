import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.errors import ModelError
from edgeguard.vision.expressions import EXPRESSIONS, ExpressionClassifier, compute_negative_affect, crop_face
from tools.datasets import fer2013

# The median YuNet detection in the training images.
BOX_CENTER, BOX_SIZE = np.array([24, 25]), np.array([37.4, 48.1])
LANDMARKS = np.array([[16, 19], [32, 19], [24, 28], [17, 37], [31, 37]])


def make_random_crop(seed=0):
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (6, 6), np.uint8), (48, 48))


@pytest.fixture(scope="module")
def classifier():
    return ExpressionClassifier()


@settings(max_examples=25)
@given(st.floats(0.7, 8), st.floats(-45, 45))
def test_crop_face_at_any_scale_and_roll_returns_aligned_crop(scale, roll_degrees):
    transform = cv2.getRotationMatrix2D((23.5, 23.5), roll_degrees, scale)
    transform[:, 2] += 300
    image = cv2.cvtColor(cv2.warpAffine(make_random_crop(), transform, (640, 640)), cv2.COLOR_GRAY2BGR)
    center, *landmarks = cv2.transform(np.vstack([BOX_CENTER, LANDMARKS])[None] - 0.5, transform)[0] + 0.5
    crop = crop_face(image, [*(center - scale * BOX_SIZE / 2), *(scale * BOX_SIZE)], landmarks)
    assert np.abs(crop.astype(int) - make_random_crop())[2:-2, 2:-2].mean() < 3


@pytest.mark.parametrize("box", [(-30, -30, 40, 50), (90, 90, 400, 500), (5, 5, 0, 0)])
def test_crop_face_with_box_outside_image_replicates_border(box):
    crop = crop_face(np.full((100, 100, 3), 77, np.uint8), box, np.zeros((5, 2)))
    assert crop.shape == (48, 48) and (crop == 77).all()


def test_classifier_output_is_independent_of_batch(classifier: ExpressionClassifier):
    crops = [np.zeros((48, 48), np.uint8), *map(make_random_crop, range(20))]
    probabilities = classifier.predict_probabilities(crops)
    np.testing.assert_allclose(
        probabilities, np.concatenate([classifier.predict_probabilities([crop]) for crop in crops]), atol=1e-4
    )
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert compute_negative_affect(classifier.predict_probabilities([])).shape == (0,)


def test_shipped_classifier_on_bright_and_dim_faces_meets_min_accuracy(
    classifier: ExpressionClassifier, shared_directory
):
    faces = fer2013.load_faces(shared_directory / "faces/fer2013", "PublicTest")[np.arange(0, 3309, 3)]
    is_neutral_or_happy = np.isin(faces.labels, [EXPRESSIONS.index("neutral"), EXPRESSIONS.index("happy")])
    for crops in (faces.crops, faces.crops // 4):
        probabilities = classifier.predict_probabilities(crops)
        assert np.mean(probabilities.argmax(axis=1) == faces.labels) > 0.62
        assert 0.03 < np.mean(compute_negative_affect(probabilities)[is_neutral_or_happy] >= 0.5) < 0.14


def test_negative_affect_is_1_only_for_angry_fear_and_sad():
    affects = dict(zip(EXPRESSIONS, compute_negative_affect(np.eye(7, dtype=np.float32)).tolist(), strict=True))
    assert affects == {name: float(name in ("angry", "fear", "sad")) for name in EXPRESSIONS}


def test_missing_model_or_calibration_file_is_named_in_error(tmp_path):
    with pytest.raises(ModelError, match=r"expressions\.onnx"):
        ExpressionClassifier(tmp_path)
    with pytest.raises(ModelError, match=r"expressions\.json"):
        compute_negative_affect(np.eye(7, dtype=np.float32), tmp_path)


def test_validation_split_excludes_faces_with_duplicate_in_training_split():
    unique, duplicated = (
        np.stack([make_random_crop(seed) for seed in range(start, start + 150)]) for start in (0, 150)
    )
    crops = np.concatenate([unique, duplicated, duplicated[:, :, ::-1] // 2])
    training, validation = fer2013.split_validation_set(fer2013.Faces(crops, np.arange(len(crops))))
    assert 0 < validation.labels.max() < len(unique)
    assert sorted([*training.labels, *validation.labels]) == list(range(len(crops)))
