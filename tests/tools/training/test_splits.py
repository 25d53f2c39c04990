import numpy as np
import pytest
import soxr

from edgeguard.audio_types import SAMPLE_RATE_HZ
from tools.datasets.pseudo_labels import annotate_clip
from tools.datasets.sources import SOURCES_PATH, read_table, select_recordings
from tools.datasets.splits import split_clips
from tools.training.audio.recipe import load_recipe


def get_names(clips):
    return {clip.recording.name for clip in clips}


def test_split_drops_a_test_clip_its_resampled_copy_and_the_copys_group(make_clip, recipe_registry):
    original = make_clip("original", "gunshot", "test")
    narrowband = soxr.resample(soxr.resample(original.read_samples(), SAMPLE_RATE_HZ, 8000), 8000, SAMPLE_RATE_HZ)
    clips = [
        original,
        make_clip("second", split="test"),
        make_clip("copy", "gunshot", samples=np.pad(narrowband / 2, (777, 0)), group="take"),
        make_clip("sibling", "gunshot", group="take"),
        make_clip("unrelated", "gunshot"),
        make_clip("door"),
    ]
    assert get_names(split_clips(clips, recipe_registry, set(), ())) == {"unrelated", "door"}


def test_split_drops_a_clip_with_a_reserved_freesound_id_in_its_name_or_group(make_clip, recipe_registry):
    clips = [make_clip("a", split="test", group="freesound-5555"), make_clip("b", split="test")]
    clips += map(make_clip, ["5555__someone__door", "7777-6-0-0", "77771", "other"])
    clips.append(make_clip("344-3-0-0", group="freesound-344"))
    assert get_names(split_clips(clips, recipe_registry, {"7777", "344"}, ())) == {"77771", "other"}


def test_split_assigns_each_group_to_one_split(make_clip, recipe_registry):
    clips = [make_clip(name, split="test") for name in "ab"]
    clips += [make_clip(f"clip {index}", group=f"g{index % 40}") for index in range(120)]
    pairs = {(clip.recording.group, clip.recording.split) for clip in split_clips(clips, recipe_registry, set(), ())}
    assert len(pairs) == 40
    assert {split for _, split in pairs} == {"train", "validation"}


def test_split_assigns_every_clip_of_a_holdout_origin_to_validation(make_clip, recipe_registry):
    clips = [make_clip(name, split="test") for name in "ab"]
    clips += [make_clip(f"clip {index}", "mixed", origin="held/out") for index in range(20)]
    splits = [clip.recording.split for clip in split_clips(clips, recipe_registry, set(), ["held/out"])]
    assert splits == ["validation"] * 20


@pytest.mark.parametrize(
    ("source_label", "scores", "expected_label", "is_scream_uncertain"),
    [
        ("scream", {"scream": 0.1}, "scream", True),
        ("scream", {"scream": 0.0}, None, True),
        ("mixed", {"scream": 0.9}, "scream", True),
        ("mixed", {"scream": 0.9, "speech": 1.0}, "scream", True),
        ("mixed", {"scream": 0.3}, None, True),
        ("mixed", {"scream": 0.0}, None, False),
        ("laughter", {"scream": 0.5}, None, False),
        ("knock", {"door_knock": 0.1}, "door_knock", False),
        ("kitchen", {"running_water": 0.6, "scream": 0.7}, "running_water", False),
    ],
)
def test_annotation_checks_the_source_label_against_yamnet(
    make_clip, recipe_registry, source_label, scores, expected_label, is_scream_uncertain
):
    annotation = annotate_clip(make_clip("clip", source_label, scores=scores), recipe_registry)
    assert annotation.label == expected_label
    assert annotation.is_uncertain[recipe_registry.model_labels.index("scream")] == is_scream_uncertain


def test_source_groups_with_a_freesound_id_are_the_same_in_every_origin():
    row = {"label": "siren", "limit": "9", "match": "^audio/", "group": r"/(?P<freesound>\d+)-"}
    paths = ["audio/123-8-0-0.wav", "audio/notes.txt", "other/456-8-0-0.wav"]
    for origin in ("first/copy", "second/copy"):
        source = select_recordings(row | {"origin": origin}, paths, str.encode)
        assert [recording.group for recording in source.recordings] == ["freesound-123"]


def test_holdout_origins_of_the_recipe_are_listed_sources():
    origins = {row["origin"] for row in read_table(SOURCES_PATH)}
    # This one is in the manifest of the sounds directory, which is not in the repository.
    assert set(load_recipe().holdout_origins) - origins == {"AssafAssaf/GlassBreakageDetector"}
