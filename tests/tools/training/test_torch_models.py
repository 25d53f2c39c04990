"""Tests of the trainer, the quantizer and the audio training command. They need tools/training/requirements.txt."""
# ruff: noqa: E402

import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="only the training environment has PyTorch")

from edgeguard.audio_types import STEP_SAMPLES
from edgeguard.detection.spectrum import FeatureExtractor
from edgeguard.inference.classifier import AudioModels
from edgeguard.inference.embedding_head import EmbeddingHead
from edgeguard.inference.litert import StreamingModel
from edgeguard.labels import load_household_labels, load_optional_labels, load_registry
from tests.support.mock_models import write_mock_yamnet
from tools.datasets.clips import TRAINING_INDEX_FILE_NAME, VALIDATION_INDEX_FILE_NAME, save_clips
from tools.export.quantize import compute_embedding_version, quantize_model
from tools.training.audio.recipe import DEFAULT_RECIPE_PATH
from tools.training.audio.weights import build_models, load_weights, save_weights
from tools.training.muon import Muon
from tools.training.trainer import Trainer

LABELS = ("first", "second", "third")
INPUT_SHAPES = {"mfcc": [(64, 2), (1, 24)], "waveform": [(16, 16), (1, 2)]}


def train_regression(checkpoint_path, stop_step, target_slope=3.0):
    torch.manual_seed(0)
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.3)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.98)

    def compute_losses(_step):
        inputs = torch.randn(16, 1)
        return {"error": (model(inputs) - target_slope * inputs).square().mean()}

    trainer = Trainer(model, [optimizer], torch.device("cpu"), schedulers=[scheduler], checkpoint_path=checkpoint_path)
    return list(trainer.run_steps(compute_losses, stop_step)), model.weight.item()


def test_trainer_resumed_from_a_checkpoint_reaches_the_same_weights(tmp_path):
    _, expected_slope = train_regression(None, 100)
    train_regression(tmp_path / "checkpoint.pt", 7)
    assert train_regression(tmp_path / "checkpoint.pt", 100) == (list(range(8, 101)), expected_slope)
    assert expected_slope == pytest.approx(3, abs=0.1)


def test_trainer_keeps_the_last_checkpoint_when_the_loss_is_not_finite(tmp_path):
    _, slope = train_regression(tmp_path / "checkpoint.pt", 5)
    with pytest.raises(FloatingPointError, match="at step 9"):
        train_regression(tmp_path / "checkpoint.pt", 9, target_slope=float("nan"))
    assert train_regression(tmp_path / "checkpoint.pt", 5) == ([], slope)


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (24, 6)])
def test_muon_matches_the_pytorch_optimizer_on_the_flattened_parameter(shape):
    torch.manual_seed(0)
    parameter = torch.randn(shape)
    initial, expected = parameter.flatten(1).clone(), parameter.flatten(1).clone()
    reference = torch.optim.Muon([expected], 0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw", ns_steps=4)
    optimizer = Muon([parameter], 0.01, weight_decay=0.1)
    for _ in range(3):
        parameter.grad = torch.randn(shape)
        expected.grad = parameter.grad.flatten(1).clone()
        optimizer.step()
        reference.step()
    # The reference rounds to bfloat16.
    assert (parameter.flatten(1) - expected).norm() < 0.05 * (expected - initial).norm()


@pytest.mark.parametrize("name", INPUT_SHAPES)
@torch.no_grad()
def test_quantized_model_matches_the_float_logits_and_embedding(tmp_path, name):
    model = build_models(LABELS)[name]
    # The gain varies from step to step, so that the outputs do.
    gains = torch.rand(40).repeat_interleave(16)[None, :, None, None]
    inputs = [(torch.randint(-100, 100, (1, 640, *shape)) * gains).to(torch.int8) for shape in INPUT_SHAPES[name]]
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 0.5  # One batch then gives statistics that differ from the identity.
    model(*inputs)
    embedding = model.eval()(*inputs)[0]
    # Give each label's logits their own mean, and a spread that is many quantization steps wide.
    model.label_head.weight *= 1.5 / model.label_head(embedding).std(0)[:, None]
    model.label_head.bias += torch.tensor([-8, -3, 2]) - model.label_head(embedding).mean(0)

    (tmp_path / "model").write_bytes(quantize_model(model, LABELS, *inputs))
    quantized = StreamingModel(tmp_path / "model")
    logits, quantized_embedding = quantized.run_inference([tensor[0].numpy() for tensor in inputs])
    assert np.corrcoef(quantized_embedding.ravel(), embedding.ravel())[0, 1] > 0.99
    assert np.abs(logits - model.label_head(embedding).numpy()).mean(axis=0).max() < 0.3
    assert (quantized.labels, quantized.embedding_version) == (LABELS, compute_embedding_version(model))


@torch.no_grad()
def test_embedding_version_changes_with_the_weights():
    model = build_models(LABELS)["mfcc"]
    version = compute_embedding_version(model)
    model.trunk[0].weight[0, 0] += 0.01
    assert compute_embedding_version(model) != version


def test_weights_with_other_labels_are_refused(tmp_path):
    save_weights(build_models(LABELS), LABELS, 0, tmp_path / "weights.pt")
    with pytest.raises(SystemExit, match="has the labels"):
        load_weights(tmp_path / "weights.pt", LABELS[::-1])


def test_commands_train_mine_and_export_models_and_heads_that_the_package_loads(tmp_path, make_clip, recipe_registry):
    clips = [make_clip(label, label) for label in (*recipe_registry.model_labels, "door", "room")]
    save_clips(clips, tmp_path / TRAINING_INDEX_FILE_NAME)
    save_clips(clips, tmp_path / VALIDATION_INDEX_FILE_NAME)
    write_mock_yamnet(tmp_path / "yamnet.tflite")
    settings = {"batch_size": 2, "new_scenes_per_step": 2, "replay_capacity": 8, "mining_steps": [1]}
    settings |= {"quantization_scene_count": 2, "steps": 2, "training_chunks": 1, "calibration_chunks": 1}
    settings |= {"scenes_per_chunk": 4}
    lines = [
        f"{key} = {settings[key]}" if (key := line.partition(" =")[0]) in settings else line
        for line in DEFAULT_RECIPE_PATH.read_text().splitlines()
    ]
    (tmp_path / "recipe.toml").write_text("\n".join(lines))
    output_directory = tmp_path / "output"
    options = ["--yamnet", tmp_path / "yamnet.tflite", "--recipe", tmp_path / "recipe.toml", "--steps", "2"]
    subprocess.run([sys.executable, "-m", "tools.training.audio", tmp_path, output_directory, *options], check=True)

    models = AudioModels(output_directory)
    features = FeatureExtractor().extract_features(np.zeros(STEP_SAMPLES, np.float32))
    logits = models.predict_logits(features)
    assert models.labels == load_registry().model_labels
    assert logits.mfcc.shape == logits.waveform.shape == (1, len(models.labels))
    assert (output_directory / "hardness.json").exists()
    trained = load_weights(output_directory / "weights.pt", recipe_registry.model_labels)
    for name, initial in build_models(recipe_registry.model_labels).items():
        assert not torch.equal(trained[name].label_head.bias, initial.label_head.bias)

    for head in ("household", "audioset"):
        options = ["--models", output_directory, "--recipe", tmp_path / "recipe.toml"]
        subprocess.run([sys.executable, "-m", "tools.training.heads", tmp_path, head, *options], check=True)
    specs = [*load_household_labels().values(), load_optional_labels()["thunder"]]
    scores = EmbeddingHead(specs, output_directory).predict(features, logits.embedding).scores
    assert scores.shape == (1, len(specs))
    assert np.isfinite(scores).all()
