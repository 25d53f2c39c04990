import numpy as np
import pytest

from edgeguard.errors import ModelError
from edgeguard.labels import LabelRegistry, LabelSpec, load_class_names, load_registry
from edgeguard.sources.synthetic import synthesize_siren
from edgeguard.verifier.features import SLICES_PER_WINDOW, Features, compute_tag_score, extract_features
from edgeguard.verifier.head import Head, build_head_inputs
from edgeguard.verifier.text.captioner import Captioner
from edgeguard.verifier.yamnet import EMBEDDING_WIDTH, INTERMEDIATE_WIDTH, TAG_COUNT
from edgeguard.verifier.yamnet_tagger import YamnetTagger
from tests.support.mock_models import write_mock_yamnet

REGISTRY = load_registry()
SIREN_SAMPLES = synthesize_siren()[:80_000].astype(np.float32)


@pytest.fixture(scope="module")
def mock_tagger(tmp_path_factory):
    path = write_mock_yamnet(tmp_path_factory.mktemp("models") / "yamnet.tflite")
    return YamnetTagger(path, REGISTRY, Captioner(load_class_names(), REGISTRY))


def find_top_label(output, input_name):
    return max(output.scores, key=lambda label: output.scores[label][input_name])


def test_compute_tag_score_uses_only_last_windows_and_avoids_0_and_1():
    tags = np.zeros((9, TAG_COUNT), np.uint8)
    tags[0, REGISTRY["scream"].audioset_classes[0]] = tags[-2, REGISTRY["gunshot"].audioset_classes[-1]] = 255
    tags[-1, load_class_names().index("Thunder")] = 100
    features = Features(tags, tags, np.zeros((9, SLICES_PER_WINDOW), np.float32))
    scores = {label: compute_tag_score(features, label) for label in (*REGISTRY.audio_labels, "thunder", "rain")}
    assert [label for label, score in scores.items() if score > 0.01] == ["gunshot", "thunder"]
    assert 0 < min(scores.values()) < max(scores.values()) < 1


def test_tagger_with_real_yamnet_scores_siren_highest(yamnet_file):
    output = YamnetTagger(yamnet_file, REGISTRY).predict_scores(SIREN_SAMPLES, REGISTRY.model_labels)
    assert find_top_label(output, "tags") == find_top_label(output, "head") == "siren"


def test_tagger_with_mock_yamnet_maps_audioset_class_to_label_and_caption(mock_tagger):
    output = mock_tagger.predict_scores(SIREN_SAMPLES, ["siren", "scream", "thunder"])
    assert [sorted(scores) for scores in output.scores.values()] == [["head", "tags"], ["head", "tags"], ["tags"]]
    assert find_top_label(output, "tags") == "siren" and "siren" in output.caption


def test_extract_features_with_short_audio_pads_start_and_ignores_gain(mock_tagger):
    loud, quiet = (
        extract_features(mock_tagger.yamnet, SIREN_SAMPLES[-20_000:] * gain, 9) for gain in np.float32([1, 0.01])
    )
    assert loud.layers.shape == (9, EMBEDDING_WIDTH + INTERMEDIATE_WIDTH)
    assert not loud.layers[0].any() and loud.layers[-1].all()
    assert loud.layers[-1, :EMBEDDING_WIDTH].max() < loud.layers[-1, EMBEDDING_WIDTH:].min()
    np.testing.assert_allclose(quiet.tags, loud.tags.astype(int), atol=1)
    np.testing.assert_allclose(quiet.levels_dbfs[-1], loud.levels_dbfs[-1] - 40, atol=0.1)


def test_head_with_labels_swapped_in_manifest_is_rejected():
    specs = list(REGISTRY.values())
    first, second = (REGISTRY.all_labels.index(label) for label in ("glass_breaking", "gunshot"))
    specs[first], specs[second] = specs[second], specs[first]
    with pytest.raises(ModelError, match=r"head\.npz are .*'glass_breaking', 'gunshot'.*'gunshot', 'glass_breaking'"):
        Head(LabelRegistry(specs))


def test_head_with_untrained_label_added_to_manifest_loads_with_one_output_per_model_label():
    head = Head(LabelRegistry([LabelSpec("untrained"), *REGISTRY.values()]))
    layers = np.zeros((9, EMBEDDING_WIDTH + INTERMEDIATE_WIDTH), np.uint8)
    logits = head.predict_logits(
        build_head_inputs(Features(layers, layers, np.zeros((9, SLICES_PER_WINDOW), np.float32)))
    )
    assert logits.shape == (len(REGISTRY.model_labels),)


@pytest.mark.parametrize("content", [b"", b"not a model", b"PK\x03\x04"])
def test_head_with_corrupt_file_is_rejected(tmp_path, content):
    (tmp_path / "head.npz").write_bytes(content)
    with pytest.raises(ModelError, match="Reinstall edgeguard"):
        Head(REGISTRY, tmp_path / "head.npz")
