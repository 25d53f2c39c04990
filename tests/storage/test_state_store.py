import threading

import pytest

from edgeguard.storage import state_store
from edgeguard.storage.database import ALERT_KIND, Database
from edgeguard.storage.state_format import STATE_FORMAT
from edgeguard.storage.state_store import StateStore
from tests.support.corruption import zero_page
from tools.testing.polling import wait_until


@pytest.fixture
def database(tmp_path):
    return Database(tmp_path / "state", STATE_FORMAT)


def read_keys(database):
    return [record.key for record in database.read_records(ALERT_KIND)]


def test_store_after_disk_recovers_writes_pending_changes(database, monkeypatch, caplog):
    monkeypatch.setattr(state_store, "WRITE_RETRY_SECONDS", 0.05)
    database.path.parent.write_text("a file blocks the directory's path")
    store = StateStore(database)
    for key in "abc":
        store.put_record(ALERT_KIND, key, 1)
        store.flush(60)
    database.path.parent.unlink()
    assert wait_until(lambda: read_keys(database)) == ["a", "b", "c"]
    assert caplog.text.count("cannot write") == 1
    store.close(60)


def test_store_writes_deferred_change_before_read_and_on_close(database):
    store = StateStore(database)
    store.put_record(ALERT_KIND, "a", 1, is_deferred=True)
    assert [record.key for record in store.read_records(ALERT_KIND).result(60)] == ["a"]
    store.put_record(ALERT_KIND, "b", 1, is_deferred=True)
    store.close(60)
    assert read_keys(database) == ["a", "b"]


def test_store_with_blocked_disk_waits_only_in_first_flush(database, monkeypatch):
    disk_unblocked, write_changes = threading.Event(), database.write_changes
    monkeypatch.setattr(
        database, write_changes.__name__, lambda batch: disk_unblocked.wait(60) and write_changes(batch)
    )
    store = StateStore(database)
    for key, timeout_seconds in (("a", 0.01), ("b", 3600)):
        store.put_record(ALERT_KIND, key, 1)
        store.flush(timeout_seconds)
    disk_unblocked.set()
    store.close(60)
    assert read_keys(database) == ["a", "b"]


def test_store_repairs_damage_that_appears_while_it_runs(database, monkeypatch):
    monkeypatch.setattr(state_store, "INTEGRITY_CHECK_IDLE_SECONDS", 0.01)
    store = StateStore(database)
    wait_until(lambda: not database.needs_integrity_check)
    store.put_record(ALERT_KIND, "a", 1)
    store.flush(60)
    zero_page(database.path, 1)
    assert [record.key for record in store.read_records(ALERT_KIND).result(60)] == ["a"]
    wait_until(database.corrupt_path.exists)
    store.close(60)
    assert database.find_damage() is None and read_keys(database) == ["a"]
