"""`edgeguard scan`: prints the alerts, or the peak scores, of each file."""

import os
import sys
import zlib
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from edgeguard.audio_types import STEP_SECONDS
from edgeguard.cli.config_file import read_config
from edgeguard.cli.progress import ProgressBar
from edgeguard.config.schema import Config
from edgeguard.csv_writer import format_csv_row
from edgeguard.daemon.memory import keep_freed_memory
from edgeguard.errors import EdgeguardError, SourceError
from edgeguard.evaluation.dataset import load_dataset
from edgeguard.evaluation.plot import ScorePlot
from edgeguard.events import AlertStarted, AudioScores, Effect
from edgeguard.scanning.alert_builder import AlertBuilder
from edgeguard.scanning.pipeline_factory import PipelineFactory
from edgeguard.scanning.scanner import FileScanner, TrackSkipped
from edgeguard.scanning.summary import ScanSummary
from edgeguard.schemas.alerts import Alert
from edgeguard.sinks.console import format_alert_line, format_json
from edgeguard.sources.display import sanitize_file_name
from edgeguard.video_types import CameraScores

_CSV_COLUMNS = ("label", "start", "end", "score", "peak_score", "offset", "detector", "reason")


def main(arguments: Namespace) -> int:
    keep_freed_memory()
    config = read_config(arguments.config)
    paths, has_error = _expand_directories(arguments.files)
    if arguments.annotate and len(paths) > 1:
        raise EdgeguardError(f"--annotate takes one video or image, but got {len(paths)} files.")
    factory = PipelineFactory(config, use_full_verifier=arguments.second_opinion)
    plot = ScorePlot(arguments.plot, config, len(paths)) if arguments.plot else None
    scanner = FileScanner(factory, arguments.annotate, always_scan_video=arguments.summary and not arguments.csv)
    if arguments.csv:
        print(format_csv_row(["source", *(config.registry.audio_labels if arguments.summary else _CSV_COLUMNS)]))
    with closing(ProgressBar(paths)) as progress:
        for number, path in enumerate(paths, 1):
            printer = _FilePrinter(path, config, arguments, progress)
            items = scanner.scan_file(path, id_prefix=f"{zlib.crc32(os.fsencode(path)):08x}-{number}")
            try:
                for item in plot.record_file(printer.source_name, items) if plot else items:
                    printer.handle_item(item)
                printer.print_result()
            except SourceError as error:
                printer.print_diagnostic(str(error), is_error=True)
            has_error |= printer.has_error
            progress.finish_file()
    if plot:
        plot.save_image()
    report_verifier_errors(factory.verifier_errors)
    return 1 if has_error or factory.verifier_errors else 0


def report_verifier_errors(errors: Collection[str]) -> None:
    if errors:
        print(f"Some scores were not verified: {'; '.join(errors)}", file=sys.stderr)


def _expand_directories(names: Sequence[str]) -> tuple[list[str], bool]:
    """Replace each directory in `names` with the files under it. Also return whether an error was printed."""
    paths, errors = [], []
    for name in names:
        if not os.path.isdir(name):
            paths.append(name)
            continue
        dataset = load_dataset(Path(name))
        # Beside recordings, images are cover art or spectrograms.
        examples = dataset.audio_examples or dataset.image_examples
        paths += [str(example.path) for example in examples]
        errors += [f"{dataset.display_path}: {file}: {error}" for file, error in dataset.read_errors.items()]
        errors += [] if examples else [f"{dataset.display_path}: it contains no audio, video or image file"]
    for error in errors:
        print(error, file=sys.stderr)
    return paths, bool(errors)


class _FilePrinter:
    """Prints the output for one file, and advances the progress bar."""

    def __init__(self, path: str, config: Config, arguments: Namespace, progress: ProgressBar) -> None:
        self._path, self._config, self._progress = path, config, progress
        self._prints_json, self._prints_csv, self._prints_summary = arguments.json, arguments.csv, arguments.summary
        # JSON escapes control characters, so the name needs no sanitizing there.
        self.source_name = os.fsencode(path).decode(errors="replace") if arguments.json else sanitize_file_name(path)
        self.has_error = False
        self._summary = ScanSummary(config.registry.audio_labels)
        self._alert_builder = AlertBuilder(config) if arguments.csv and not arguments.summary else None
        self._has_alert = False
        self._video_seconds = 0.0
        self._camera_errors: set[str] = set()

    def handle_item(self, item: Effect | TrackSkipped) -> None:
        if isinstance(item, TrackSkipped):
            self.print_diagnostic(item.message, is_error=item.is_error)
            return
        self._summary.record_effect(item)
        if self._alert_builder:
            self._alert_builder.record_effect(item)
        if isinstance(item, AudioScores):
            self._progress.advance_seconds(len(item.scores) * STEP_SECONDS)
        elif isinstance(item, CameraScores):
            self._handle_camera_scores(item)
        elif isinstance(item, AlertStarted) and not self._prints_summary and not self._prints_csv:
            registry, rules = self._config.registry, self._config.rules
            alert = Alert.from_event(item, self.source_name).with_title_and_priority(registry, rules)
            line = format_json(alert) if self._prints_json else format_alert_line(alert, registry)
            self._progress.print_line(line, sys.stdout)
            self._has_alert = True

    def _handle_camera_scores(self, effect: CameraScores) -> None:
        seconds = effect.analysis.seconds
        # In a video with audio, the audio advances the bar.
        self._progress.advance_seconds(seconds - self._video_seconds if effect.scores.sound is None else 0.0)
        self._video_seconds = seconds
        if effect.error and effect.error not in self._camera_errors:
            self._camera_errors.add(effect.error)
            self.print_diagnostic(f"no usable video at {seconds:.0f} s: {effect.error}", is_error=False)

    def print_diagnostic(self, message: str, *, is_error: bool) -> None:
        self._progress.print_line(f"{sanitize_file_name(self._path)}: {message}", sys.stderr)
        self.has_error |= is_error

    def print_result(self) -> None:
        if self._alert_builder:
            for alert in self._alert_builder.pop_alerts()[1]:
                row = format_csv_row([self.source_name, *(getattr(alert, column) for column in _CSV_COLUMNS)])
                self._progress.print_line(row, sys.stdout)
        elif self._prints_summary and self._prints_csv:
            row = format_csv_row([self.source_name, *_round_scores(self._summary).values()])
            self._progress.print_line(row, sys.stdout)
        elif self._prints_summary:
            format_summary = _format_json_summary if self._prints_json else _format_text_summary
            self._progress.print_line(format_summary(self.source_name, self._summary), sys.stdout)
        elif not self._has_alert and not self._prints_json:
            self._progress.print_line(f"{self.source_name}: no alerts", sys.stdout)


def _round_scores(summary: ScanSummary) -> dict[str, float]:
    """Keep significant digits and not decimals, so that the smallest scores can be ranked."""
    return {label: float(f"{score:.6g}") for label, score in summary.peak_scores.items()}


def _format_json_summary(source_name: str, summary: ScanSummary) -> str:
    payload: dict[str, object] = {"source": source_name, "scores": _round_scores(summary)}
    frame = summary.peak_frame
    if frame and frame.is_still_image:
        payload["faces"] = [
            {"box": np.multiply(face.box, frame.size * 2).round(1).tolist(), "expression": face.expression or "unknown"}
            for face in frame.faces
        ]
    elif frame:
        payload["most_faces"] = len(frame.faces)
    return format_json(payload)


def _format_text_summary(source_name: str, summary: ScanSummary) -> str:
    fields = []
    frame = summary.peak_frame
    if frame and frame.is_still_image:
        expression_counts = Counter(face.expression or "unknown" for face in frame.faces)
        fields = [f"faces {len(frame.faces)}", *(f"{name} {count}" for name, count in expression_counts.most_common())]
    elif frame:
        fields = [f"most_faces {len(frame.faces)}"]
    if any(summary.peak_scores.values()) or not frame:
        scores = _round_scores(summary)
        fields += [f"{label} {scores[label]:#.3g}" for label in sorted(scores, key=scores.__getitem__, reverse=True)]
    return f"{source_name}: " + ", ".join(fields)
