import numpy as np
import pytest

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES
from edgeguard.custom_sounds.detector import CustomSoundDetector
from edgeguard.custom_sounds.learning import EVERYDAY_SOUND_WARNING, UNLIKE_EXAMPLES_WARNING, learn_template
from edgeguard.detection.spectrum import FeatureExtractor
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.labels import CustomSound
from edgeguard.sources.synthetic import synthesize_demo_scene, synthesize_room_noise, synthesize_siren
from tests.support.custom_sounds import CHIME_HZ, record_examples, record_take
from tests.support.pipeline import trim_to_steps


def compute_scores(template, samples, block_steps=1000):
    detector = CustomSoundDetector({CustomSound("chime", "Chime", None, None, "1"): template})
    extractor, classifier, samples = FeatureExtractor(), SoundClassifier(), trim_to_steps(samples)
    scores = []
    for start in range(0, len(samples), block_steps * STEP_SAMPLES):
        features = extractor.extract_features(samples[start : start + block_steps * STEP_SAMPLES])
        scores.append(detector.predict(features, classifier.predict(features).embedding).scores)
    return np.concatenate(scores)[:, 0]


@pytest.mark.parametrize(("seed", "gain"), [(11, 1), (12, 0.05), (13, 2)])
def test_sound_is_detected_in_another_room_at_any_gain(chime_result, seed, gain):
    assert chime_result.warnings == ()
    assert compute_scores(chime_result.template, gain * record_take(seed)).max() >= 0.5


@pytest.mark.parametrize("frequencies_hz", [CHIME_HZ[::-1], (740, 1109, 880, 1480), (523, 415)])
def test_another_melody_of_the_same_chime_is_not_detected(chime_result, frequencies_hz):
    assert compute_scores(chime_result.template, record_take(11, frequencies_hz)).max() < 0.5


def test_alarms_noise_and_digital_silence_are_not_detected(chime_result):
    samples = np.concatenate([np.zeros(SAMPLE_RATE_HZ), synthesize_demo_scene(), np.zeros(4 * SAMPLE_RATE_HZ)])
    assert compute_scores(chime_result.template, samples).max() < 0.1


def test_scores_do_not_depend_on_block_size(chime_result):
    scores = [compute_scores(chime_result.template, record_take(11), block_steps) for block_steps in (1, 5, 1000)]
    np.testing.assert_allclose(scores[1:], [scores[0]] * 2, atol=1e-4)


def test_hum_behind_every_example_is_not_learned():
    seconds = np.arange(8 * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
    hum = sum(0.004 * np.sin(2 * np.pi * frequency_hz * seconds) for frequency_hz in (200, 350, 1650))
    examples = [np.pad(example, (2 * SAMPLE_RATE_HZ, 0)) for example in record_examples()]
    template = learn_template([example + hum[: len(example)] for example in examples]).template
    assert compute_scores(template, hum + synthesize_room_noise(8)).max() < 0.5
    assert compute_scores(template, record_take(11)).max() >= 0.5


def test_example_of_another_sound_is_named_in_a_warning():
    examples = [record_take(0), synthesize_siren(2), record_take(1)]
    assert UNLIKE_EXAMPLES_WARNING.format(number=2) in learn_template(examples).warnings


def test_room_noise_gets_the_warning_about_everyday_sound():
    examples = [synthesize_room_noise(2, -40, seed) for seed in range(3)]
    assert EVERYDAY_SOUND_WARNING in learn_template(examples).warnings
