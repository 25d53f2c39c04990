"""Decides which labels occur in each recording, from its annotations or else from its directory."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from edgeguard.errors import EdgeguardError
from edgeguard.evaluation.annotations.loader import DatasetAnnotations
from edgeguard.evaluation.class_names import SKIP, build_class_matcher, build_label_matcher
from edgeguard.evaluation.dataset import Dataset, Example
from edgeguard.evaluation.formatting import format_count, format_names
from edgeguard.evaluation.label_matcher import build_exact_key
from edgeguard.evaluation.metrics import BACKGROUND_LABEL
from edgeguard.evaluation.task import assign_labels
from edgeguard.labels import LabelRegistry

_MAX_LISTED_CLASSES = 60


class Event(NamedTuple):
    label: str
    onset_seconds: float | None
    """None if the event is anywhere in its recording."""
    offset_seconds: float | None


@dataclass(frozen=True)
class Truth:
    """What one recording contains."""

    labels: tuple[str, ...]
    """Empty for background audio."""
    events: Sequence[Event] | None = None
    """The events of `labels`. None unless an annotation file gives times."""
    annotation_count: int | None = None
    """The annotations of any class. None if no annotation file lists the recording."""
    near_miss_label: str | None = None
    """The label that the name of an unrecognized class resembles."""


class GroundTruth:
    """Raises EdgeguardError if it has recordings, but cannot tell what any of them contains."""

    def __init__(
        self, dataset: Dataset, annotations: DatasetAnnotations, registry: LabelRegistry, mapping: Mapping[str, str]
    ) -> None:
        self.by_recording: dict[Example, Truth] = {}
        self.notes: list[str] = []
        self._annotations, matcher = annotations, build_class_matcher(registry, mapping)
        self._find_label = cache(matcher.find_label)
        self._find_near_miss = cache(build_label_matcher(registry).find_near_miss)
        self._unrecognized_names: dict[tuple[str, ...], None] = {}
        """Each is a class name, or the directories of a recording."""
        self._renamed_classes: dict[str, str] = {}
        directory_labels, in_other_directories, _ = assign_labels(dataset, dataset.audio_examples, matcher)
        # In a dataset of annotation files, a recording that they omit may contain anything.
        annotated_directories = {recording.directories for recording in annotations.by_recording}
        has_directory_layout = not annotations.by_recording or directory_labels.keys() - annotations.by_recording.keys()
        background = {
            recording
            for recording in (in_other_directories if has_directory_layout else ())
            if recording.directories not in annotated_directories
        }
        unlabeled_names, skipped_count = [], 0
        for recording in dataset.audio_examples:
            if recording in annotations.by_recording:
                truth = self._read_annotations(recording, directory_labels.get(recording))
            elif label := directory_labels.get(recording):
                truth = Truth(() if label == BACKGROUND_LABEL else (label,))
            elif recording in background:
                truth = Truth((), near_miss_label=self._record_unrecognized_name(recording.directories))
            else:
                unlabeled_names.append(recording.name)
                continue
            if SKIP in truth.labels:
                skipped_count += 1
            else:
                self.by_recording[recording] = truth
        self._add_notes(dataset, mapping, unlabeled_names, skipped_count)
        self._check_labels(dataset, registry)

    def _read_annotations(self, recording: Example, directory_label: str | None) -> Truth:
        annotations = self._annotations.by_recording[recording]
        labels = [self._find_label((item.class_name,)) if item.class_name else directory_label for item in annotations]
        near_miss_label = None
        for item, label in zip(annotations, labels, strict=True):
            if label is None:
                near_miss_label = self._record_unrecognized_name((item.class_name or '""',)) or near_miss_label
            elif item.class_name and item.class_name != label:
                self._renamed_classes[item.class_name] = label
        if annotations and not any(labels) and directory_label not in (None, BACKGROUND_LABEL):
            return Truth((str(directory_label),), annotation_count=len(annotations))
        events = [
            Event(label, item.onset_seconds, item.offset_seconds)
            for item, label in zip(annotations, labels, strict=True)
            if label and label != BACKGROUND_LABEL
        ]
        is_timed = recording in self._annotations.timed_recordings
        distinct_labels = tuple(dict.fromkeys(event.label for event in events))
        return Truth(distinct_labels, events if is_timed else None, len(annotations), near_miss_label)

    def _record_unrecognized_name(self, names: tuple[str, ...]) -> str | None:
        """Return the label that one of `names` resembles."""
        self._unrecognized_names[names] = None
        return match.label if (match := self._find_near_miss(names)) else None

    def _add_notes(
        self, dataset: Dataset, mapping: Mapping[str, str], unlabeled_names: Sequence[str], skipped_count: int
    ) -> None:
        if unlabeled_names:
            reason = "with no annotation" if self._annotations.by_recording else "in no label's directory"
            count = format_count(len(unlabeled_names), "file")
            self.notes.append(f"Skipped {count} {reason}: {format_names(unlabeled_names)}.")
        if skipped_count:
            self.notes.append(f"Skipped {format_count(skipped_count, 'file')} of a class that is mapped to {SKIP}.")
        present_keys = set(map(build_exact_key, self._list_names(dataset))) if mapping else set()
        if unused_names := [name for name in mapping if build_exact_key(name) not in present_keys]:
            self.notes.append(f"Mapped, but not in the dataset: {format_names(unused_names)}.")
        if pairs := sorted(f"{name}={label}" for name, label in self._renamed_classes.items()):
            self.notes.append(f"Mapped: {format_names(pairs, _MAX_LISTED_CLASSES)}.")
        near_misses = {names: match for names in self._unrecognized_names if (match := self._find_near_miss(names))}
        for name, label in dict.fromkeys(near_misses.values()):
            self.notes.append(f"{name} is not a label, so it counts as {BACKGROUND_LABEL} sound. Did you mean {label}?")
        if other_names := sorted(names[0] for names in self._unrecognized_names if names not in near_misses):
            self.notes.append(f"Counted as {BACKGROUND_LABEL} sound: {format_names(other_names, _MAX_LISTED_CLASSES)}.")

    def _list_names(self, dataset: Dataset) -> Iterable[str]:
        names = {name for recording in dataset.audio_examples for name in recording.directories} | {dataset.name}
        return names | {item.class_name for items in self._annotations.by_recording.values() for item in items}

    def _check_labels(self, dataset: Dataset, registry: LabelRegistry) -> None:
        """Refuse to count every detection as false, unless all recordings are declared to be background audio."""
        if not self._unrecognized_names or any(truth.labels for truth in self.by_recording.values()):
            return
        names = format_names(sorted("/".join(names) for names in self._unrecognized_names))
        message = (
            f"{dataset.display_path} has no class or directory that names a label, so no accuracy can be measured. "
            f"Its names are: {names}. Assign each with --map NAME=LABEL, or with --map NAME={BACKGROUND_LABEL} if it "
            f"should raise no alert. The labels are: {', '.join(registry.audio_labels)}, and those of "
            "`edgeguard sounds list --all`."
        )
        raise EdgeguardError("\n".join([*self._list_hints(), message]))

    def _list_hints(self) -> list[str]:
        matches = filter(None, map(self._find_near_miss, self._unrecognized_names))
        hints = [f"{name} is not a label. Did you mean {label}?" for name, label in dict.fromkeys(matches)]
        return [*self._annotations.notes, *hints]
