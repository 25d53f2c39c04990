import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.errors import MarkError, StoreError
from edgeguard.labels import load_registry
from edgeguard.storage import history as history_module
from edgeguard.storage.history import History, select_recent_entries
from tests.support.web import EMBEDDINGS, add_mark, build_alert, build_entry, store_alert


@pytest.fixture
def history(tmp_path):
    return History(tmp_path, "this model")


def execute_sql(history, statement, *parameters):
    with closing(sqlite3.connect(history.database.path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def test_history_beyond_markable_limit_keeps_entries_but_embeddings_only_for_newest_and_marks(history, monkeypatch):
    monkeypatch.setattr(history_module, "MAX_MARKABLE_ALERTS", 3)
    add_mark(history, store_alert(history, 0))
    alert_ids = [store_alert(history, index) for index in range(1, 7)]
    assert [entry.id for entry in history.read_entries()] == ["a-0", *alert_ids]
    assert history.list_markable_ids() == ["a-0", *alert_ids[-3:]]
    assert np.allclose(history.read_marks()[1][0].embeddings, EMBEDDINGS, atol=1e-3)
    with pytest.raises(MarkError, match="no embeddings"):
        add_mark(history, "a-1")


@settings(max_examples=20)
@given(st.integers(0, 250), st.integers(0, 250))
def test_recent_entries_with_any_number_of_other_alerts_keep_smoke_alarm(raised_count, suppressed_count):
    entries = [build_entry(0, "smoke_alarm"), *(build_entry(1 + index) for index in range(raised_count))]
    entries += [build_entry(300 + index, mark="m") for index in range(suppressed_count)]
    recent_entries = select_recent_entries(entries, load_registry())
    limit = history_module.MAX_RECENT_ENTRIES
    assert recent_entries[0] is entries[0]
    assert len(recent_entries) == 1 + min(raised_count, limit) + min(suppressed_count, limit)


@pytest.mark.parametrize(
    ("label", "expected_error"), [("smoke_alarm", "never"), ("co_alarm", "never"), ("test", "only a sound")]
)
def test_add_mark_on_life_safety_or_test_alert_fails(history, label, expected_error):
    with pytest.raises(MarkError, match=expected_error):
        add_mark(history, store_alert(history, 1, label))
    assert history.read_marks() == ([], ())


def test_add_mark_is_idempotent_and_fails_at_limit(history, monkeypatch):
    monkeypatch.setattr(history_module, "MAX_MARKS", 1)
    assert add_mark(history, store_alert(history, 1)) == add_mark(history, "a-1")
    with pytest.raises(MarkError, match="limit of 1 marks"):
        add_mark(history, store_alert(history, 2))


def test_marks_are_stale_only_under_another_embedding_version(history, tmp_path):
    add_mark(history, store_alert(history, 1))
    store_alert(history, 2)
    upgraded_history = History(tmp_path, "next model")
    [mark], templates = upgraded_history.read_marks()
    assert mark.is_stale and not templates
    with pytest.raises(MarkError, match="earlier model"):
        add_mark(upgraded_history, "a-2")
    assert not history.read_marks()[0][0].is_stale


@pytest.mark.parametrize(
    "value",
    [
        b"{",
        b'{"model":"this model","width":7,"halves":"AAAA"}',
        # One flipped bit turns 0.5 into 32768, which would match half of all sounds.
        b'{"model":"this model","width":1,"halves":"AHg="}',
    ],
)
def test_mark_with_corrupt_embeddings_is_stale(history, value):
    add_mark(history, store_alert(history, 1))
    execute_sql(history, "UPDATE records SET value = ? WHERE kind = 'embeddings'", value)
    assert history.read_marks()[0][0].is_stale


@pytest.mark.parametrize("time_json", ['"2027-01-1%T08:00:00"', '"0001-01-01T00:00:00+23:00"', "null"])
def test_entry_with_corrupt_time_is_skipped(history, time_json):
    add_mark(history, store_alert(history, 1))
    execute_sql(history, "UPDATE records SET value = replace(value, ?, ?)", f'"{build_alert(1).time}"', time_json)
    assert history.read_entries() == []


def test_history_replaces_non_sqlite_file_but_not_newer_format(history):
    history.database.path.write_bytes(b"not a database" * 100)
    store_alert(history, 1)
    execute_sql(history, "PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="newer edgeguard"):
        store_alert(history, 2)
