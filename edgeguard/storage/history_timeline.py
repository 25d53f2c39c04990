"""Queries of the alerts and outages in the history. Each reads only the rows that it returns. Every call may block."""

import heapq
import itertools
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal, NamedTuple

from edgeguard.storage.database import Database, Record, decode_records
from edgeguard.storage.history_records import (
    ENTRY_KIND,
    EVERY_PLACE,
    OUTAGE_LABEL,
    HistoryEntry,
    Outage,
    TimelineItem,
)
from edgeguard.storage.history_schema import SUPPRESSED_RANK

MAX_INTEGER = 2**63 - 1
_STREAMING_PAGE_ROWS = 5000


class Cursor(NamedTuple):
    """A position in the timeline."""

    time_ms: int
    row_id: int


class TimelinePage(NamedTuple):
    items: list[TimelineItem]
    next_cursor: Cursor | None
    """None if no item follows."""


class DailyCount(NamedTuple):
    day: str
    label: str
    is_suppressed: bool
    item_count: int


@dataclass(frozen=True)
class TimelineFilter:
    places: Sequence[str] = ()
    """Slugs. If empty, every place matches. An outage of the whole daemon matches any place."""
    labels: Sequence[str] = ()
    """Labels, or OUTAGE_LABEL. If empty, every alert matches, and with `includes_outages` every outage."""
    since: datetime | None = None
    until: datetime | None = None
    """Exclusive."""
    includes_outages: bool = False

    def matches(self, item: TimelineItem) -> bool:
        return (
            (not self.places or item.place in (*self.places, EVERY_PLACE))
            and (item.label in self.labels if self.labels else self.includes_outages or item.label != OUTAGE_LABEL)
            and (not self.since or item.time >= self.since)
            and (not self.until or item.time < self.until)
        )


class Timeline:
    """Thread-safe. No lock on the file is held between calls, so a slow reader never blocks the daemon's writes."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def read_page(
        self, item_filter: TimelineFilter, limit: int, cursor: Cursor | None = None, is_newest_first: bool = True
    ) -> TimelinePage:
        """Return up to `limit` of the items that follow `cursor`."""

        def select_rows(connection: sqlite3.Connection) -> list[tuple[int, int, str, str, bytes]]:
            queries = _build_queries(item_filter, cursor, is_newest_first)
            results = [connection.execute(query, (*parameters, limit + 1)) for query, parameters in queries]
            return list(itertools.islice(heapq.merge(*results, reverse=is_newest_first), limit + 1))

        rows = self._database.run_queries(select_rows)
        items = [item for row in rows[:limit] for item in _decode_item(*row[1:])]
        return TimelinePage(items, Cursor(*rows[limit - 1][:2]) if len(rows) > limit else None)

    def iterate_items(self, item_filter: TimelineFilter) -> Iterator[TimelineItem]:
        """Yield every matching item, oldest first."""
        page = self.read_page(item_filter, _STREAMING_PAGE_ROWS, None, is_newest_first=False)
        yield from page.items
        while page.next_cursor:
            page = self.read_page(item_filter, _STREAMING_PAGE_ROWS, page.next_cursor, is_newest_first=False)
            yield from page.items

    def count_by_day(self, place: str | None, first_day: date) -> list[DailyCount]:
        """Return the counts of each local day since `first_day`, in the place `place` or in all."""
        query = "SELECT day, label, rank = ?, count FROM daily_counts WHERE place = ? AND day >= ?"
        parameters = (SUPPRESSED_RANK, place or "", first_day.isoformat())
        rows = self._database.run_queries(lambda connection: connection.execute(query, parameters).fetchall())
        return list(map(DailyCount._make, rows))

    def count_suppressed(self, mark_ids: Sequence[str]) -> dict[str, int]:
        query = "SELECT count(*) FROM timeline WHERE mark = ?"
        return self._database.run_queries(
            lambda connection: {mark_id: connection.execute(query, [mark_id]).fetchone()[0] for mark_id in mark_ids}
        )

    def list_values(self, column: Literal["place", "label"]) -> list[str]:
        """Return the places or the labels that occur, including those that the config no longer has."""
        # DISTINCT would read the entire index. This seeks once for each value.
        query = f"""WITH RECURSIVE found (value) AS (
            SELECT min({column}) FROM timeline
            UNION ALL SELECT (SELECT min({column}) FROM timeline WHERE {column} > value) FROM found WHERE value NOTNULL
        ) SELECT value FROM found WHERE value NOT IN (?, ?)"""
        parameters = (EVERY_PLACE, OUTAGE_LABEL)
        return self._database.run_queries(lambda connection: [row[0] for row in connection.execute(query, parameters)])


def convert_to_milliseconds(time: datetime) -> int:
    return round(1000 * time.timestamp())


def _build_queries(
    item_filter: TimelineFilter, cursor: Cursor | None, is_newest_first: bool
) -> Iterator[tuple[str, list[str | int]]]:
    """Yield one query for each pair of a place and a label, so that each is a range of one index."""
    lower = Cursor(convert_to_milliseconds(item_filter.since) if item_filter.since else -MAX_INTEGER, 0)
    upper = Cursor(convert_to_milliseconds(item_filter.until) if item_filter.until else MAX_INTEGER, 0)
    if cursor:
        lower, upper = (lower, min(upper, cursor)) if is_newest_first else (max(lower, cursor), upper)
    order = "DESC" if is_newest_first else "ASC"
    places = {*item_filter.places, EVERY_PLACE} if item_filter.places else {""}
    for place, label in itertools.product(places, set(item_filter.labels) or {""}):
        conditions = {"place = ?": place, "label = ?": label}
        conditions["label != ?"] = "" if label or item_filter.includes_outages else OUTAGE_LABEL
        conditions = {condition: value for condition, value in conditions.items() if value}
        yield (
            "SELECT time_ms, timeline.number, kind, key, value "
            "FROM timeline CROSS JOIN records ON records.number = timeline.number "
            "WHERE (time_ms, timeline.number) > (?, ?) AND (time_ms, timeline.number) < (?, ?) "
            f"{''.join(f'AND {condition} ' for condition in conditions)}"
            f"ORDER BY time_ms {order}, timeline.number {order} LIMIT ?",
            [*lower, *upper, *conditions.values()],
        )


def _decode_item(row_id: int, kind: str, key: str, value: bytes) -> list[TimelineItem]:
    """Return a list of the one item, or an empty list if the record is damaged."""
    records = [Record(row_id, key, value)]
    if kind == ENTRY_KIND:
        return list(decode_records(records, HistoryEntry).values())
    return list(decode_records(records, Outage).values())
