import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from edgeguard.config.loader import load_config
from edgeguard.sources.synthetic import synthesize_smoke_alarm
from tests.support.commands import run_in_process
from tests.support.pipeline import run_edgeguard
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, write_audio_file

GUIDE = (Path(__file__).parents[2] / "docs/guides/evaluation.md").read_text()


@pytest.fixture
def root(tmp_path):
    (tmp_path / "dataset").mkdir()
    return tmp_path / "dataset"


@pytest.fixture
def evaluate_json(capsys):
    return lambda *arguments, **options: json.loads(
        run_in_process(capsys, "evaluate", "--json", *arguments, **options).out
    )


def test_esc50_layout_agrees_with_directory_for_each_class(root, tmp_path, evaluate_json):
    clips = {
        "fire_alarm": synthesize_smoke_alarm(),
        "dog": build_scene(1),
        "cat": build_scene(1),
        "rain": build_scene(1),
    }
    rows = ["filename,fold,target,category,esc10,src_file,take"]
    for index, (category, samples) in enumerate(clips.items()):
        for directory in (root / "audio", root / "meta", tmp_path / "classes" / category):
            directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(write_audio_file(root / f"audio/1-{index}-A.wav", samples), directory)
        rows.append(f"1-{index}-A.wav,1,{index},{category},False,{index},A")
    (root / "meta/esc50.csv").write_text("\n".join(rows))
    annotated, by_directory = evaluate_json(root), evaluate_json(tmp_path / "classes")
    for key in ("files", "accuracy", "everyday_seconds", "labels", "confusion"):
        assert annotated[key] == by_directory[key]
    assert (annotated["accuracy"], annotated["event_count"], annotated["labels"]["cat_meow"]["files"]) == (0.5, 4, 1)
    assert "event_count" not in by_directory and "events" not in annotated


def test_audacity_labels_in_root_give_event_metrics(root, tmp_path, write_config, evaluate_json, capsys):
    write_audio_file(root / "<b>.wav", build_scene(2, generate_noise_burst(1), 14, generate_noise_burst(1), 18))
    (root / "<b>.txt").write_text("2.0\t3.0\tbang\n8.0\t9.0\tdishes\n30.0\t31.0\tbang\n")
    flags = ("-c", write_config(ONLY_LOUD_NOISE), "--map", "bang=loud_noise")
    metrics = evaluate_json(root, *flags)
    events, total = metrics["events"], metrics["events"]["total"]
    assert (metrics["event_count"], events["seconds"], events["labels"]["loud_noise"]) == (3, 36, total)
    assert (total["events"], total["recall"], total["false_alerts_per_hour"]) == (2, 0.5, 100)
    assert 0 < total["median_latency"] < 0.6
    assert (events["missed"][0]["start"], round(events["false_alerts"][0]["start"])) == (30, 17)
    keys = (*metrics, *events, *total, *events["missed"][0])
    assert [key for key in keys if f"{key}`" not in GUIDE] == []
    text = run_in_process(capsys, "evaluate", root, *flags, "--report", tmp_path / "report.html").out
    assert (
        text.startswith("Event recall 50.0%: 1 found of 2 events. False positives: 1 in 36 s")
        and "Accuracy" not in text
    )
    html = (tmp_path / "report.html").read_text()
    assert "Missed events" in html and "&lt;b&gt;.wav" in html and "<b>.wav" not in html


def test_weak_labels_count_recording_for_each_of_its_labels(root, evaluate_json):
    write_audio_file(root / "a.wav", synthesize_smoke_alarm())
    (root / "weak.tsv").write_text("filename\tevent_labels\na.wav\tDog,smoke_alarm\n")
    metrics = evaluate_json(root)
    assert [metrics["labels"][label]["recall"] for label in ("dog_bark", "smoke_alarm")] == [0, 1]
    assert (metrics["accuracy"], metrics["labels"]["smoke_alarm"]["false"]) == (1, 0)


def test_event_after_end_of_recording_excludes_it(root, evaluate_json):
    for name, labels in (("a", "0\t1\tsiren"), ("b", "500\t900\tsiren")):
        write_audio_file(root / f"{name}.wav", build_scene(1))
        (root / f"{name}.txt").write_text(labels)
    metrics = evaluate_json(root, expected_exit_code=1)
    assert metrics["event_count"] == 1 and "must be in seconds" in metrics["unreadable"]["b.wav"]


def test_dataset_with_no_recognized_label_prints_no_accuracy(root):
    (root / "woof").mkdir()
    write_audio_file(root / "woof/a.wav", build_scene(1))
    result = run_edgeguard("evaluate", root, "--json")
    assert (result.returncode, result.stdout) == (1, "") and "--map" in result.stderr


def test_suggest_uses_timed_events_and_keeps_other_settings(root, write_config, capsys):
    for index in range(10):
        burst = generate_noise_burst()
        write_audio_file(root / f"{index}.wav", build_scene(burst / 4, 3, burst))
        (root / f"{index}.txt").write_text("3.6\t4.2\tloud_noise\n0\t1\tdoorbell")
    rule = 'loud_noise: {level_dbfs: -22, hours: "07:00-22:00", modes: [away], priority: high, cooldown_seconds: 5}'
    config = write_config(ONLY_LOUD_NOISE.replace("loud_noise: on", rule))
    before = load_config(config).rules
    after = load_config(write_config(run_in_process(capsys, "evaluate", root, "--suggest", "-c", config).out)).rules
    assert after["loud_noise"].threshold > 0.5 and replace(after["loud_noise"], threshold=0.5) == before["loud_noise"]
    assert not after["doorbell"].enabled
