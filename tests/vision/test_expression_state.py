import numpy as np
import pytest

from edgeguard.vision.expression_state import compute_classifiable_mask
from tests.support.mock_models import FRONTAL_LANDMARKS


@pytest.mark.parametrize(
    ("box", "nose_offset", "score", "expected"),
    [
        pytest.param((100, 100, 50, 60), (0, 0), 0.9, True, id="frontal"),
        pytest.param((100, 100, 20, 24), (0, 0), 0.9, False, id="small"),
        pytest.param((100, 100, 50, 60), (0.3, 0), 0.9, False, id="high yaw"),
        pytest.param((100, 100, 50, 60), (0, 0.16), 0.9, False, id="high pitch"),
        pytest.param((-25, 100, 50, 60), (0, 0), 0.9, False, id="half outside the image"),
        pytest.param((100, 100, 50, 60), (0, 0), 0.6, False, id="occluded"),
    ],
)
def test_classifiable_mask_accepts_only_large_visible_frontal_face(box, nose_offset, score, expected):
    box, relative_landmarks = np.float32(box), np.float32(FRONTAL_LANDMARKS)
    relative_landmarks[2] += nose_offset
    landmarks = box[:2] + relative_landmarks * box[2:]
    assert compute_classifiable_mask(box[None], landmarks[None], np.float32([score]), (640, 480), 40) == [expected]
