"""The format of history.sqlite: the index tables that make its queries independent of its size.

Triggers derive the tables from `records`, so a file that is rebuilt after corruption gets them back.
"""

from edgeguard.storage.database import FileFormat

SUPPRESSED_RANK, ORDINARY_RANK, LIFE_SAFETY_RANK = range(3)
"""The values of `timeline.rank`. At the size limit, the lowest rank is deleted first."""

# A record that is damaged is left out of the index. CASE keeps json_extract from raising on it.
_INDEX_NEW_RECORD = """
INSERT INTO timeline
SELECT NEW.number, CAST(round((julianday(time) - 2440587.5) * 86400000) AS INTEGER), date(time, 'localtime'), place,
    label, CASE WHEN label IN ('smoke_alarm', 'co_alarm') THEN 2 WHEN mark IS NULL THEN 1 ELSE 0 END, mark
FROM (
    SELECT coalesce(json_extract(json, '$.alert.time'), json_extract(json, '$.end'), json_extract(json, '$.start'))
            AS time,
        coalesce(json_extract(json, '$.alert.place'), json_extract(json, '$.place')) AS place,
        iif(NEW.kind = 'outage', '-outage', json_extract(json, '$.alert.label')) AS label,
        json_extract(json, '$.alert.mark') AS mark
    FROM (SELECT CASE WHEN json_valid(CAST(NEW.value AS TEXT)) THEN CAST(NEW.value AS TEXT) END AS json)
)
WHERE date(time, 'localtime') IS NOT NULL AND place IS NOT NULL AND label IS NOT NULL;"""
_UNINDEX_OLD_RECORD = "DELETE FROM timeline WHERE number = OLD.number;"

_INDEX_STATEMENTS = (
    # `day` is the local date when the record was written.
    """CREATE TABLE IF NOT EXISTS timeline (
    number INTEGER PRIMARY KEY, time_ms INTEGER, day TEXT, place TEXT, label TEXT, rank INTEGER, mark TEXT
) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS timeline_by_time ON timeline (time_ms)",
    "CREATE INDEX IF NOT EXISTS timeline_by_place ON timeline (place, time_ms)",
    "CREATE INDEX IF NOT EXISTS timeline_by_label ON timeline (label, time_ms)",
    "CREATE INDEX IF NOT EXISTS timeline_by_place_and_label ON timeline (place, label, time_ms)",
    "CREATE INDEX IF NOT EXISTS timeline_by_rank ON timeline (rank, time_ms)",
    "CREATE INDEX IF NOT EXISTS timeline_by_mark ON timeline (mark) WHERE mark IS NOT NULL",
    # The empty place has the sums over all places.
    """CREATE TABLE IF NOT EXISTS daily_counts (
    place TEXT, day TEXT, label TEXT, rank INTEGER, count INTEGER, PRIMARY KEY (place, day, label, rank)
) WITHOUT ROWID""",
    f"""CREATE TRIGGER IF NOT EXISTS record_inserted AFTER INSERT ON records WHEN NEW.kind IN ('entry', 'outage')
BEGIN {_INDEX_NEW_RECORD} END""",
    f"""CREATE TRIGGER IF NOT EXISTS record_updated AFTER UPDATE ON records WHEN NEW.kind IN ('entry', 'outage')
BEGIN {_UNINDEX_OLD_RECORD} {_INDEX_NEW_RECORD} END""",
    f"CREATE TRIGGER IF NOT EXISTS record_deleted AFTER DELETE ON records BEGIN {_UNINDEX_OLD_RECORD} END",
    """CREATE TRIGGER IF NOT EXISTS timeline_inserted AFTER INSERT ON timeline BEGIN
    INSERT INTO daily_counts VALUES (NEW.place, NEW.day, NEW.label, NEW.rank, 1), ('', NEW.day, NEW.label, NEW.rank, 1)
    ON CONFLICT (place, day, label, rank) DO UPDATE SET count = count + 1;
END""",
    """CREATE TRIGGER IF NOT EXISTS timeline_deleted AFTER DELETE ON timeline BEGIN
    UPDATE daily_counts SET count = count - 1
    WHERE place IN (OLD.place, '') AND day = OLD.day AND label = OLD.label AND rank = OLD.rank;
    DELETE FROM daily_counts
    WHERE place IN (OLD.place, '') AND day = OLD.day AND label = OLD.label AND rank = OLD.rank AND count <= 0;
END""",
    # This indexes the records of an older file.
    "UPDATE records SET value = value WHERE kind IN ('entry', 'outage')",
)


def _migrate_to_version_2(_kind: str, key: str, value: bytes) -> tuple[str, bytes]:
    """Only the index tables are new. The version keeps an older release from deleting all but 100 alerts."""
    return key, value


HISTORY_FORMAT = FileFormat("history.sqlite", (_migrate_to_version_2,), _INDEX_STATEMENTS)
