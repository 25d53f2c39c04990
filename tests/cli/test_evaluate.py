import json
import os
import re
from html.parser import HTMLParser
from pathlib import Path

import cv2
import numpy as np
import pytest

from edgeguard.config.loader import load_config
from edgeguard.sources.synthetic import synthesize_smoke_alarm
from edgeguard.vision.expressions import EXPRESSIONS, ExpressionClassifier
from tests.support.pipeline import run_edgeguard
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, write_audio_file

MARKUP = "<img src=x onerror=alert(1)>&amp;"


def write_recording(root, name, samples):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    return write_audio_file(root / name, samples)


@pytest.fixture
def dataset_directory(tmp_path):
    root = tmp_path / "recordings"
    write_recording(root, "Smoke Alarms/hall/loud.wav", synthesize_smoke_alarm())
    write_recording(root, f"Smoke Alarms/{MARKUP}.wav", build_scene(1))
    write_recording(root, "kitchen/quiet.wav", build_scene(2))
    write_recording(
        root, "not_smoke_alarm/twice.wav", build_scene(synthesize_smoke_alarm(), 20, synthesize_smoke_alarm())
    )
    return root


def test_evaluate_labels_each_file_by_its_directory(dataset_directory):
    result = run_edgeguard("evaluate", dataset_directory, "--json")
    metrics = json.loads(result.stdout)
    smoke_metrics = metrics["labels"]["smoke_alarm"]
    assert (result.returncode, metrics["accuracy"], metrics["files"]) == (0, 0.5, 4)
    assert (smoke_metrics["found"], smoke_metrics["false"], smoke_metrics["recall"]) == (1, 1, 0.5)
    assert smoke_metrics["false_alerts_per_hour"] == pytest.approx(2 * 3600 / metrics["everyday_seconds"], rel=0.01)
    assert [row["file"] for row in metrics["mistakes"]] == ["not_smoke_alarm/twice.wav", f"Smoke Alarms/{MARKUP}.wav"]
    assert metrics["notes"] == ["Counted as everyday sound: kitchen."]
    guide = (Path(__file__).parents[2] / "docs/guides/evaluation.md").read_text()
    assert [key for key in (*metrics, *smoke_metrics, *metrics["mistakes"][0]) if f"`{key}`" not in guide] == []


def test_evaluate_measures_disabled_label_with_config_settings(tmp_path, write_config):
    write_recording(tmp_path, "loud_noise/bang.wav", build_scene(1, generate_noise_burst() / 10, 1))
    for level_dbfs, recall in ((-15, 0), (-40, 1)):
        config = write_config(f"sounds: {{loud_noise: {{enabled: off, level_dbfs: {level_dbfs}}}}}")
        metrics = json.loads(run_edgeguard("evaluate", tmp_path / "loud_noise", "--json", "-c", config).stdout)
        assert metrics["labels"]["loud_noise"]["recall"] == recall


def test_evaluate_reports_misspellings_and_unreadable_files_and_continues(dataset_directory):
    write_recording(dataset_directory, "smoke_alram/a.wav", build_scene(1))
    write_recording(dataset_directory, "loose.wav", build_scene(1))
    (dataset_directory / "kitchen" / os.fsdecode(b"caf\xe9\x1b[2J.wav")).write_text("not sound")
    result = run_edgeguard("evaluate", dataset_directory)
    assert result.returncode == 1 and "3 right of 5 recordings" in result.stdout
    assert all(
        text in result.stderr for text in ("Did you mean smoke_alarm?", "loose.wav", "kitchen/caf\ufffd\ufffd[2J")
    )


def test_suggest_prints_config_that_changes_only_thresholds(tmp_path, write_config):
    for index in range(10):
        write_recording(tmp_path, f"in/loud_noise/{index}.wav", generate_noise_burst())
        write_recording(tmp_path, f"in/door/{index}.wav", generate_noise_burst() / 4)
    config = write_config(ONLY_LOUD_NOISE.replace("loud_noise: on", "loud_noise: {level_dbfs: -22}"))
    before = load_config(config).rules
    config = write_config(run_edgeguard("evaluate", tmp_path / "in", "--suggest", "-c", config).stdout)
    after = load_config(config).rules
    assert [label for label in before if before[label] != after[label]] == ["loud_noise"]
    assert json.loads(run_edgeguard("evaluate", tmp_path / "in", "--json", "-c", config).stdout)["accuracy"] == 1


def test_report_is_self_contained_and_escapes_file_names(dataset_directory, tmp_path):
    (dataset_directory / MARKUP).mkdir()
    run_edgeguard(
        "evaluate", dataset_directory.rename(tmp_path / MARKUP), "--suggest", "--report", tmp_path / "report.html"
    )
    html, tags, texts = (tmp_path / "report.html").read_text(), [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(html)
    assert {f"Smoke Alarms/{MARKUP}.wav", f"Empty: {MARKUP}.", f"Evaluation of {MARKUP}"} <= set(texts)
    assert "svg" in tags and not {"img", "script", "link", "a"} & set(tags) and not re.search(r"url\(|//", html)


def test_evaluate_with_invalid_path_fails_with_cause(dataset_directory, tmp_path):
    recording = dataset_directory / "kitchen/quiet.wav"
    before = recording.read_bytes()
    for arguments, expected in (
        ([tmp_path / "absent"], "does not exist"),
        ([recording], "is not a directory"),
        ([dataset_directory / "kitchen"], "a subdirectory for each label: smoke_alarm"),
        ([dataset_directory, "--report", recording], "writes a .html file"),
        ([dataset_directory, "--report", tmp_path / "absent/report.html"], "directory does not exist"),
    ):
        result = run_edgeguard("evaluate", *arguments)
        assert (result.returncode, result.stdout) == (1, "") and expected in result.stderr
    assert recording.read_bytes() == before


def test_evaluate_classifies_face_crops_of_any_size_and_color(tmp_path):
    crop = cv2.resize(np.random.default_rng(0).integers(0, 256, (8, 8), np.uint8), (48, 48))
    prediction = EXPRESSIONS[ExpressionClassifier().predict_probabilities([crop]).argmax()]
    other_name = "Sadness" if prediction != "sad" else "Anger"
    for name in (prediction, other_name, "hapy"):
        (tmp_path / name).mkdir()
        cv2.imwrite(str(tmp_path / name / "small.png"), crop)
    cv2.imwrite(str(tmp_path / prediction / "large.BMP"), np.kron(crop[..., None], np.ones((3, 3, 3), np.uint8)))
    (tmp_path / prediction / "empty.jpg").touch()
    metrics = json.loads(run_edgeguard("evaluate", tmp_path, "--json", "--report", tmp_path / "report.html").stdout)
    assert (metrics["kind"], metrics["files"], metrics["accuracy"]) == ("faces", 3, 0.6667)
    assert list(metrics["unreadable"]) == [f"{prediction}/empty.jpg"] and "Did you mean happy?" in metrics["notes"][0]
