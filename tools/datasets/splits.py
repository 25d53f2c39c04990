"""Assign each clip to training or validation, and drop the clips that would leak test data."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import PurePath

from edgeguard.labels import LabelRegistry
from tools.datasets.clips import UNLABELED, Clip
from tools.datasets.deduplicate import find_copies, find_copies_exhaustively
from tools.datasets.pseudo_labels import annotate_clip
from tools.datasets.sources import FREESOUND_PREFIX, hash_to_fraction

_VALIDATION_FRACTION = 0.14
_MAX_VALIDATION_GROUP_SIZE = 30
# This many copies imply other takes of the same glass or voice, so all of the origin's clips of that label are dropped.
_MIN_COPIES_TO_DROP_COLLECTION = 4
# These have too many clips to search for duplicates.
_ABUNDANT_LABELS = ("speech", "dog_bark", "cough")

log = logging.getLogger(__name__)


def split_clips(
    clips: list[Clip], registry: LabelRegistry, reserved_freesound_ids: set[str], holdout_origins: Collection[str]
) -> list[Clip]:
    """Return the clips of the `train` and `validation` splits, without the `test` clips and their copies.

    Every clip of `holdout_origins` is a validation clip.
    """
    test_clips = [clip for clip in clips if clip.recording.split == "test"]
    public_origins = {clip.recording.origin for clip in clips if clip.recording.is_weakly_labeled}
    if overlap := sorted(public_origins & {clip.recording.origin for clip in test_clips}):
        raise SystemExit(f"sources.csv lists {', '.join(overlap)}, which the test split contains. Remove those rows.")
    reserved_ids = reserved_freesound_ids | {clip.recording.group.removeprefix(FREESOUND_PREFIX) for clip in test_clips}
    unique_clips = {(clip.recording.origin, clip.recording.name): clip for clip in clips}.values()
    all_labels = {clip: label for clip in unique_clips if (label := annotate_clip(clip, registry).label)}
    # The expensive searches cover only the labels that are enabled by default, whose few recordings are copied most.
    labels = {clip: label for clip, label in all_labels.items() if registry[label].enabled}
    rare_labels = {clip: label for clip, label in all_labels.items() if label not in _ABUNDANT_LABELS}
    usable_clips = [
        clip
        for clip in unique_clips
        if clip.recording.split != "test"
        and not (clip.recording.is_weakly_labeled and _find_freesound_ids(clip) & reserved_ids)
    ]
    usable_clips = _drop_duplicates(_drop_test_copies(usable_clips, test_clips, labels), rare_labels)
    group_sizes = Counter(clip.recording.group for clip in usable_clips)

    def assign_split(clip: Clip) -> Clip:
        recording = clip.recording
        is_validation = recording.origin in holdout_origins or (
            recording.label != UNLABELED and is_validation_group(recording.group, group_sizes[recording.group])
        )
        return replace(clip, recording=replace(recording, split="validation" if is_validation else "train"))

    return [assign_split(clip) for clip in usable_clips]


def is_validation_group(group: str, group_size: int) -> bool:
    return hash_to_fraction(group) < _VALIDATION_FRACTION and group_size <= _MAX_VALIDATION_GROUP_SIZE


def _find_freesound_ids(clip: Clip) -> set[str]:
    """Return the strings that may be the clip's Freesound id. Most collections keep it in the file name."""
    numbers = re.findall(r"\d{4,}", PurePath(clip.recording.name).stem)
    return {*numbers, clip.recording.group.removeprefix(FREESOUND_PREFIX)}


def _drop_test_copies(clips: list[Clip], test_clips: list[Clip], labels: Mapping[Clip, str]) -> list[Clip]:
    public_clips = [clip for clip in clips if clip.recording.is_weakly_labeled]
    copies = {copy for _, copy in find_copies(test_clips, public_clips)}
    copies |= {copy for copy, _ in find_copies([clip for clip in public_clips if clip in labels], test_clips)}
    test_labels = {labels[clip] for clip in test_clips if clip in labels}
    for label in test_labels:
        originals = [clip for clip in test_clips if labels.get(clip) == label]
        copies.update(find_copies_exhaustively(originals, [clip for clip in public_clips if labels.get(clip) == label]))
    log.info("Copies of test clips: %s", Counter((clip.recording.origin, clip.recording.label) for clip in copies))
    copy_counts = Counter(
        (clip.recording.origin, clip.recording.label)
        for clip in copies
        if clip in labels and clip.recording.label != UNLABELED
    )
    groups = {clip.recording.group for clip in copies}
    return [
        clip
        for clip in clips
        if clip.recording.group not in groups
        and copy_counts[clip.recording.origin, clip.recording.label] < _MIN_COPIES_TO_DROP_COLLECTION
    ]


def _drop_duplicates(clips: list[Clip], labels: Mapping[Clip, str]) -> list[Clip]:
    """Keep the first copy of each clip in `labels`, so that none is in both training and validation."""
    indices = {clip: index for index, clip in enumerate(clips)}
    pairs = find_copies([clip for clip in clips if clip in labels], clips)
    duplicates = {max(pair, key=indices.__getitem__) for pair in pairs}
    log.info("Duplicates: %s", Counter((clip.recording.origin, clip.recording.label) for clip in duplicates))
    return [clip for clip in clips if clip not in duplicates]
