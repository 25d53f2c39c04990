"""Tests that need tools/reproductions/requirements.txt, which CI installs."""

import itertools
import math

import numpy as np
import pytest

for module in ("torch", "librosa", "transformers"):
    pytest.importorskip(module, reason="install tools/reproductions/requirements.txt")

import torch  # noqa: E402

from edgeguard.verifier.text.fusion_rules import FIXED_RULES  # noqa: E402
from tools.reproductions import models, tflite, training  # noqa: E402
from tools.reproductions.__main__ import main  # noqa: E402


def parse_tables(text):
    """Return the rows of parameter table, by the first word or two of its title."""
    parts = (part.strip().splitlines() for part in text.split("## ")[1:])
    return {lines[0].split(",")[0]: [row.strip("| ").split(" | ") for row in lines[4:]] for lines in parts}


def run_twice(paper, work_directory, capsys):
    main([paper, str(work_directory), "--quick"])
    printed, modification_times = (
        parse_tables(capsys.readouterr().out),
        {path: path.stat().st_mtime_ns for path in work_directory.glob("*.pickle")},
    )
    main([paper, str(work_directory), "--quick"])
    assert {path: path.stat().st_mtime_ns for path in work_directory.glob("*.pickle")} == modification_times
    assert parse_tables((work_directory / f"{paper}.md").read_text())["Side by side"] == printed["Side by side"]
    return printed


def test_quick_mode_runs_the_first_paper_and_caches_its_results(tmp_path, capsys, minilm_directory):
    (tmp_path / "models").symlink_to(minilm_directory)
    printed = run_twice("caption-fusion", tmp_path, capsys)
    assert {tuple(row[:1] + row[2:4]) for row in printed["Acoustic classifiers"]} == set(
        itertools.product((*models.VARIANTS, "Feature CNN"), ("weighted", "focal"), ("lowest loss", "highest AUC"))
    )
    assert {row[1] for row in printed["Lexicon profiles"]} == {"low", "medium", "strict"}
    assert {row[1] for row in printed["DistilBERT"]} == {"plain", "weighted", "focal"}
    assert [row[0] for row in printed["Long recordings"]] == ["`cnn_only`", "`custom_uncertain`"]
    assert [row[0].strip("`") for row in printed["Fusion rules"]] == list(FIXED_RULES)
    auc_by_system = {row[0]: row[-1] for row in reversed(printed["Side by side"])}
    assert float(auc_by_system["edgeguard as shipped"]) > 0.9


def test_quick_mode_runs_safe_and_caches_its_results(tmp_path, capsys):
    printed = run_twice("safe", tmp_path, capsys)
    [(parameters, _, size, max_error, _)] = printed["The model"]
    assert int(size) < 2.2 * int(parameters)
    assert float(max_error) < 0.01
    assert [row[0] for row in printed["Side by side"]] == ["Reproduced, as float16 TFLite", "edgeguard as shipped"]


@pytest.mark.parametrize("variant", models.VARIANTS.values())
def test_variant_has_the_papers_parameter_count(variant):
    assert sum(parameter.numel() for parameter in models.DangerCnn(*variant).parameters()) == pytest.approx(
        72_000, rel=0.01
    )


def test_losses_match_their_definitions():
    logits, targets = torch.tensor([math.log(4)] * 2), torch.tensor([True, False])
    assert training.build_cross_entropy(4.18)(logits, targets).tolist() == pytest.approx(
        [-4.18 * math.log(0.8), -math.log(0.2)]
    )
    expected = [-0.75 * 0.2**2 * math.log(0.8), -0.25 * 0.8**2 * math.log(0.2)]
    assert training.build_focal_loss()(logits, targets).tolist() == pytest.approx(expected)


def test_resumed_training_equals_uninterrupted_training(tmp_path):
    targets = torch.arange(200) % 2 == 0
    examples = training.Examples(torch.randn(200, 32, generator=torch.manual_seed(0)) + targets[:, None], targets)

    def train_model(name, epochs):
        torch.manual_seed(0)
        config = training.TrainingConfig(training.build_focal_loss(), epochs)
        model = models.build_feature_cnn()
        return model, training.fit_model(model, examples, examples, config, tmp_path / name)

    train_model("stopped", 2)
    (resumed, _), (expected, history) = train_model("stopped", 4), train_model("uninterrupted", 4)
    assert history.best_checkpoints[training.MAX_AUC].score > 0.95
    torch.testing.assert_close(resumed.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_exported_model_matches_the_trained_one(tmp_path):
    torch.manual_seed(0)
    model, mfccs = models.SafeCnn(), torch.randn(8, 101, 40) * torch.arange(1, 9)[:, None, None] - 50
    model.fit_scaler(mfccs)
    with torch.no_grad():
        model.dense[-1].weight *= 5
        model(mfccs)  # Moves the batch norms' statistics.
        expected = model.eval()(mfccs).sigmoid().numpy()
    tflite.export_model(model, 101, tmp_path / "model.tflite")
    assert np.ptp(expected) > 0.05
    assert [*map(tflite.ExportedModel(tmp_path / "model.tflite").score_window, mfccs.numpy())] == pytest.approx(
        expected, abs=0.002
    )
