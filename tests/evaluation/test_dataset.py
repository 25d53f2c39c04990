import os

import pytest

from edgeguard.errors import EdgeguardError
from edgeguard.evaluation import dataset as dataset_module
from edgeguard.evaluation.dataset import load_dataset
from edgeguard.evaluation.label_matcher import LabelMatcher
from edgeguard.labels import load_registry

MATCHER = LabelMatcher(load_registry().audio_labels, {})


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"")


@pytest.mark.parametrize("name", ["glass_breaking", "Glass Breaking", "GLASS-BREAKING ", "03_glassBreaking (2)"])
def test_matcher_ignores_case_separators_and_digits(name):
    assert MATCHER.find_label(["2026", name, "sirens"]) == "glass_breaking"


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("glass_braking", "glass_breaking"),
        ("glass", "glass_breaking"),
        ("breaking glass", "glass_breaking"),
        ("smoke", "smoke_alarm"),
        ("smoek_alarm", "smoke_alarm"),
        ("screaming", "scream"),
        ("baby_cry", "baby_crying"),
    ],
)
def test_misspelled_name_is_near_miss_and_not_label(name, label):
    assert MATCHER.find_label([name]) is None
    assert MATCHER.find_near_miss([name]) == (name, label)


@pytest.mark.parametrize("name", ["kitchen", "clock_alarm", "car alarm", "cow", "2026", "台所"])
def test_unrelated_name_is_not_near_miss(name):
    assert MATCHER.find_near_miss([name]) is None


def test_dataset_skips_hidden_and_system_files(tmp_path):
    create_files(
        tmp_path, "a/1.WAV", "a/._1.wav", "a/Thumbs.db", "a/x.pdf", "a/b/2.png", "__MACOSX/a/1.wav", ".git/1.wav"
    )
    create_files(tmp_path, "manifest.csv", "empty/.DS_Store")
    dataset = load_dataset(tmp_path)
    assert [example.name for example in (*dataset.audio_examples, *dataset.image_examples)] == ["a/1.WAV", "a/b/2.png"]
    assert (dataset.other_suffix_counts, dataset.empty_directories, dataset.read_errors) == ({".pdf": 1}, ["empty"], {})


def test_dataset_follows_links_without_cycles_and_opens_no_pipe(tmp_path):
    create_files(tmp_path, "elsewhere/1.wav")
    (root := tmp_path / "root").mkdir()
    (root / "siren").symlink_to(tmp_path / "elsewhere")
    (root / "siren/back").symlink_to(root)
    (root / "siren/gone.wav").symlink_to(tmp_path / "absent")
    os.mkfifo(root / "siren/pipe.wav")
    dataset = load_dataset(root)
    assert [example.name for example in dataset.audio_examples] == ["siren/1.wav"]
    assert list(dataset.read_errors) == ["siren/gone.wav", "siren/pipe.wav"]


def test_dataset_over_file_or_depth_limit_is_refused(tmp_path, monkeypatch):
    create_files(tmp_path, "deep/" + "a/" * dataset_module.MAX_DEPTH + "a/1.wav", "many/1.wav", "many/2.wav")
    with pytest.raises(EdgeguardError, match="deep"):
        load_dataset(tmp_path / "deep")
    monkeypatch.setattr(dataset_module, "MAX_FILE_COUNT", 1)
    with pytest.raises(EdgeguardError, match="more than 1 files"):
        load_dataset(tmp_path / "many")
