"""What the evaluation of audio and that of face crops have in common."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Protocol, TypeAlias

from edgeguard.errors import EdgeguardError, SourceError
from edgeguard.evaluation.dataset import Dataset, Example
from edgeguard.evaluation.formatting import format_count, format_names
from edgeguard.evaluation.label_matcher import LabelMatcher
from edgeguard.evaluation.metrics import DatasetKind, FileResult

ProgressCallback: TypeAlias = Callable[[float], None]
"""Receives the seconds of audio that were processed since the previous call."""


class EvaluationTask(Protocol):
    kind: DatasetKind
    known_labels: Sequence[str]
    examples: Sequence[Example]
    thresholds: Mapping[str, float | None]
    """The threshold of each measured label."""

    @property
    def notes(self) -> Sequence[str]:
        """Remarks on skipped or doubtful files. `evaluate_example` may append more."""

    def evaluate_example(self, example: Example, report_progress: ProgressCallback) -> FileResult:
        """Raise SourceError if the file is unreadable."""


def evaluate_examples(
    task: EvaluationTask, dataset: Dataset, report_progress: ProgressCallback
) -> Iterator[tuple[Example, FileResult | SourceError]]:
    """Yield the result or the error of each of `task.examples`. Raise EdgeguardError if there is no result at all."""
    if not task.examples:
        raise EdgeguardError(
            f"{dataset.display_path} contains nothing to evaluate. Add an annotation file, "
            f"or put the files in a subdirectory for each label: {', '.join(task.known_labels)}."
        )
    has_result = False
    for example in task.examples:
        try:
            yield example, task.evaluate_example(example, report_progress)
            has_result = True
        except SourceError as error:
            yield example, error
    if not has_result:
        raise EdgeguardError(f"No file in {dataset.display_path} could be read.")


def assign_labels(
    dataset: Dataset, examples: Sequence[Example], matcher: LabelMatcher
) -> tuple[dict[Example, str], list[Example], list[str]]:
    """Return the labeled examples, those in other subdirectories, and a note on any directly under the root.

    If no subdirectory names a label but the root does, every example has the root's label.
    """
    find_label = cache(matcher.find_label)
    labeled = {example: label for example in examples if (label := find_label(example.directories))}
    if not labeled and (label := matcher.find_label([dataset.name])):
        return dict.fromkeys(examples, label), [], []
    unlabeled = [example for example in examples if example not in labeled]
    notes = []
    if names := [example.name for example in unlabeled if not example.directories]:
        notes.append(f"Skipped {format_count(len(names), 'file')} in no label's directory: {format_names(names)}.")
    return labeled, [example for example in unlabeled if example.directories], notes


def describe_skipped_files(dataset: Dataset, media_type: str, other_files: Sequence[Example]) -> list[str]:
    """Return notes on the empty directories, and on the files not of `media_type`."""
    notes = []
    if counts := dataset.other_suffix_counts + Counter(example.path.suffix.lower() for example in other_files):
        notes.append(
            f"Skipped {format_count(counts.total(), 'file')} with no {media_type} suffix: {format_names(counts)}."
        )
    if dataset.empty_directories:
        notes.append(f"Empty: {format_names(dataset.empty_directories)}.")
    return notes
