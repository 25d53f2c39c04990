"""The parts of tools.reproductions that need no PyTorch."""

import csv
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.config.schema import Zone
from tools.reproductions import datasets, detectors, metrics, pooling, recordings, rules, splits, synthetic, windowing
from tools.reproductions.__main__ import build_parser, main
from tools.reproductions.cache import ResultCache
from tools.reproductions.captions import ClipCaptioner
from tools.reproductions.datasets import ESC50, OTHER, URBANSOUND, Clip

SCORED_EXAMPLES = st.lists(st.tuples(st.booleans(), st.integers(0, 9)), min_size=2, max_size=30).filter(
    lambda pairs: len({danger for danger, _ in pairs}) == 2
)


@pytest.fixture(scope="module")
def official_directories(tmp_path_factory):
    return synthetic.write_datasets(tmp_path_factory.mktemp("official"))


@pytest.fixture(scope="module")
def clips(official_directories):
    return datasets.load_official_datasets(*official_directories)


@pytest.fixture(scope="module")
def task():
    """A task with the sizes of the real datasets."""
    classes = [*(set(splits.DANGER_LABELS) - {"gunshot", "scream"}), *(f"other{number}" for number in range(42))]
    rows = [(label, ESC50, 1 + number % 5) for label in sorted(classes) for number in range(40)]
    rows += [(label, URBANSOUND, 1 + number % 10) for label in ("gunshot", "drilling") for number in range(100)]
    rows += [("scream", OTHER, 0)] * 30
    return splits.build_task([Clip(Path(f"{number}.wav"), *row, str(number)) for number, row in enumerate(rows)])


def test_task_has_the_papers_sizes(task):
    split = splits.build_fixed_split(task)
    assert (len(task.clips), metrics.build_targets(task.clips, splits.DANGER_LABELS).sum()) == (2058, 378)
    assert [len(split.training), len(split.validation), len(split.test)] == [1235, 412, 411]
    assert len({*split.training, *split.validation, *split.test}) == 2058
    assert Counter(clip.label for clip in split.training)["siren"] == 24


def test_test_folds_are_not_used_for_training_or_tuning(task):
    all_clips = [*task.clips, *task.tuning, *task.test]
    assert len({clip.path for clip in all_clips}) == len(all_clips)
    assert Counter(clip.fold for clip in task.test) == {2: 20, 10: 20}
    validation = datasets.select_shipped_validation([*task.tuning, *task.test])
    assert {clip.fold for clip in validation} == {1, 3}


@pytest.mark.parametrize("fold", range(1, 6))
def test_undersampled_fold_has_the_papers_sizes(task, fold):
    split = splits.build_undersampled_split(task, fold)
    sizes = Counter(clip.label for clip in split.training + splits.select_screams_to_augment(split.training))
    negative_counts = [count for label, count in sizes.items() if label not in splits.DANGER_LABELS]
    assert (sizes["scream"], sizes.total(), sum(negative_counts), set(negative_counts)) == (24, 540, 300, {7, 8})
    assert not {clip.fold for clip in split.training} & {clip.fold for clip in split.validation + split.test}


def test_recordings_in_both_official_datasets_are_dropped_from_urbansound(official_directories, clips, tmp_path):
    urbansound = shutil.copytree(official_directories[1], tmp_path / "copy")
    with (urbansound / "metadata/UrbanSound8K.csv").open("a") as table:
        table.write("1-0.wav,1,1,siren\n")
    loaded_clips = datasets.load_official_datasets(official_directories[0], urbansound, official_directories[2])
    assert [clip.path.name for clip in loaded_clips] == [clip.path.name for clip in clips]
    assert {"gunshot", "scream"} <= {clip.label for clip in loaded_clips}


def test_manifest_saved_by_spreadsheet_gives_the_same_clips(clips, tmp_path):
    with (tmp_path / "manifest.csv").open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.writer(file)
        table.writerow(["file", "label", "dataset", "fold", "group", "split", "rate"])
        table.writerows(
            [clip.path, clip.label, clip.dataset, clip.fold or "", clip.group, "train", SAMPLE_RATE_HZ]
            for clip in clips
        )
    assert datasets.load_manifest_dataset(tmp_path) == clips


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read: No such file"),
        ("file;label\na;b\n", "must be comma-separated"),
        ("file,label,dataset,fold,group,split,rate\na.wav,siren,esc50,1,g,train,8000\n", "missing, such as"),
        ("file,label,dataset,fold,group,split,rate\na.wav,siren,esc50,one,g,train,8000\n", "'one' is not an integer"),
        ("file,label,dataset,fold,group,split,rate\nmanifest.csv,siren,esc50,1,g,train,8000\n", "five folds"),
    ],
)
def test_invalid_dataset_directory_is_refused_with_its_cause(tmp_path, content, message):
    if content:
        (tmp_path / "manifest.csv").write_text(content)
    with pytest.raises(SystemExit, match=message):
        main(["safe", str(tmp_path / "work"), "--sounds", str(tmp_path)])


@given(SCORED_EXAMPLES)
def test_auc_is_the_fraction_of_correctly_ordered_pairs(pairs):
    targets, scores = map(np.array, zip(*pairs, strict=True))
    order = np.sign(scores[targets][:, None] - scores[~targets])
    assert metrics.compute_auc(targets, scores) == pytest.approx((order.mean() + 1) / 2)


@given(SCORED_EXAMPLES, st.sampled_from([0, 0.02, 0.2]))
def test_threshold_has_highest_recall_within_f1_tolerance(pairs, f1_tolerance):
    targets, scores = map(np.array, zip(*pairs, strict=True))
    selected = metrics.compute_metrics(targets, scores >= metrics.select_threshold(targets, scores, f1_tolerance))
    candidates = [metrics.compute_metrics(targets, scores >= level) for level in range(10)]
    near_best = [
        candidate for candidate in candidates if candidate.f1 >= max(other.f1 for other in candidates) - f1_tolerance
    ]
    assert selected in near_best
    assert selected.recall == max(candidate.recall for candidate in near_best)


def test_papers_counts_give_its_metrics():
    targets, predictions = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [1994, 425, 1572, 4428], axis=0).astype(bool).T
    assert np.round(metrics.compute_metrics(targets, predictions), 2).tolist() == [0.56, 0.82, 0.67]


@given(st.integers(1, 200))
def test_windows_overlap_by_half_and_cover_all_samples(length):
    windows = windowing.split_windows(np.arange(1, length + 1), 20)
    assert set(windows.ravel()) - {0} == set(range(1, length + 1))
    assert (windows[1:, :10] == windows[:-1, 10:]).all()
    assert len(windows) == 1 or windows[-1, 10] != 0


def test_zone_spans_the_medians_of_false_negatives_and_false_positives():
    targets = np.array([True] * 4 + [False] * 4)
    scores = np.array([0.1, 0.2, 0.45, 0.9, 0.3, 0.55, 0.6, 0.99])
    assert rules.compute_zone(targets, scores) == Zone(0.2, 0.6)
    assert rules.compute_zone(targets, targets.astype(float)) == Zone(0.5, 0.5)


@pytest.mark.parametrize(
    ("rule", "topology", "predictions", "offloaded"),
    [
        ("cnn_only", rules.PARALLEL, [0, 0, 1, 1], [0, 0, 0, 0]),
        ("distilbert_only", rules.PARALLEL, [1, 1, 0, 0], [1, 1, 1, 1]),
        ("distilbert_only", rules.CASCADE, [0, 1, 0, 1], [0, 1, 1, 0]),
        ("custom_uncertain", rules.PARALLEL, [0, 1, 0, 1], [1, 1, 1, 1]),
    ],
)
def test_cascade_offloads_only_scores_in_the_zone(rule, topology, predictions, offloaded):
    semantic_scores = [rules.SemanticScores(0.5, 1, distilbert) for distilbert in (0.9, 0.9, 0.1, 0.1)]
    decisions = rules.apply_fusion(rule, topology, Zone(0.2, 0.6), np.float32([0.1, 0.3, 0.55, 0.9]), semantic_scores)
    assert (decisions.predictions.tolist(), decisions.offloaded.tolist()) == (predictions, offloaded)


def test_pooling_standardizes_labels_when_that_helps_validation():
    random, targets = np.random.default_rng(0), np.arange(60) < 20
    logits = random.normal(size=(60, 8, len(detectors.LABELS))) / 10
    logits[..., detectors.LABELS.index("siren")] -= 10
    logits[targets, :, detectors.LABELS.index("siren")] += 5
    method = pooling.select_pooling(("siren", "gunshot"), [*logits[::2]], targets[::2])
    assert (method.classify_clips([*logits[1::2]]) == targets[1::2]).all()


def test_interrupted_job_resumes_and_changed_model_invalidates_it(clips, tmp_path):
    cache, model, repeated_clips, processed_clips = ResultCache(tmp_path), tmp_path / "model", clips * 2, []

    def process_clip(clip):
        processed_clips.append(clip)
        if len(processed_clips) == 120:
            raise KeyboardInterrupt
        return clip.label

    model.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        cache.map_clips("labels", model, repeated_clips, process_clip)
    assert cache.map_clips("labels", model, repeated_clips, process_clip) == [clip.label for clip in repeated_clips]
    assert len(processed_clips) == 20 + len(repeated_clips)
    model.write_text("new")
    cache.map_clips("labels", model, repeated_clips, process_clip)
    assert len(processed_clips) == 20 + 2 * len(repeated_clips)


def test_edgeguard_and_yamnet_separate_sirens_from_hum(clips, tmp_path, yamnet_file):
    selected_clips = [clip for clip in clips if clip.is_test and clip.label in ("siren", "air_conditioner")]
    for detector in detectors.create_detectors(ResultCache(tmp_path), yamnet_file):
        scores = pooling.Pooling(["siren"]).score_clips(detector.predict_logits(selected_clips))
        assert metrics.compute_auc(metrics.build_targets(selected_clips, ["siren"]), scores) == 1, detector.name


@pytest.mark.parametrize("with_yamnet", [False, True])
def test_siren_that_ends_early_is_captioned(clips, tmp_path, request, with_yamnet):
    siren = next(clip for clip in clips if clip.label == "siren").read_samples(SAMPLE_RATE_HZ)
    siren[round(2.5 * SAMPLE_RATE_HZ) :] = 0
    captioner = ClipCaptioner(ResultCache(tmp_path), request.getfixturevalue("yamnet_file") if with_yamnet else None)
    assert "siren" in captioner.caption_samples(siren).caption


def test_concatenated_recordings_are_longer_than_a_window(clips, tmp_path):
    long_recordings = recordings.concatenate_test_clips(splits.build_task(clips).test, ResultCache(tmp_path))
    assert [(clip.label, len(clip.read_samples(SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ) for clip in long_recordings] == [
        ("danger", 20),
        ("harmless", 20),
    ]


def test_every_flag_is_documented():
    page = (Path(__file__).parents[2] / "docs/development/reproductions.md").read_text()
    flags = re.findall(r"--[a-z]+", build_parser().format_usage())
    assert [flag for flag in flags if f"`{flag}" not in page] == []
