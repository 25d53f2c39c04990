"""Formats the results of `evaluate` as tables for a terminal, and suggested thresholds as YAML."""

import json
from collections.abc import Mapping

import msgspec

from edgeguard.config.schema import Config, build_default_rules
from edgeguard.evaluation.formatting import Table, format_cell, format_count, format_duration, format_table
from edgeguard.evaluation.metrics import BACKGROUND_LABEL, EvaluationMetrics
from edgeguard.evaluation.thresholds import Suggestion

_MAX_MISCLASSIFICATION_ROWS = 10


def format_headline(metrics: EvaluationMetrics) -> str:
    total = format_count(metrics.file_count, "recording" if metrics.kind == "sounds" else "face")
    correct_count = metrics.file_count - len(metrics.misclassifications)
    headline = f"Accuracy {metrics.accuracy:.1%}: {correct_count:,} right of {total}."
    if BACKGROUND_LABEL not in metrics.confusion:
        return headline
    duration = format_duration(metrics.background_seconds)
    background_file_count = sum(metrics.confusion[BACKGROUND_LABEL].values())
    return f"{headline} Everyday sound: {duration} in {format_count(background_file_count, 'file')}."


def build_label_table(metrics: EvaluationMetrics) -> Table:
    table = [["Label", "Files", "Found", "False", "Recall", "Precision", "F1", "Threshold", "False/hour"]]
    for label, row in metrics.labels.items():
        counts = (f"{count:,}" for count in (row.file_count, row.true_positives, row.false_positives))
        values = (row.recall, row.precision, row.f1, row.threshold, row.false_alerts_per_hour)
        table.append([label, *counts, *map(format_cell, values, (".0%", ".0%", ".2f", "g", ".1f"))])
    return table if metrics.kind == "sounds" else [cells[:-2] for cells in table]


def build_misclassification_table(metrics: EvaluationMetrics, max_rows: int) -> Table:
    rows = ([row.file, row.label, row.prediction, f"{row.score:.2f}"] for row in metrics.misclassifications[:max_rows])
    return [["File", "Label", "Prediction", "Score"], *rows]


def format_misclassification_title(metrics: EvaluationMetrics, max_rows: int) -> str:
    count = len(metrics.misclassifications)
    return "Misclassified" + (f": the {max_rows} of {count:,} with the highest scores" if count > max_rows else "")


def format_text_report(metrics: EvaluationMetrics) -> str:
    blocks = [
        format_headline(metrics),
        format_table(build_label_table(metrics)),
        "Confusion matrix: a row for each label, and a column for each prediction\n"
        + format_table(_build_confusion_table(metrics)),
    ]
    if metrics.misclassifications:
        title = format_misclassification_title(metrics, _MAX_MISCLASSIFICATION_ROWS)
        # File names vary most in length, so they go last.
        table = [[*row[1:], row[0]] for row in build_misclassification_table(metrics, _MAX_MISCLASSIFICATION_ROWS)]
        blocks.append(f"{title}\n{format_table(table, left_aligned_columns=(0, 1, 3))}")
    return "\n\n".join(blocks)


def _build_confusion_table(metrics: EvaluationMetrics) -> Table:
    # The columns are numbered, because their names would not fit across a terminal.
    numbers = {label: str(number) for number, label in enumerate(metrics.prediction_labels, 1)}
    table = [["", *numbers.values()]]
    for label, number in numbers.items():
        counts = metrics.confusion.get(label, {}).values()
        table.append([f"{number:>2} {label}", *(str(count or ".") for count in counts)])
    return table


def format_suggestions(suggestions: Mapping[str, Suggestion], config: Config, measured_config: Config) -> str:
    """Return a complete `sounds` section, which differs from `config.rules` only in the suggested thresholds.

    `measured_config` also has the labels that were turned on for the evaluation.
    """
    default_rules = build_default_rules(measured_config.registry)
    lines = ["sounds:"]
    for label, default_rule in default_rules.items():
        rule, suggestion = config.rules.get(label, default_rule), suggestions.get(label)
        if suggestion is None and rule == default_rule:
            continue
        entries = [f"threshold: {suggestion.threshold if suggestion else rule.threshold}"]
        if not rule.enabled:
            entries.append("enabled: off")
        defaults = msgspec.to_builtins(default_rule)
        entries += [
            f"{key}: {json.dumps(value)}"
            for key, value in msgspec.to_builtins(rule).items()
            if value != defaults[key] and key not in ("threshold", "enabled", "is_implicit")
        ]
        lines.append(f"  {label}: {{{', '.join(entries)}}}" + (f"  # {suggestion.reason}" if suggestion else ""))
    return "\n".join(lines)
