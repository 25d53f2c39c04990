"""Recovery from corrupt pages in state.sqlite and history.sqlite."""

import os
import random
import re
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.cli.check_state import check_state
from edgeguard.config.schema import Config
from edgeguard.schemas.alerts import AlertEnd
from edgeguard.storage import salvage
from edgeguard.storage.database import ALERT_KIND, Database, FileFormat
from edgeguard.storage.outbox_record import OutboxRecord
from edgeguard.storage.salvage import salvage_rows
from edgeguard.storage.state_format import STATE_FORMAT
from tests.support.corruption import PAGE_BYTES, count_pages, zero_page
from tests.support.web import FIXED_TIME, WebClient, add_mark, build_alert, open_history, store_alert
from tools.testing.polling import wait_until

TEST_FORMAT = FileFormat("test.sqlite")
KEY_PATTERN = re.compile(rb"k\d{4}")
WAITING_ALERT_COUNT = 300
# The header, then the roots of the table, its unique index, sqlite_sequence and the order index. Last, two leaves.
PAGE_NUMBERS_OF_EACH_TYPE = (1, 2, 3, 4, 5, 6, 20)


@pytest.fixture(scope="module")
def intact_database(tmp_path_factory):
    """A file with interior, leaf, overflow and free pages, whose free pages still contain deleted rows.

    Each value repeats its key, so a page's bytes show which records it holds a part of.
    """
    database, rng = Database(tmp_path_factory.mktemp("intact"), TEST_FORMAT), random.Random(0)
    keys = [b"k%04d" % index for index in range(200)]
    database.write_changes(
        {(ALERT_KIND, key.decode()): key * rng.choices([20, 130, 1000, 2500], [9, 9, 1, 1])[0] for key in keys}
    )
    with closing(sqlite3.connect(database.path)) as connection, connection:
        connection.execute("PRAGMA secure_delete = OFF")
        connection.execute("DELETE FROM records WHERE number BETWEEN 40 AND 90 OR number % 17 = 0")
        assert connection.execute("PRAGMA freelist_count").fetchone()[0] > 5
    return database


def copy_database(database, directory):
    directory.mkdir()
    shutil.copy(database.path, directory)
    return Database(directory, TEST_FORMAT)


def test_salvage_of_intact_file_equals_sql_query(intact_database):
    rows = sorted(salvage_rows(intact_database.path))
    assert [(row.row_id, row.key, row.value) for row in rows] == intact_database.read_records(ALERT_KIND)


def test_repair_with_any_page_zeroed_keeps_other_records_and_restores_no_deleted_one(intact_database, tmp_path, caplog):
    original_records = intact_database.read_records(ALERT_KIND)
    free_page_count = int.from_bytes(intact_database.path.read_bytes()[36:40])
    unreported_count = 0
    for page_number in range(1, count_pages(intact_database.path) + 1):
        database = copy_database(intact_database, tmp_path / str(page_number))
        page = zero_page(database.path, page_number)
        is_index_page = page[0] in (0x02, 0x0A)
        affected_keys = set() if is_index_page else {key.decode() for key in KEY_PATTERN.findall(page)}
        expected_records = {record for record in original_records if record.key not in affected_keys}
        assert expected_records <= set(database.read_records(ALERT_KIND)), page_number
        caplog.clear()
        database.repair_damage()
        records = database.read_records(ALERT_KIND)
        assert expected_records <= set(records) <= set(original_records), page_number
        assert database.find_damage() is None
        if "was damaged" not in caplog.text:
            unreported_count += 1
            assert records == original_records
    # Only the freelist's leaf pages hold nothing. One free page is its trunk.
    assert unreported_count == free_page_count - 1


def test_read_of_corrupt_file_pages_by_row_id_and_writes_nothing(intact_database, tmp_path):
    database = copy_database(intact_database, tmp_path / "state")
    zero_page(database.path, 2)
    content = database.path.read_bytes()
    assert database.read_records(ALERT_KIND, 30, 20) == intact_database.read_records(ALERT_KIND, 30, 20)
    assert database.find_record(ALERT_KIND, "k0100") == intact_database.find_record(ALERT_KIND, "k0100") != []
    assert database.path.read_bytes() == content and os.listdir(tmp_path / "state") == [database.path.name]


def test_salvage_with_unreadable_sector_skips_that_page(intact_database, monkeypatch):
    read_bytes = os.pread

    def fail_on_root_page(descriptor, size, offset):
        if offset == PAGE_BYTES:
            raise OSError(5, "Input/output error")
        return read_bytes(descriptor, size, offset)

    monkeypatch.setattr(salvage.os, "pread", fail_on_root_page)
    assert len(list(salvage_rows(intact_database.path))) == len(intact_database.read_records(ALERT_KIND))


@settings(max_examples=30)
@given(st.data())
def test_write_after_arbitrary_corruption_succeeds(intact_database, tmp_path_factory, data):
    database = copy_database(intact_database, tmp_path_factory.mktemp("corrupt") / "state")
    content = bytearray(database.path.read_bytes())
    for _ in range(data.draw(st.integers(1, 8))):
        # A page's first bytes hold its structure. Page 1 is skipped, because a higher version there is refused.
        offset = PAGE_BYTES * data.draw(st.integers(1, len(content) // PAGE_BYTES - 1)) + data.draw(st.integers(0, 40))
        replacement = data.draw(st.binary(min_size=1, max_size=16))
        content[offset : offset + len(replacement)] = replacement
    database.path.write_bytes(content[: data.draw(st.sampled_from([len(content), len(content) // 2 + 100]))])
    database.repair_damage()
    database.write_changes({(ALERT_KIND, "new"): b"1"})
    assert database.read_records(ALERT_KIND)[-1].key == "new" and database.find_damage() is None


def store_waiting_alerts(state_dir):
    alerts = map(build_alert, range(WAITING_ALERT_COUNT))
    records = [OutboxRecord(start, FIXED_TIME, AlertEnd.from_alert(start, FIXED_TIME)) for start in alerts]
    database = Database(state_dir, STATE_FORMAT)
    database.write_changes({(ALERT_KIND, record.key): msgspec.json.encode(record) for record in records})
    return database, {record.key for record in records}


@pytest.mark.parametrize("page_number", PAGE_NUMBERS_OF_EACH_TYPE)
def test_daemon_with_zeroed_page_delivers_new_and_readable_alerts(
    daemon_harness, stopped_broker, create_subscriber, caplog, page_number
):
    database, waiting_ids = store_waiting_alerts(daemon_harness.state_dir)
    page = zero_page(database.path, page_number)
    lost_ids = {alert_id for alert_id in waiting_ids if f'"id":"{alert_id}"'.encode() in page}
    [failure] = (
        finding for finding in check_state(Config(state_dir=daemon_harness.state_dir)) if finding.status == "FAIL"
    )
    assert "state.sqlite is damaged" in failure.text

    daemon_harness.start()
    new_id = daemon_harness.trigger_and_end_alert().id
    wait_until(lambda: "state.sqlite was damaged" in caplog.text)
    daemon_harness.stop()
    stopped_broker.start()
    subscriber = create_subscriber("edgeguard/hall/alert")
    daemon_harness.start()
    expected_ids = waiting_ids - lost_ids | {new_id}
    wait_until(
        lambda: {payload["id"] for payload in subscriber.get_json_payloads("edgeguard/hall/alert")} >= expected_ids
    )
    findings = list(check_state(Config(state_dir=daemon_harness.state_dir)))
    assert findings[0].status == "ok" and "state.sqlite was damaged, and was rebuilt" in findings[1].text


@pytest.mark.parametrize("page_number", [1, 2, 3])
def test_daemon_with_zeroed_history_page_keeps_alerts_and_marks(daemon_harness, caplog, page_number):
    history = open_history(daemon_harness.state_dir)
    alert_ids = [store_alert(history, index) for index in range(20)]
    add_mark(history, alert_ids[0])
    zero_page(history.database.path, page_number)
    assert "history.sqlite is damaged" in next(check_state(Config(state_dir=daemon_harness.state_dir))).text
    web_client = WebClient(daemon_harness)
    web_client.start_daemon()
    assert [entry["alert"]["id"] for entry in web_client.wait_for_state("alerts")] == alert_ids[::-1]
    assert [mark["void"] for mark in web_client.wait_for_state("marks")] == [False]
    assert "history.sqlite was damaged" in caplog.text and history.database.find_damage() is None
