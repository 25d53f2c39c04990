"""`edgeguard evaluate`: prints metrics for a directory of labeled recordings or face crops."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from edgeguard.cli.config_file import read_config
from edgeguard.cli.progress import ProgressBar
from edgeguard.cli.scan import report_verifier_errors
from edgeguard.config.schema import Config
from edgeguard.daemon.memory import keep_freed_memory
from edgeguard.errors import EdgeguardError
from edgeguard.evaluation.annotations.loader import load_annotations
from edgeguard.evaluation.audio import AudioTask, is_audio_dataset
from edgeguard.evaluation.class_names import parse_mappings
from edgeguard.evaluation.dataset import Dataset, load_dataset
from edgeguard.evaluation.event_metrics import EventMetrics, compute_event_metrics
from edgeguard.evaluation.event_report import format_event_report
from edgeguard.evaluation.metrics import EvaluationMetrics, FileResult, compute_metrics
from edgeguard.evaluation.task import EvaluationTask, evaluate_examples
from edgeguard.evaluation.text_report import format_suggestions, format_text_report
from edgeguard.evaluation.thresholds import suggest_threshold
from edgeguard.sinks.console import format_json
from edgeguard.sources.display import sanitize_file_name


def main(arguments: Namespace) -> int:
    keep_freed_memory()
    config = read_config(arguments.config)
    if arguments.report:
        _check_report_path(arguments.report)
    dataset = load_dataset(arguments.directory)
    for name, error in dataset.read_errors.items():
        print(f"{name}: {error}", file=sys.stderr)
    task = _create_task(dataset, config, arguments)
    results, read_errors = _run_task(task, dataset)
    metrics = compute_metrics(task.kind, results, task.thresholds)
    payload = msgspec.to_builtins(metrics) | {"notes": task.notes, "unreadable": read_errors}
    events, suggestions_yaml, verifier_errors = None, None, set()
    if isinstance(task, AudioTask):
        measured_config, verifier_errors = task.factory.config, task.factory.verifier_errors
        if task.annotation_count is not None:
            payload["event_count"] = task.annotation_count
        if task.timed_recordings:
            payload["events"] = events = compute_event_metrics(task.timed_recordings, task.thresholds)
        if arguments.suggest:
            payload["suggestions"] = suggestions = {
                label: suggest_threshold(measured_config.registry[label], threshold, task.segments)
                for label, threshold in task.thresholds.items()
                if threshold is not None
            }
            suggestions_yaml = format_suggestions(suggestions, config, measured_config)
    print(format_json(payload) if arguments.json else suggestions_yaml or _format_report(metrics, events))
    if arguments.report:
        # Imported lazily, because Tornado is slow to import.
        from edgeguard.evaluation.html_report import render_html_report

        notes = [*task.notes, *(f"{name} was skipped: {error}." for name, error in read_errors.items())]
        html = render_html_report(sanitize_file_name(dataset.name), metrics, results, notes, suggestions_yaml, events)
        _write_report(arguments.report, html)
    report_verifier_errors(verifier_errors)
    return 1 if read_errors or verifier_errors else 0


def _create_task(dataset: Dataset, config: Config, arguments: Namespace) -> EvaluationTask:
    mapping = parse_mappings(arguments.mappings, config.registry)
    annotations = load_annotations(dataset)
    if is_audio_dataset(dataset, annotations, config.registry) or (mapping and dataset.audio_examples):
        return AudioTask(dataset, annotations, config, mapping, use_full_verifier=arguments.second_opinion)
    if arguments.suggest:
        raise EdgeguardError(f"--suggest tunes audio thresholds, but {dataset.display_path} contains images.")
    if mapping:
        raise EdgeguardError(f"--map assigns audio labels, but {dataset.display_path} contains images.")
    return _create_face_task(dataset)


def _format_report(metrics: EvaluationMetrics, events: EventMetrics | None) -> str:
    blocks = [format_event_report(events)] if events else []
    # An accuracy by file says little about recordings that have many events.
    if events is None or events.file_count < metrics.file_count:
        blocks.append(format_text_report(metrics))
    return "\n\n".join(blocks)


def _create_face_task(dataset: Dataset) -> EvaluationTask:
    try:
        from edgeguard.evaluation.face_crops import FaceTask
    except ImportError as error:
        raise EdgeguardError(f"Images need the extra `camera` ({error}): pip install '.[camera]'") from None
    return FaceTask(dataset)


def _run_task(task: EvaluationTask, dataset: Dataset) -> tuple[list[FileResult], dict[str, str]]:
    """Return the result of each readable file, and the error of each other file by name."""
    # Notes are printed first, so that a misspelled directory is noticed before a long run.
    _print_notes(task.notes)
    printed_note_count = len(task.notes)
    results, read_errors = [], dict(dataset.read_errors)
    with closing(ProgressBar([str(example.path) for example in task.examples])) as progress:
        for example, result in evaluate_examples(task, dataset, progress.advance_seconds):
            if isinstance(result, FileResult):
                results.append(result)
            else:
                read_errors[example.name] = str(result)
                progress.print_line(f"{example.name}: {result}", sys.stderr)
            progress.finish_file()
    _print_notes(task.notes[printed_note_count:])
    return results, read_errors


def _print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def _check_report_path(file: Path) -> None:
    """Reject a path that would fail only after a long run, or would overwrite a recording."""
    name = sanitize_file_name(file)
    if file.suffix.lower() not in (".html", ".htm"):
        raise EdgeguardError(f"--report writes a .html file, not {name}.")
    if not file.parent.is_dir():
        raise EdgeguardError(f"cannot write {name}: its directory does not exist.")
    if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        raise EdgeguardError(f"cannot write {name}: it is a directory, or permission is denied.")


def _write_report(file: Path, html: str) -> None:
    try:
        file.write_text(html, encoding="utf-8")
    except OSError as error:
        raise EdgeguardError(f"cannot write {sanitize_file_name(file)}: {error.strerror}.") from None
