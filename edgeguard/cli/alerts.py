"""`edgeguard alerts`: lists the history's alerts, with the IDs that `edgeguard marks add` takes, or its outages."""

import itertools
import logging
import os
from argparse import Namespace
from collections.abc import Iterable
from datetime import datetime

import msgspec

from edgeguard.cli.alerts_filter import build_filter
from edgeguard.cli.config_file import read_config
from edgeguard.config.schema import Config
from edgeguard.csv_writer import format_csv_row
from edgeguard.labels import LabelRegistry, load_manifest
from edgeguard.schemas.alerts import Alert
from edgeguard.sinks.console import format_json
from edgeguard.storage.clips import ClipStore
from edgeguard.storage.history import History
from edgeguard.storage.history_records import (
    EVERY_PLACE,
    HistoryEntry,
    Outage,
    TimelineItem,
    parse_alert_time,
    parse_time,
)
from edgeguard.storage.history_timeline import Timeline, TimelineFilter

DEFAULT_LIMIT = 1000
"""Without `--since` or `--csv`, only this many of the newest are listed."""
ALERT_COLUMNS = (
    *("time", "place", "place_name", "label", "title", "priority", "score", "peak_score", "duration_seconds"),
    *("level_dbfs", "status", "reason", "caption", "id", "clip"),
)
OUTAGE_COLUMNS = ("start", "end", "place", "place_name", "source", "duration_seconds", "interruption_count", "reason")

log = logging.getLogger(__name__)


def main(arguments: Namespace) -> int:
    config = read_config(arguments.config)
    history = History(config.state_dir, load_manifest().embedding_version)
    item_filter = build_filter(arguments, config, history.timeline)
    items = _read_items(history.timeline, item_filter, is_limited=not (arguments.since or arguments.csv))
    output_format = "csv" if arguments.csv else "json" if arguments.json else "text"
    formatter = _EntryFormatter(config, {mark.alert.id for mark in history.read_marks()[0]}, output_format)
    lines = (
        _format_outage(item, output_format) if isinstance(item, Outage) else formatter.format_entry(item)
        for item in items
    )
    header = [format_csv_row(OUTAGE_COLUMNS if arguments.outages else ALERT_COLUMNS)] if arguments.csv else []
    line_count = 0
    for line in itertools.chain(header, lines):
        print(line)
        line_count += 1
    if not line_count and not arguments.json:
        adjective = "matching " if arguments.since or arguments.place or arguments.label else ""
        noun = "outages" if arguments.outages else "alerts"
        print(f"There are no {adjective}{noun} in {config.state_dir}." + get_config_hint(arguments))
    return 0


def format_alert(alert: Alert, registry: LabelRegistry) -> str:
    title = alert.title or registry.get_title(alert.label)
    return f"{alert.id:21} {_format_time(parse_alert_time(alert))}  {alert.place}: {title} {alert.score:.2f}"


def get_config_hint(arguments: Namespace) -> str:
    return "" if arguments.config else " If the daemon has a config, pass it with -c."


def _read_items(timeline: Timeline, item_filter: TimelineFilter, is_limited: bool) -> Iterable[TimelineItem]:
    """Return the items, oldest first."""
    if not is_limited:
        return timeline.iterate_items(item_filter)
    page = timeline.read_page(item_filter, DEFAULT_LIMIT)
    if page.next_cursor:
        log.warning("Only the newest %d are listed. For older ones, use --since or --csv.", DEFAULT_LIMIT)
    return reversed(page.items)


class _EntryFormatter:
    def __init__(self, config: Config, marked_ids: set[str], output_format: str) -> None:
        self._registry, self._marked_ids, self._output_format = config.registry, marked_ids, output_format
        self._clips = ClipStore(config.state_dir)
        clip_names = os.listdir(self._clips.directory) if os.path.isdir(self._clips.directory) else []
        self._clip_ids = {name.removesuffix(".wav") for name in clip_names}

    def format_entry(self, entry: HistoryEntry) -> str:
        alert, duration_seconds = entry.alert, entry.end.duration if entry.end else None
        clip_path = str(self._clips.get_path(alert.id)) if alert.id in self._clip_ids else None
        is_marked = alert.id in self._marked_ids
        if self._output_format == "json":
            fields = {"marked": is_marked, "clip": clip_path, "peak_score": entry.peak_score}
            fields |= {"duration": duration_seconds, "end_time": entry.end.time if entry.end else None}
            return format_json(msgspec.to_builtins(alert) | fields)
        status = f"suppressed by {alert.mark}" if alert.mark else "marked" if is_marked else None
        if self._output_format == "csv":
            title = alert.title or self._registry.get_title(alert.label)
            priority = alert.priority or self._registry.get_priority(alert.label)
            return format_csv_row(
                (
                    *(_format_time(entry.time), alert.place, alert.place_name or alert.place, alert.label, title),
                    *(priority, alert.score, entry.peak_score, duration_seconds, alert.level_dbfs, status),
                    *(alert.reason, alert.caption, alert.id, clip_path),
                )
            )
        end_text = None if duration_seconds is None else f"peak {entry.peak_score:.2f}, {duration_seconds:.0f} s"
        return "; ".join(
            filter(None, (format_alert(alert, self._registry), end_text, status, alert.caption, clip_path))
        )


def _format_outage(outage: Outage, output_format: str) -> str:
    if output_format == "json":
        return format_json(msgspec.to_builtins(outage) | {"duration": outage.duration_seconds})
    start, end = _format_time(parse_time(outage.start)), outage.end and _format_time(outage.time)
    if output_format == "csv":
        cells = (outage.place, outage.place_name, outage.source, outage.duration_seconds, outage.interruption_count)
        return format_csv_row((start, end, *cells, outage.reason))
    subject = "every place" if outage.place == EVERY_PLACE else f"{outage.place}, {outage.source}"
    return f"{start}{f' to {end}' if end else ''}  {subject}: {outage.reason}"


def _format_time(time: datetime) -> str:
    """Return the local time in a form that a spreadsheet reads as a date."""
    return time.isoformat(" ", "seconds")[:19]
