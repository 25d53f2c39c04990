"""The output of `scan --plot`: a panel for each file, with a row for each enabled label."""

import importlib.util
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.config.schema import Config
from edgeguard.errors import EdgeguardError
from edgeguard.events import AlertEnded, AlertStarted, AudioScores
from edgeguard.video_types import CameraScores

MAX_FILE_COUNT = 12
SUFFIXES = (".png", ".svg", ".pdf")

_MAX_POINT_COUNT = 2000
_ROW_HEIGHT = 1.25

_Curve: TypeAlias = tuple[Any, Any]
"""Times in seconds, and scores."""
_EffectT = TypeVar("_EffectT")


@dataclass
class _Panel:
    source_name: str
    audio_score_blocks: list[Float32Array] = field(default_factory=list)
    camera_rows: list[tuple[float, ...]] = field(default_factory=list)
    """For each analyzed frame, its time and then the score of each camera label."""
    ended_alerts: list[AlertEnded] = field(default_factory=list)
    start_seconds_by_id: dict[str, float] = field(default_factory=dict)


class ScorePlot:
    def __init__(self, file: Path, config: Config, file_count: int) -> None:
        """Check everything that would otherwise fail only after a long scan."""
        if file.suffix.lower() not in SUFFIXES:
            raise EdgeguardError(f"--plot writes {', '.join(SUFFIXES)}, not {file}. Put recordings before --plot.")
        if not file.parent.is_dir():
            raise EdgeguardError(f"cannot write {file}: its directory does not exist.")
        if file_count > MAX_FILE_COUNT:
            raise EdgeguardError(f"--plot takes {MAX_FILE_COUNT} files at most, but got {file_count}.")
        if importlib.util.find_spec("matplotlib") is None:
            raise EdgeguardError('--plot needs matplotlib. In the source directory, run: pip install ".[plot]"')
        self._file, self._rules, self._registry = file, config.rules, config.registry
        self._panels: list[_Panel] = []

    def record_file(self, source_name: str, effects: Iterable[_EffectT]) -> Iterator[_EffectT]:
        """Yield `effects` unchanged, and add a panel once they are exhausted without an error."""
        panel = _Panel(source_name)
        for effect in effects:
            if isinstance(effect, AudioScores):
                panel.audio_score_blocks.append(effect.scores)
            elif isinstance(effect, CameraScores):
                panel.camera_rows.append((effect.analysis.seconds, *effect.label_scores))
            elif isinstance(effect, AlertStarted):
                panel.start_seconds_by_id[effect.id] = effect.offset_seconds
            elif isinstance(effect, AlertEnded):
                panel.ended_alerts.append(effect)
            yield effect
        self._panels.append(panel)

    def save_image(self) -> None:
        if not self._panels:
            return
        from matplotlib.figure import Figure

        curves_by_panel = [self._build_curves(panel) for panel in self._panels]
        heights = [1 + 0.45 * len(curves) for curves in curves_by_panel]
        figure = Figure(figsize=(11, sum(heights)), layout="constrained")
        all_axes = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for axes, panel, curves in zip(all_axes, self._panels, curves_by_panel, strict=True):
            self._draw_panel(axes, panel, curves)
        try:
            figure.savefig(self._file)
        except OSError as error:
            raise EdgeguardError(f"cannot write {self._file}: {error.strerror}.") from None

    def _build_curves(self, panel: _Panel) -> dict[str, _Curve]:
        curves: dict[str, _Curve] = {}
        if panel.audio_score_blocks:
            scores = np.concatenate(panel.audio_score_blocks)
            curves |= _downsample_scores(
                self._registry.audio_labels, (np.arange(len(scores)) + 1) * STEP_SECONDS, scores
            )
        if panel.camera_rows:
            rows = np.array(panel.camera_rows)
            curves |= _downsample_scores(self._registry.camera_labels, rows[:, 0], rows[:, 1:])
        return {label: curve for label, curve in reversed(curves.items()) if self._rules[label].enabled}

    def _draw_panel(self, axes: Any, panel: _Panel, curves: dict[str, _Curve]) -> None:
        baselines = {label: row * _ROW_HEIGHT for row, label in enumerate(curves)}
        for label, baseline in baselines.items():
            seconds, peaks = curves[label]
            axes.fill_between(seconds, baseline, baseline + peaks, color="C0", linewidth=0.6)
            axes.axhline(baseline + self._rules[label].threshold, color="gray", linewidth=0.6, linestyle=":")
        for alert in panel.ended_alerts:
            start, height = panel.start_seconds_by_id[alert.id], baselines[alert.label] + 1.08
            axes.plot([start, start + alert.duration_seconds], [height] * 2, color="C3", marker="v", markevery=[0])
        axes.set_yticks(
            [baseline + 0.5 for baseline in baselines.values()], list(map(self._registry.get_title, baselines))
        )
        axes.set_xlim(0, max([STEP_SECONDS, *(seconds[-1] for seconds, _ in curves.values())]))
        axes.set_xlabel("Seconds. Blue: the score. Dotted: the threshold. Red: an alert.")
        axes.set_title(panel.source_name, loc="left", parse_math=False)


def _downsample_scores(labels: Sequence[str], seconds: Any, scores: Any) -> dict[str, _Curve]:
    """Reduce to _MAX_POINT_COUNT points by max pooling, so that one gunshot in ten hours stays visible."""
    window_starts = np.arange(0, len(scores), -(-len(scores) // _MAX_POINT_COUNT))
    peaks = np.maximum.reduceat(scores, window_starts)
    return {label: (seconds[window_starts], peaks[:, column]) for column, label in enumerate(labels)}
