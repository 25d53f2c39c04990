"""Renders the results of `evaluate` as one HTML file that loads no resources and contains no audio or images."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tornado.template import Loader

from edgeguard import __version__
from edgeguard.evaluation import event_report, text_report
from edgeguard.evaluation.event_metrics import EventMetrics
from edgeguard.evaluation.metrics import BACKGROUND_LABEL, EvaluationMetrics, FileResult

_MAX_MISCLASSIFICATION_ROWS = 500
_BIN_COUNT = 20


class _HistogramBar(NamedTuple):
    label: str
    """The true label of the files that the bar counts."""
    score: float
    """The lower edge of the bin."""
    file_count: int
    height: float
    """From 0 to 1."""


def render_html_report(
    dataset_name: str,
    metrics: EvaluationMetrics,
    results: Sequence[FileResult],
    notes: Sequence[str],
    suggestions_yaml: str | None,
    events: EventMetrics | None = None,
) -> str:
    """The template escapes every value, so file names and labels may contain markup."""
    is_audio = metrics.kind == "sounds"
    template = Loader(str(Path(__file__).parent), autoescape="xhtml_escape").load("report.html")
    return template.generate(
        dataset_name=dataset_name,
        metrics=metrics,
        is_audio=is_audio,
        notes=notes,
        headline=text_report.format_headline(metrics),
        event_headline=event_report.format_event_headline(events) if events else None,
        event_table=event_report.build_event_table(events) if events else None,
        interval_tables=event_report.build_interval_tables(events, _MAX_MISCLASSIFICATION_ROWS) if events else {},
        label_table=text_report.build_label_table(metrics),
        histograms={label: _build_histogram(label, results) for label in metrics.labels} if is_audio else {},
        bin_width=1 / _BIN_COUNT,
        suggestions_yaml=suggestions_yaml,
        misclassification_title=text_report.format_misclassification_title(metrics, _MAX_MISCLASSIFICATION_ROWS),
        misclassification_table=text_report.build_misclassification_table(metrics, _MAX_MISCLASSIFICATION_ROWS),
        version=__version__,
    ).decode()


def _build_histogram(label: str, results: Sequence[FileResult]) -> list[_HistogramBar]:
    """Bin the peak scores of `label`, separately for its own files and for background audio."""
    bars = []
    for true_label in (label, BACKGROUND_LABEL):
        scores = (result.peak_scores[label] for result in results if result.has_label(true_label))
        counts = Counter(min(_BIN_COUNT - 1, int(score * _BIN_COUNT)) for score in scores)
        for index, count in sorted(counts.items()):
            # On a linear scale, one false positive among a thousand files would be invisible.
            height = math.log1p(count) / math.log1p(max(counts.values()))
            bars.append(_HistogramBar(true_label, index / _BIN_COUNT, count, height))
    return bars
