import sqlite3
from contextlib import closing
from functools import partial

import msgspec
import pytest

from edgeguard.errors import StoreError
from edgeguard.storage.database import (
    ALERT_KIND,
    MAX_ALERT_RECORDS,
    SETTING_KIND,
    Database,
    FileFormat,
    Record,
    decode_records,
)
from tests.support.corruption import zero_page


def wrap_integer_in_object(kind, key, value):
    number = msgspec.json.decode(value)
    return (f"v2/{key}", msgspec.json.encode({"count": number})) if isinstance(number, int) else (key, value)


def add_unit(kind, key, value):
    return key, msgspec.json.encode(msgspec.json.decode(value, type=dict) | {"unit": kind})


FORMAT_1 = FileFormat("test.sqlite")
FORMAT_3 = FileFormat("test.sqlite", (wrap_integer_in_object, add_unit))


@pytest.fixture
def database(tmp_path):
    return Database(tmp_path / "a dir?#", FORMAT_1)


def read_keys(database, kind=ALERT_KIND):
    return [record.key for record in database.read_records(kind)]


def test_database_after_update_and_delete_keeps_insertion_order(database):
    database.write_changes({(ALERT_KIND, key): b"1" for key in ("z", "'; DROP TABLE records; --", "a")})
    database.write_changes({(ALERT_KIND, "z"): b"2", (ALERT_KIND, "a"): None})
    assert [record[1:] for record in database.read_records(ALERT_KIND)] == [
        ("z", b"2"),
        ("'; DROP TABLE records; --", b"1"),
    ]


def test_database_read_and_integrity_check_create_no_file(database):
    database.repair_damage()
    assert database.read_records(ALERT_KIND) == []
    assert not database.path.parent.exists()


def test_database_at_alert_limit_deletes_oldest_alerts_but_no_settings(database):
    database.write_changes({(SETTING_KIND, "s"): b"1"} | {(ALERT_KIND, str(row_id)): b"1" for row_id in range(2, 7)})
    with closing(sqlite3.connect(database.path)) as connection, connection:
        connection.execute("UPDATE sqlite_sequence SET seq = ?", [MAX_ALERT_RECORDS + 3])
    database.write_changes({(ALERT_KIND, "new"): b"1"})
    assert (read_keys(database), read_keys(database, SETTING_KIND)) == (["5", "6", "new"], ["s"])


def test_database_commit_uses_synchronous_extra(database, monkeypatch):
    """Only this level syncs the directory after the journal is deleted."""
    levels = []

    class RecordingConnection(sqlite3.Connection):
        def close(self):
            levels.append(self.execute("PRAGMA synchronous").fetchone()[0])
            super().close()

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=RecordingConnection))
    database.write_changes({(ALERT_KIND, "a"): b"1"})
    assert levels == [3]


def test_database_write_to_non_sqlite_file_moves_it_aside(database):
    database.path.parent.mkdir()
    database.path.write_bytes(b"garbage" * 1000)
    database.write_changes({(ALERT_KIND, "a"): b"1"})
    assert read_keys(database) == ["a"]
    assert database.path.with_name("test.corrupt").read_bytes().startswith(b"garbage")


@pytest.mark.parametrize("zeroed_page_number", [None, 2])
def test_database_with_newer_format_is_not_modified(database, zeroed_page_number):
    Database(database.path.parent, FORMAT_3).write_changes({(ALERT_KIND, "a"): b"{}"})
    if zeroed_page_number:
        zero_page(database.path, zeroed_page_number)
    content = database.path.read_bytes()
    for operation in (
        lambda: database.write_changes({(ALERT_KIND, "b"): b"1"}),
        database.repair_damage,
        lambda: database.read_records(ALERT_KIND),
    ):
        with pytest.raises(StoreError, match="newer edgeguard: its format version is 3"):
            operation()
    assert database.path.read_bytes() == content


def test_migration_applies_in_memory_on_read_and_on_disk_at_first_write(database):
    database.write_changes({(ALERT_KIND, "a"): b"1", (ALERT_KIND, "invalid"): b"{", (SETTING_KIND, "b"): b"2"})
    content, upgraded_database = database.path.read_bytes(), Database(database.path.parent, FORMAT_3)
    expected_records = [Record(1, "v2/a", b'{"count":1,"unit":"alert"}'), Record(2, "invalid", b"{")]
    assert upgraded_database.read_records(ALERT_KIND) == expected_records
    assert database.path.read_bytes() == content
    upgraded_database.write_changes({(SETTING_KIND, "v2/b"): None})
    with closing(sqlite3.connect(database.path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (3,)
        assert connection.execute("SELECT number, key, value FROM records").fetchall() == expected_records


def test_migration_that_is_interrupted_changes_nothing(database):
    def fail_on_second_record(kind, key, value):
        if key == "b":
            raise sqlite3.OperationalError("database or disk is full")
        return key, b"2"

    database.write_changes({(ALERT_KIND, "a"): b"1", (ALERT_KIND, "b"): b"1"})
    with pytest.raises(StoreError, match="disk is full"):
        Database(database.path.parent, FileFormat("test.sqlite", (fail_on_second_record,))).write_changes({})
    assert decode_records(database.read_records(ALERT_KIND), int) == {"a": 1, "b": 1}


@pytest.mark.parametrize("was_migrated", [False, True])
def test_migration_with_zeroed_header_gives_current_format(database, was_migrated):
    database.write_changes({(ALERT_KIND, "a"): b"1"})
    upgraded_database = Database(database.path.parent, FORMAT_3)
    expected_records = upgraded_database.read_records(ALERT_KIND)
    if was_migrated:
        upgraded_database.write_changes({})
    zero_page(database.path, 1)
    upgraded_database.repair_damage()
    assert upgraded_database.read_records(ALERT_KIND) == expected_records


@pytest.mark.parametrize(
    ("original", "replacement"),
    [(b"alertkey-1", b"alert\xebey-1"), (b"value BLOB", b"valve BLOB"), (b"CREATE TABLE", b"CRE\xc1TE TABLE")],
)
def test_database_with_flipped_bit_in_key_or_schema_is_read_and_repaired(database, original, replacement):
    database.write_changes({(ALERT_KIND, "key-1"): b"1", (ALERT_KIND, "key-2"): b"2"})
    database.path.write_bytes(database.path.read_bytes().replace(original, replacement, 1))
    assert "key-2" in read_keys(database) and database.find_damage()
    database.repair_damage()
    assert "key-2" in read_keys(database) and database.find_damage() is None


def test_decoding_skips_only_invalid_records():
    values = (b"1", b"{", b'"\xff"', b'"text"', None)
    assert decode_records([Record(0, str(index), value) for index, value in enumerate(values)], int) == {"0": 1}
