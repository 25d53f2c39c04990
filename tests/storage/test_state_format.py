import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest

from edgeguard.storage.database import ALERT_KIND, SETTING_KIND, Database, FileFormat, decode_records
from edgeguard.storage.outbox_record import DeliveryState, OutboxRecord
from edgeguard.storage.state_format import STATE_FORMAT, migrate_to_format_2
from tests.formats.scenario import FIXTURE_DIRECTORY


@pytest.fixture
def state_dir(tmp_path):
    shutil.copyfile(FIXTURE_DIRECTORY / "state/state.sqlite", tmp_path / "state.sqlite")
    return tmp_path


def test_first_write_migrates_released_file_and_keeps_every_value(state_dir):
    released_database = Database(state_dir, FileFormat(STATE_FORMAT.file_name))
    released_records = decode_records(released_database.read_records(ALERT_KIND), dict)
    released_settings = released_database.read_records(SETTING_KIND)
    assert {record["start_delivered"] for record in released_records.values()} == {True, False}

    database = Database(state_dir, STATE_FORMAT)
    database.write_changes({("other", "key"): b"1"})

    with closing(sqlite3.connect(database.path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (2,)
    records = decode_records(database.read_records(ALERT_KIND), OutboxRecord)
    assert [record.key for record in records.values()] == list(records) == list(released_records)
    for key, record in records.items():
        expected_state = (
            DeliveryState.CONFIRMED if released_records[key].pop("start_delivered") else DeliveryState.PENDING
        )
        assert (record.destination, record.state, record.is_waiting) == ("mqtt", expected_state, True)
        assert msgspec.to_builtins(record).items() >= released_records[key].items()
    assert database.read_records(SETTING_KIND) == released_settings


def test_migration_leaves_format_2_record_unchanged(state_dir):
    for _, key, value in Database(state_dir, STATE_FORMAT).read_records(ALERT_KIND):
        assert migrate_to_format_2(ALERT_KIND, key, value) == (key, value)


def test_format_2_record_keeps_its_stored_keys_and_states(state_dir):
    record, *_ = decode_records(Database(state_dir, STATE_FORMAT).read_records(ALERT_KIND), OutboxRecord).values()
    expected_keys = {"alert", "last_heard", "end", "destination", "state", "is_end_accepted", "first_accepted_at"}
    assert msgspec.to_builtins(record).keys() == expected_keys
    assert set(DeliveryState) == {"pending", "unrouted", "missed", "accepted", "presumed", "confirmed"}
