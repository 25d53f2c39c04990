"""The public Python API, with the shipped models."""

import ast
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edgeguard
from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.sources.synthetic import synthesize_co_alarm, synthesize_smoke_alarm
from tests.support.commands import run_in_process
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, resample_to_frames, write_audio_file

PAGE = (Path(__file__).parents[1] / "docs/reference/python-api.md").read_text()
BURST_SCENE = build_scene(1.1, generate_noise_burst(0.6), 1)


@pytest.fixture
def loud_config(write_config):
    return edgeguard.load_config(write_config(f"second_opinion: off\n{ONLY_LOUD_NOISE}"))


def get_spans(alerts):
    return [(alert.label, alert.start, alert.end) for alert in alerts]


def build_expected_span(label, start, end, tolerance=0.1):
    return label, pytest.approx(start, abs=tolerance), pytest.approx(end, abs=tolerance)


def test_import_loads_no_other_module():
    code = "import os, sys; before = set(sys.modules); import edgeguard; print(*set(sys.modules) - before)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "edgeguard\n"


def test_public_names_are_importable_typed_and_documented():
    stub = ast.parse(Path(edgeguard.__file__).with_suffix(".pyi").read_text())
    modules_by_name = {node.names[0].asname: node.module for node in stub.body if isinstance(node, ast.ImportFrom)}
    assert {name: getattr(edgeguard, name).__module__ for name in edgeguard.__all__} == modules_by_name
    names = [*edgeguard.__all__, *(field.name for field in (*fields(edgeguard.Alert), *fields(edgeguard.Analysis)))]
    assert [name for name in names if f"`{name}" not in PAGE] == []
    assert not hasattr(edgeguard, "absent") and "scan_file" in dir(edgeguard)


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), ids=lambda text: text[-30:])
def test_documented_example_prints_its_result(example, tmp_path, write_config, monkeypatch, capsys):
    write_audio_file(tmp_path / "recording.wav", build_scene(1, synthesize_smoke_alarm(), 1))
    write_config("sounds: {siren: off}")
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert ("missing.wav: no such file" if "missing.wav" in example else "smoke_alarm") in capsys.readouterr().out


@pytest.mark.parametrize(
    ("label", "synthesize"), [("smoke_alarm", synthesize_smoke_alarm), ("co_alarm", synthesize_co_alarm)]
)
def test_alarm_alert_spans_the_sound_and_not_the_detection(label, synthesize, tmp_path):
    sound = synthesize()
    audible_seconds = 5 + np.flatnonzero(np.abs(sound) > np.abs(sound).max() / 4)[[0, -1]] / SAMPLE_RATE_HZ
    [alert] = edgeguard.scan_file(write_audio_file(tmp_path / "a.wav", build_scene(5, sound, 25)))
    assert get_spans([alert]) == [build_expected_span(label, *audible_seconds, tolerance=0.3)]
    assert alert.start + 1 < alert.offset and 0.5 <= alert.score <= alert.peak_score


def test_scan_file_and_scan_command_give_same_alerts(tmp_path, capsys):
    file = write_audio_file(tmp_path / "a.wav", build_scene(1, synthesize_smoke_alarm(), 1))
    [alert] = edgeguard.scan_file(file)
    [_, row] = run_in_process(capsys, "scan", "--csv", file).out.splitlines()
    assert row.startswith(f'"{file}","smoke_alarm",{alert.start},{alert.end},{alert.score},{alert.peak_score},')


def test_sound_that_fills_the_recording_spans_it(loud_config):
    alerts = edgeguard.analyze_samples(generate_noise_burst(3), SAMPLE_RATE_HZ, loud_config).alerts
    assert get_spans(alerts) == [build_expected_span("loud_noise", 0, 3)]


@pytest.mark.parametrize("min_seconds", [4, 30])
def test_start_of_lasting_sound_precedes_min_seconds(min_seconds, write_config):
    config = write_config(ONLY_LOUD_NOISE.replace("loud_noise: on", f"loud_noise: {{min_seconds: {min_seconds}}}"))
    samples = build_scene(3, generate_noise_burst(min_seconds + 2), 2)
    alerts = edgeguard.analyze_samples(samples, SAMPLE_RATE_HZ, config).alerts
    assert get_spans(alerts) == [build_expected_span("loud_noise", 3, min_seconds + 5, tolerance=0.7)]


def test_modes_hours_and_cooldown_do_not_apply(write_config):
    rule = 'loud_noise: {cooldown_seconds: 600, modes: [away], hours: "03:00-03:01"}'
    config = write_config(ONLY_LOUD_NOISE.replace("loud_noise: on", rule))
    alerts = edgeguard.analyze_samples(build_scene(BURST_SCENE, 11, BURST_SCENE), SAMPLE_RATE_HZ, config).alerts
    assert get_spans(alerts) == [build_expected_span("loud_noise", start, start + 0.6) for start in (1.1, 14.8)]


@settings(max_examples=12)
@given(
    rate_hz=st.sampled_from([8000, 16_000, 22_050, 48_000]),
    channel_count=st.integers(1, 3),
    block_sizes=st.lists(st.integers(0, 30_000), min_size=1, max_size=8),
)
def test_results_do_not_depend_on_block_sizes_or_buffer_reuse(rate_hz, channel_count, block_sizes):
    config = edgeguard.load_config(enable="loud_noise")
    samples = resample_to_frames(2 * BURST_SCENE, rate_hz, channel_count)
    expected = edgeguard.analyze_samples(samples, rate_hz, config)
    detector, parts = edgeguard.SoundDetector(rate_hz, config, channels=channel_count), []
    for block in np.split(samples.copy(), np.cumsum(block_sizes)):
        parts.append(detector.process_block(block))
        block[:] = 0
    parts.append(detector.end_stream())
    assert [alert for part in parts for alert in part.alerts] == expected.alerts != []
    assert np.array_equal(np.concatenate([part.times for part in parts]), expected.times)
    assert np.allclose(np.concatenate([part.embeddings for part in parts]), expected.embeddings, atol=0.2)
    assert np.allclose(np.concatenate([part.scores["siren"] for part in parts]), expected.scores["siren"], atol=0.01)


def test_stream_reports_alert_when_raised_and_again_when_ended(loud_config):
    detector = edgeguard.SoundDetector(SAMPLE_RATE_HZ, loud_config)
    first = detector.process_block(BURST_SCENE)
    second = detector.process_block(build_scene(11))
    assert (first.alerts, second.started_alerts, detector.end_stream().alerts) == ([], [], [])
    assert first.started_alerts[0].start == second.alerts[0].start
    assert list(detector.scan_blocks(np.array_split(BURST_SCENE, 300))) == second.alerts
    assert list(detector.scan_blocks(BURST_SCENE)) == second.alerts


def test_long_stream_in_small_blocks_gives_same_boundaries_as_whole_array(loud_config):
    samples = build_scene(31, generate_noise_burst(3), 30, generate_noise_burst(), 1)
    alerts = list(edgeguard.SoundDetector(SAMPLE_RATE_HZ, loud_config).scan_blocks(np.array_split(samples, 60)))
    assert alerts == edgeguard.analyze_samples(samples, SAMPLE_RATE_HZ, loud_config).alerts
    assert get_spans(alerts) == [build_expected_span("loud_noise", 31, 34), build_expected_span("loud_noise", 64, 64.6)]


@pytest.mark.parametrize(
    ("dtype", "scale", "zero", "full_scale"),
    [("f2", 1, 0, None), ("f8", 1, 0, None), ("u1", 127, 128, None), (">i2", 2**15 - 1, 0, None),
     ("i4", 2**31 - 1, 0, None), ("i4", 2**23, 0, 2**23), ("i8", 2**15, 0, 2**15), ("f4", 2**15, 0, 2**15),
     ("u2", 2**15 - 1, 2**15, 2**15)],
)  # fmt: skip
def test_sample_type_gives_same_level(dtype, scale, zero, full_scale, loud_config):
    samples = np.clip(BURST_SCENE.astype(float), -1, 1)
    [expected] = edgeguard.analyze_samples(samples, SAMPLE_RATE_HZ, loud_config).alerts
    converted = (samples * scale + zero).astype(dtype)
    [alert] = edgeguard.analyze_samples(converted, SAMPLE_RATE_HZ, loud_config, full_scale=full_scale).alerts
    assert alert.peak_score == pytest.approx(expected.peak_score, abs=0.01)


@pytest.mark.parametrize(
    ("samples", "options", "error_type", "expected"),
    [
        (np.zeros((2, 100)), {}, ValueError, r"samples\.T"),
        (np.zeros(100), {"channels": 2}, ValueError, r"reshape\(-1, 2\)"),
        (np.zeros((100, 2, 1)), {}, ValueError, "shape"),
        ([0, 1, 2], {}, ValueError, "int64.*full_scale"),
        (np.array([np.nan, 2000.0]), {}, ValueError, "peak of 2000.*full_scale"),
        (np.full(20_000, 2000, np.int32), {}, ValueError, "int32.*full_scale"),
        (b"\0\0", {}, TypeError, "frombuffer"),
        (np.zeros(100, complex), {}, TypeError, "complex"),
        (np.zeros(100), {"sample_rate": 44.1}, ValueError, "sample_rate is 44.1"),
        (np.zeros(100), {"channels": 0}, ValueError, "channels is 0"),
        (np.zeros(100), {"full_scale": 0}, ValueError, "full_scale is 0"),
        (np.zeros(100), {"config": {"sounds": {}}}, TypeError, "load_config"),
    ],
)
def test_invalid_or_ambiguous_input_raises_error_with_fix(samples, options, error_type, expected):
    with pytest.raises(error_type, match=expected):
        edgeguard.analyze_samples(samples, **{"sample_rate": SAMPLE_RATE_HZ} | options)


def test_rejected_block_leaves_stream_unchanged(loud_config):
    detector = edgeguard.SoundDetector(SAMPLE_RATE_HZ, loud_config)
    detector.process_block(BURST_SCENE)
    with pytest.raises(ValueError, match=r"must be \(frames, 1\)"):
        detector.process_block(np.zeros((SAMPLE_RATE_HZ, 2)))
    assert detector.end_stream().times[-1] == len(BURST_SCENE) / SAMPLE_RATE_HZ


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(1), np.full(9000, np.nan), np.full(9000, 0.5)])
def test_empty_or_constant_audio_gives_finite_scores_and_no_alert(samples):
    analysis = edgeguard.analyze_samples(samples, 44_100, edgeguard.load_config(enable=["loud_noise"]))
    assert analysis.alerts == [] and np.isfinite(list(analysis.scores.values())).all()


def test_unknown_label_raises_config_error_with_suggestion():
    with pytest.raises(edgeguard.ConfigError, match="Did you mean dog_bark"):
        edgeguard.load_config(enable=["dog_barc"])
