"""The routes of the timeline, the chart, the clips and the marks."""

import asyncio
import time
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from edgeguard.config.schema import MAX_PLACES
from edgeguard.storage.history import HistorySnapshot
from edgeguard.storage.history_records import OUTAGE_LABEL, Outage, TimelineItem, parse_time
from edgeguard.storage.history_timeline import MAX_INTEGER, Cursor, TimelineFilter, TimelinePage
from edgeguard.web.api_handler import DISK_TIMEOUT_SECONDS, ApiHandler
from edgeguard.web.payloads import ItemFormatter

DEFAULT_PAGE_ITEMS, MAX_PAGE_ITEMS = 50, 1000
DEFAULT_CHART_DAYS, MAX_CHART_DAYS = 30, 366
MAX_CHARTED_OUTAGES = 200

_CLIP_POLL_SECONDS = 0.1
_CLIP_START_TIMEOUT_SECONDS = 1.0


class _FilteredHandler(ApiHandler):
    def get_filter(self) -> TimelineFilter:
        place, label, day = (self.get_query_argument(name, "") for name in ("place", "label", "day"))
        try:
            since = _get_midnight(date.fromisoformat(day)) if day else None
            until = _get_midnight(date.fromisoformat(day) + timedelta(1)) if day else None
        except (ValueError, OverflowError):
            raise self.reject_request(400, "day must be a date, such as 2027-01-31.") from None
        return TimelineFilter([place] if place else [], [label] if label else [], since, until, includes_outages=True)


class TimelineHandler(_FilteredHandler):
    async def get(self) -> None:
        """Return a page of alerts and outages, newest first."""
        item_filter, cursor = self.get_filter(), self._get_cursor()
        limit = self.get_integer_argument("limit", DEFAULT_PAGE_ITEMS, 1, MAX_PAGE_ITEMS)
        page = await self.run_blocking(partial(self._read_page, item_filter, limit, cursor))
        history = self.context.history.snapshot
        items = page.items if cursor else _merge_recent_items(page, item_filter, history)
        self.write_json(
            {
                "items": list(map(ItemFormatter(self.config, history).build_item, items)),
                "cursor": page.next_cursor and f"{page.next_cursor.time_ms}_{page.next_cursor.row_id}",
            }
        )

    def _get_cursor(self) -> Cursor | None:
        if not (text := self.get_query_argument("cursor", "")):
            return None
        try:
            return Cursor(*(max(-MAX_INTEGER, min(int(part), MAX_INTEGER)) for part in text.split("_")))
        except (ValueError, TypeError):
            raise self.reject_request(400, "cursor must be that of the previous page.") from None

    def _read_page(self, item_filter: TimelineFilter, limit: int, cursor: Cursor | None) -> TimelinePage:
        timeline = self.context.history.writer.timeline
        page = timeline.read_page(item_filter, limit, cursor)
        if (until := item_filter.until) and not cursor and set(item_filter.labels) <= {OUTAGE_LABEL}:
            # An outage is listed at its end, but also belongs to each earlier day that it covers.
            later_filter = replace(item_filter, labels=[OUTAGE_LABEL], since=until, until=None)
            for outage in timeline.read_page(later_filter, MAX_CHARTED_OUTAGES, is_newest_first=False).items:
                if isinstance(outage, Outage) and parse_time(outage.start) < until:
                    page.items.insert(0, outage)
        return page


class ChartHandler(_FilteredHandler):
    async def get(self) -> None:
        """Return the counts of each day by priority, and the values that the filters can take."""
        day_count = self.get_integer_argument("days", DEFAULT_CHART_DAYS, 1, MAX_CHART_DAYS)
        days = [date.today() - timedelta(offset) for offset in reversed(range(day_count))]
        self.write_json(await self.run_blocking(partial(self._build_chart, self.get_filter(), days)))

    def _build_chart(self, item_filter: TimelineFilter, days: list[date]) -> dict[str, Any]:
        config, timeline = self.config, self.context.history.writer.timeline
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for row in timeline.count_by_day(next(iter(item_filter.places), None), days[0]):
            if row.label == OUTAGE_LABEL:
                counts[row.day]["outages"] += row.item_count
            elif not item_filter.labels or row.label in item_filter.labels:
                rule = config.rules.get(row.label)
                priority = (rule.priority if rule else None) or config.registry.get_priority(row.label)
                counts[row.day]["suppressed" if row.is_suppressed else priority] += row.item_count
        for day in self._list_outage_days(item_filter, days):
            counts[day.isoformat()]["outages"] = max(1, counts[day.isoformat()]["outages"])
        formatter = ItemFormatter(config, self.context.history.snapshot)
        slugs = dict.fromkeys(
            [*(place.slug for place in config.places), *timeline.list_values("place")[: 4 * MAX_PLACES]]
        )
        return {
            "days": [{"day": day, **counts[day.isoformat()]} for day in days],
            "places": [[slug, formatter.get_place_name(slug)] for slug in slugs],
            "labels": [[label, config.registry.get_title(label)] for label in timeline.list_values("label")],
        }

    def _list_outage_days(self, item_filter: TimelineFilter, days: list[date]) -> set[date]:
        """Return each day that a recent outage covers, because it is counted only on its last."""
        outage_filter, history = TimelineFilter(item_filter.places, [OUTAGE_LABEL]), self.context.history
        stored_outages = history.writer.timeline.read_page(outage_filter, MAX_CHARTED_OUTAGES).items
        spans = {
            (parse_time(item.start).date(), item.time.date()) for item in stored_outages if isinstance(item, Outage)
        }
        spans |= {(item.time.date(), days[-1]) for item in history.snapshot.open_outages if outage_filter.matches(item)}
        return {day for day in days if any(first_day <= day <= last_day for first_day, last_day in spans)}


class ClipHandler(ApiHandler):
    async def get(self, alert_id: str) -> None:
        self.write_content("audio/wav", await read_complete_clip(self, alert_id))


class MarkListHandler(ApiHandler):
    async def get(self) -> None:
        history = self.context.history.snapshot
        count_suppressed = self.context.history.writer.timeline.count_suppressed
        counts = await self.run_blocking(partial(count_suppressed, [mark.alert.id for mark in history.marks]))
        build_mark = ItemFormatter(self.config, history).build_mark
        self.write_json([build_mark(mark) | {"suppressed": counts[mark.alert.id]} for mark in reversed(history.marks)])


class MarkHandler(ApiHandler):
    async def put(self, alert_id: str) -> None:
        await self.wait_for_disk(asyncio.wrap_future(self.context.history.writer.add_mark(alert_id)))
        self.set_status(204)

    async def delete(self, mark_id: str) -> None:
        await self.wait_for_disk(asyncio.wrap_future(self.context.history.writer.remove_mark(mark_id)))
        self.set_status(204)


async def read_complete_clip(handler: ApiHandler, alert_id: str) -> bytes:
    """Return the WAV file. For an alert that has just started, wait until the audio after it is recorded."""
    history, started_at = handler.context.history, time.monotonic()
    while (waited_seconds := time.monotonic() - started_at) < DISK_TIMEOUT_SECONDS:
        # An alert is announced just before its clip is started.
        is_starting = alert_id in history.snapshot.active_alerts and waited_seconds < _CLIP_START_TIMEOUT_SECONDS
        if not history.writer.is_recording_clip(alert_id) and (
            alert_id in history.snapshot.clip_ids or not is_starting
        ):
            break
        await asyncio.sleep(_CLIP_POLL_SECONDS)
    if len(alert_id) > 64 or not alert_id.replace("-", "").isalnum():
        raise handler.reject_request(404, "That clip does not exist.")
    return await handler.wait_for_disk(asyncio.wrap_future(history.writer.read_clip(alert_id)))


def _get_midnight(day: date) -> datetime:
    return datetime.combine(day, datetime.min.time()).astimezone()


def _merge_recent_items(
    page: TimelinePage, item_filter: TimelineFilter, history: HistorySnapshot
) -> list[TimelineItem]:
    """Add the alerts that a slow or full disk has not saved yet, and put the outages that still last first."""
    items = {item.id: item for item in page.items}
    min_time = page.items[-1].time if page.next_cursor and page.items else None
    for entry in filter(item_filter.matches, history.entries):
        may_be_unsaved = entry.id in items or entry.id in history.active_alerts or history.disk_error
        if may_be_unsaved and (not min_time or entry.time >= min_time):
            items[entry.id] = entry
    open_outages = [outage for outage in history.open_outages if replace(item_filter, since=None).matches(outage)]
    for outage in open_outages:
        items.pop(outage.id, None)
    return [*open_outages, *sorted(items.values(), key=lambda item: item.time, reverse=True)]
