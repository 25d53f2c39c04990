"""Formats the event metrics of `evaluate` as tables."""

from collections.abc import Sequence

from edgeguard.evaluation.event_metrics import EventMetrics, Interval
from edgeguard.evaluation.formatting import Table, format_cell, format_count, format_duration, format_table

_MAX_INTERVAL_ROWS = 10


def format_event_headline(metrics: EventMetrics) -> str:
    total = metrics.total
    found = f"{total.true_positives:,} found of {format_count(total.event_count, 'event')}"
    sentences = [
        *([] if total.recall is None else [f"Event recall {total.recall:.1%}: {found}."]),
        f"False positives: {total.false_positives:,} in {format_duration(metrics.duration_seconds)}, "
        f"or {format_cell(total.false_alerts_per_hour, '.1f')} an hour.",
        *([] if total.median_latency_seconds is None else [f"Median latency {total.median_latency_seconds:.2f} s."]),
    ]
    return " ".join(sentences)


def build_event_table(metrics: EventMetrics) -> Table:
    table = [["Label", "Events", "Found", "Recall", "False", "False/hour", "Median latency", "Max latency"]]
    for label, row in metrics.labels.items():
        values = [row.event_count, row.true_positives, row.recall, row.false_positives, row.false_alerts_per_hour]
        values += [row.median_latency_seconds, row.max_latency_seconds]
        table.append([label, *map(format_cell, values, (",", ",", ".0%", ",", ".1f", ".2f", ".2f"))])
    return table


def build_interval_tables(metrics: EventMetrics, max_rows: int) -> dict[str, Table]:
    """Return the tables of missed events and of false positives that have rows, by title."""
    tables = {}
    for title, intervals in (("Missed events", metrics.missed_events), ("False positives", metrics.false_alerts)):
        if intervals:
            suffix = f": {max_rows} of {len(intervals):,}" if len(intervals) > max_rows else ""
            tables[title + suffix] = _build_interval_table(intervals[:max_rows])
    return tables


def format_event_report(metrics: EventMetrics) -> str:
    blocks = [format_event_headline(metrics), format_table(build_event_table(metrics))]
    for title, table in build_interval_tables(metrics, _MAX_INTERVAL_ROWS).items():
        # File names vary most in length, so they go last.
        rows = [[*row[1:], row[0]] for row in table]
        blocks.append(f"{title}\n{format_table(rows, left_aligned_columns=(0, len(rows[0]) - 1))}")
    return "\n\n".join(blocks)


def _build_interval_table(intervals: Sequence[Interval]) -> Table:
    table = [["File", "Label", "Start", "End", "Score"]]
    for row in intervals:
        table.append([row.file, row.label, *(format_cell(value, ".2f") for value in (row.start, row.end, row.score))])
    return table if intervals[0].score is not None else [cells[:-1] for cells in table]
