import re
from pathlib import Path

import numpy as np

from edgeguard.daemon.memory import release_model_pages
from edgeguard.detection.spectrum import FeatureExtractor
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.sources.synthetic import synthesize_siren
from tests.support.pipeline import trim_to_steps


def test_release_model_pages_evicts_model_files_and_keeps_predictions():
    features = FeatureExtractor().extract_features(trim_to_steps(synthesize_siren(5.0)))
    expected_embedding = SoundClassifier().predict(features).embedding
    classifier = SoundClassifier()
    release_model_pages()
    resident_kb = re.findall(r"\.tflite\n.*?\nRss: +(\d+)", Path("/proc/self/smaps").read_text(), re.DOTALL)
    assert set(resident_kb) == {"0"}
    assert np.array_equal(classifier.predict(features).embedding, expected_embedding)
