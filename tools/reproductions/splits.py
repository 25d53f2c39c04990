"""The first paper's task: its positive classes, and its training, validation and test sets."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Generic, TypeVar

from tools.reproductions.datasets import ESC50, URBANSOUND, Clip, shuffle_clips

Item = TypeVar("Item")

URBANSOUND_DANGER_LABELS = ("gunshot", "siren", "car_horn", "dog_bark")
DANGER_LABELS = (*URBANSOUND_DANGER_LABELS, "glass_breaking", "scream", "baby_crying", "chainsaw", "cough", "sneeze")
FOLD_COUNT = 5

_GUNSHOT_COUNT, _SCREAM_COUNT = 40, 18
_NEGATIVES_PER_POSITIVE = 1.25
_AUGMENTED_SCREAM_COUNT = 24


@dataclass(frozen=True)
class Task:
    clips: list[Clip]
    """ESC-50, with the gunshots and screams distributed over its folds."""
    tuning: list[Clip]
    """The rest of UrbanSound8K outside the test folds. It determines the uncertainty zone."""
    test: list[Clip]


@dataclass(frozen=True)
class Split(Generic[Item]):
    training: list[Item]
    validation: list[Item]
    test: list[Item]


def build_task(clips: list[Clip]) -> Task:
    urbansound = [clip for clip in clips if clip.dataset == URBANSOUND]
    gunshots = shuffle_clips(clip for clip in urbansound if clip.label == "gunshot" and not clip.is_test)
    screams = _interleave_groups(
        shuffle_clips(clip for clip in clips if clip.label == "scream"), lambda clip: clip.group
    )
    gunshots, screams = gunshots[:_GUNSHOT_COUNT], screams[:_SCREAM_COUNT]
    if not screams:
        raise SystemExit("This experiment needs recordings of screams. Pass their directory as --screams.")
    added = [
        replace(clip, fold=1 + index % FOLD_COUNT)
        for subset in (gunshots, screams)
        for index, clip in enumerate(subset)
    ]
    return Task(
        [*(clip for clip in clips if clip.dataset == ESC50), *added],
        [clip for clip in urbansound if not clip.is_test and clip not in gunshots],
        [clip for clip in urbansound if clip.is_test],
    )


def split_stratified(items: Sequence[Item], get_stratum: Callable[[Item], Hashable]) -> Split[Item]:
    """Split each stratum of the shuffled `items` into 60%, 20% and 20%."""
    ordered = list(chain.from_iterable(_group_items(items, get_stratum)))
    return Split([item for index, item in enumerate(ordered) if index % 5 % 2 == 0], ordered[1::5], ordered[3::5])


def build_fixed_split(task: Task) -> Split[Clip]:
    return split_stratified(shuffle_clips(task.clips), lambda clip: clip.label)


def build_undersampled_split(task: Task, test_fold: int) -> Split[Clip]:
    """Validate on the fold after `test_fold`, and train on the rest, with negatives drawn evenly from every class."""
    validation_fold = test_fold % FOLD_COUNT + 1
    remaining = shuffle_clips(clip for clip in task.clips if clip.fold not in (test_fold, validation_fold))
    positives = [clip for clip in remaining if clip.label in DANGER_LABELS]
    negatives = _interleave_groups(
        [clip for clip in remaining if clip.label not in DANGER_LABELS], lambda clip: clip.label
    )
    negative_count = round(_NEGATIVES_PER_POSITIVE * (len(positives) + len(select_screams_to_augment(positives))))
    return Split(
        positives + negatives[:negative_count],
        *([clip for clip in task.clips if clip.fold == fold] for fold in (validation_fold, test_fold)),
    )


def select_screams_to_augment(training: list[Clip]) -> list[Clip]:
    """Return the original of each augmented copy that brings the screams of `training` to the paper's count."""
    screams = [clip for clip in training if clip.label == "scream"]
    return (screams * _AUGMENTED_SCREAM_COUNT)[len(screams) : _AUGMENTED_SCREAM_COUNT]


def _group_items(items: Sequence[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _interleave_groups(clips: list[Clip], key: Callable[[Clip], str]) -> list[Clip]:
    """Order `clips` round-robin by `key`."""
    return [clip for clip in chain.from_iterable(zip_longest(*_group_items(clips, key))) if clip]
