from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SECONDS
from tools.evaluation.audio.scenes import Peaks, Scenes
from tools.training.audio.thresholds import choose_thresholds, compute_false_positive_rate, compute_recall
from tools.training.verifier.candidates import mine_requests
from tools.training.verifier.folds import assign_folds
from tools.training.verifier.fusion_weights import fit_weights


def make_peaks(random, mean_positive_logit):
    positive, negative = random.normal(mean_positive_logit, 2, 50), random.exponential(1, 400) - 4
    return Peaks(positive, np.full(50, 1 / 50), negative, np.ones(400), np.arange(400))


def write_scenes(directory, clips):
    """Each clip is its duration in steps, its label, its group and its origin."""
    lines, step = ["file,start,end,label,group,origin"], 0
    for step_count, *columns in clips:
        times = (step + 0.5) * STEP_SECONDS, (step + step_count + 0.5) * STEP_SECONDS
        lines.append(",".join(map(str, ["a.wav", *times, *columns])))
        step += step_count
    soundfile.write(
        directory / "a.wav", np.zeros(round(step * STEP_SECONDS * SAMPLE_RATE_HZ), np.int16), SAMPLE_RATE_HZ
    )
    (directory / "truth.csv").write_text("\n".join(lines))
    return Scenes(directory)


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(10, 60))
def test_thresholds_stay_near_the_budget_and_recall_grows_with_it(seed, budget):
    random = np.random.default_rng(seed)
    label_peaks = [make_peaks(random, mean_positive_logit) for mean_positive_logit in (0, 2, 4)]
    strict, lenient = choose_thresholds(label_peaks, budget, 0.4 * budget), choose_thresholds(label_peaks, 2 * budget)
    rates = [*map(compute_false_positive_rate, label_peaks, strict)]
    assert sum(rates) <= budget * 1.3 and max(rates) <= budget * 0.6
    assert sum(map(compute_recall, label_peaks, lenient)) >= sum(map(compute_recall, label_peaks, strict))


def test_one_recording_cannot_raise_a_threshold():
    peaks = make_peaks(np.random.default_rng(0), 2)
    outliers = replace(
        peaks, negative=np.where(np.arange(400) < 50, 9, peaks.negative), negative_groups=np.arange(400).clip(49)
    )
    assert choose_thresholds([outliers], 20)[0] < choose_thresholds([peaks], 20)[0] + 1


def test_alert_just_after_event_belongs_to_event(tmp_path):
    scenes = write_scenes(tmp_path, [(10, "siren", "a", "x"), (20, "rain", "b", "x")])
    logits = np.zeros(30, np.float32)
    logits[[14, 25]] = 3, 2
    assert scenes.compute_row_maxima(logits).tolist() == [3, 2]


def test_long_recording_and_large_source_are_weighted_down(tmp_path):
    events = [
        (1, "siren", f"{origin}{index}", origin) for origin, count in (("x", 90), ("y", 30)) for index in range(count)
    ]
    scenes = write_scenes(tmp_path, [(1172, "drill", "a", "x")] * 2 + [(10, "drill", "b", "x"), *events])
    assert scenes.compute_background_weights(~scenes.is_event) == pytest.approx([0.5, 0.5, 1], abs=0.001)
    assert scenes.compute_event_weights(scenes.is_event)[:90].sum() == pytest.approx(0.5)


def test_each_source_is_in_one_fold_and_sources_of_a_label_are_spread(tmp_path):
    scenes = write_scenes(tmp_path, [(1, label, "a", origin) for origin in "vwxyz" for label in ("siren", "rain")])
    folds = assign_folds(scenes)
    assert folds[::2].tolist() == folds[1::2].tolist() and sorted(folds[::2]) == [0, 1, 2, 3, 4]


def test_mined_request_has_step_after_peak_and_logit_of_peak(tmp_path):
    scenes = write_scenes(tmp_path, [(40, "rain", "a", "x")])
    logits, column = np.full((40, len(scenes.labels)), -9, np.float32), scenes.labels.index("gunshot")
    logits[25, column] = -3
    requests = mine_requests(scenes, logits, {"gunshot": -5})
    assert requests.steps.tolist() == [26] and requests.device_logits[0, column] == pytest.approx(-3, abs=1e-4)


def test_fitted_weights_favor_the_informative_input(tmp_path):
    scenes = write_scenes(
        tmp_path, [(1, label, str(index), "x") for label in ("rain", "cough") for index in range(200)]
    )
    device, noise, head = np.random.default_rng(0).normal(size=(3, 400, len(scenes.labels)))
    device[200:] += 2
    head[200:] += 3
    inputs = {"device": device, "tags": 5 * noise, "head": head}
    [[weights]] = fit_weights(scenes, np.arange(400), inputs, ["cough"], [np.ones(400, bool)])
    assert weights[2] > 5 * weights[1] and weights.sum() == pytest.approx(1, abs=0.01)
