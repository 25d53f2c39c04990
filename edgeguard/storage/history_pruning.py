"""Deletes the alerts and outages that exceed the history's age or size limit. Every call may block."""

import logging
import sqlite3
from datetime import datetime

import msgspec

from edgeguard.config.schema import HistoryConfig
from edgeguard.storage.database import Database, decode_records
from edgeguard.storage.history_limits import SECONDS_PER_DAY, UNLIMITED, Limits, Retention, update_retention
from edgeguard.storage.history_schema import LIFE_SAFETY_RANK

BATCH_ROWS = 500
"""One transaction deletes at most this many, so that new alerts are saved in between."""

_RETENTION_KEY = ("retention", "limits")
_SELECT_KEYS = "SELECT kind, key FROM timeline CROSS JOIN records ON records.number = timeline.number"

log = logging.getLogger(__name__)


def prune_history(database: Database, config: HistoryConfig, unix_seconds: float) -> bool:
    """Delete one batch, and return whether there was any. Nothing is written while the history is within its limits."""
    if not database.path.exists():
        return False
    limits = _resolve_limits(database, Limits(config.keep_days, config.max_megabytes), unix_seconds)
    if keys := database.run_queries(lambda connection: _select_excess_keys(connection, limits, unix_seconds)):
        database.write_changes(dict.fromkeys(keys))
    return bool(keys)


def _resolve_limits(database: Database, limits: Limits, unix_seconds: float) -> Limits:
    """Return the limits in effect, and store any change."""

    def is_exceeded(at_unix_seconds: float) -> bool:
        return bool(database.run_queries(lambda connection: _select_excess_keys(connection, limits, at_unix_seconds)))

    stored = decode_records(database.find_record(*_RETENTION_KEY), Retention).get(_RETENTION_KEY[1])
    # A file of an older release has no stored limits, and may have alerts of any age.
    previous = stored or Retention(UNLIMITED if is_exceeded(unix_seconds) else limits)
    retention = update_retention(previous, limits, unix_seconds)
    if retention != stored:
        database.write_changes({_RETENTION_KEY: msgspec.json.encode(retention)})
        if retention.pending_limits and is_exceeded(deadline := retention.pending_until_unix_seconds):
            log.warning(
                "the oldest alerts in the history will be deleted at %s, because its limits are now keep_days: %g and "
                "max_megabytes: %g. To keep them, raise the limits under `history:` in the config before then.",
                *(f"{datetime.fromtimestamp(deadline):%Y-%m-%d %H:%M}", limits.keep_days, limits.max_megabytes),
            )
    return retention.current_limits


def _select_excess_keys(connection: sqlite3.Connection, limits: Limits, unix_seconds: float) -> list[tuple[str, str]]:
    min_time_ms = 1000 * (unix_seconds - limits.keep_days * SECONDS_PER_DAY)
    query = f"{_SELECT_KEYS} WHERE time_ms < ? ORDER BY time_ms LIMIT ?"
    if expired_keys := connection.execute(query, (min_time_ms, BATCH_ROWS)).fetchall():
        return expired_keys
    page_count, free_page_count, page_bytes = (
        connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    if (page_count - free_page_count) * page_bytes <= 1e6 * limits.max_megabytes:
        return []
    # A batch has one rank, so smoke and CO alarms are deleted only if they alone exceed the limit.
    query = f"{_SELECT_KEYS} WHERE rank = ? ORDER BY time_ms LIMIT ?"
    batches = (connection.execute(query, (rank, BATCH_ROWS)).fetchall() for rank in range(LIFE_SAFETY_RANK + 1))
    return next(filter(None, batches), [])
