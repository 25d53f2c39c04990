"""The history's queries, retention, migration and recovery."""

import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing
from datetime import date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.config.schema import HistoryConfig
from edgeguard.storage import history_pruning
from edgeguard.storage.history_limits import SECONDS_PER_DAY
from edgeguard.storage.history_pruning import prune_history
from edgeguard.storage.history_records import EVERY_PLACE, OUTAGE_LABEL, Outage
from edgeguard.storage.history_timeline import TimelineFilter
from tests.formats.scenario import FIXTURE_DIRECTORY
from tests.support.corruption import zero_page
from tests.support.web import EMBEDDINGS, add_mark, build_entry, open_history

PLACES, LABELS = ("hall", "porch", "shed"), ("siren", "scream", "smoke_alarm")


def build_outage(index, place, age_seconds):
    start = datetime.now().astimezone() - timedelta(seconds=age_seconds)
    return Outage(f"o-{index}", place, None, "microphone", "unplugged", start.isoformat(timespec="milliseconds"))


def list_ids(history, item_filter=None):
    return [item.id for item in history.timeline.iterate_items(item_filter or TimelineFilter(includes_outages=True))]


def count_by_day(history, place=None):
    counts = Counter()
    for row in history.timeline.count_by_day(place, date.min):
        counts[row.day, row.label] += row.item_count
    return counts


def prune_completely(history, config, days_later=0):
    while prune_history(history.database, config, time.time() + days_later * SECONDS_PER_DAY):
        history.delete_orphaned_embeddings()


@pytest.fixture(scope="module")
def mixed_history(tmp_path_factory):
    """A history and its items, of which some were updated and some deleted."""
    history = open_history(tmp_path_factory.mktemp("history"))
    items = [
        build_entry(index, LABELS[index % 3], PLACES[index // 3 % 3], index // 2 * 20_000, mark="m" * (index % 7 == 0))
        for index in range(90)
    ]
    items += [build_outage(index, place, 90_000 * index) for index, place in enumerate((*PLACES, EVERY_PLACE) * 2)]
    history.save_items([build_entry(1, "gunshot", "attic", 5e6), build_entry(999, "cough", "attic")])
    history.save_items(items)
    history.database.write_changes({("entry", "a-999"): None})
    return history, items


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from(PLACES), max_size=2),
    st.lists(st.sampled_from((*LABELS, OUTAGE_LABEL)), max_size=2),
    st.lists(st.none() | st.integers(0, 97), min_size=2, max_size=2),
    st.booleans(),
    st.integers(7, 100),
    st.booleans(),
)
def test_timeline_pages_with_any_filter_list_each_match_once_in_order(
    mixed_history, places, labels, bound_indices, includes_outages, limit, is_newest_first
):
    history, items = mixed_history
    since, until = (None if index is None else items[index].time for index in bound_indices)
    item_filter, found_items, cursor = TimelineFilter(places, labels, since, until, includes_outages), [], None
    while True:
        page_items, cursor = history.timeline.read_page(item_filter, limit, cursor, is_newest_first)
        found_items += page_items
        if not cursor:
            break
    assert sorted(item.id for item in found_items) == sorted(item.id for item in items if item_filter.matches(item))
    assert found_items == sorted(found_items, key=lambda item: item.time, reverse=is_newest_first)


@pytest.mark.parametrize("place", [None, "porch"])
def test_daily_counts_after_updates_and_deletions_equal_items(mixed_history, place):
    history, items = mixed_history
    expected = Counter((item.time.date().isoformat(), item.label) for item in items if place in (None, item.place))
    assert count_by_day(history, place) == expected
    assert history.timeline.list_values("place") == sorted(PLACES)
    assert history.timeline.list_values("label") == sorted(LABELS)
    assert history.timeline.count_suppressed(["m", "other"]) == {"m": 13, "other": 0}


def test_queries_run_as_many_instructions_in_large_history_as_in_small(tmp_path, monkeypatch):
    def count_instructions(history):
        def connect(*arguments, **options):
            connection = real_connect(*arguments, **options)
            connection.set_progress_handler(lambda: calls.append(None), 10)
            return connection

        calls, real_connect, since = [], sqlite3.connect, datetime.now().astimezone() - timedelta(days=1)
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", connect)
            for places, labels in (([], []), (["hall"], []), ([], ["co_alarm"]), (["shed"], ["siren"])):
                cursor = history.timeline.read_page(TimelineFilter(places, labels), 5).next_cursor
                history.timeline.read_page(TimelineFilter(places, labels, since), 5, cursor)
            history.timeline.list_values("label")
            history.timeline.count_by_day("hall", date.min)
            history.read_entries()
            prune_history(history.database, HistoryConfig(), time.time())
        return len(calls)

    counts = []
    for size in (400, 4000):
        history = open_history(tmp_path / str(size))
        history.save_items(
            build_entry(index, LABELS[index % 3], PLACES[index % 2], index / size) for index in range(size)
        )
        counts.append(count_instructions(history))
    assert counts[1] < 1.1 * counts[0]


def test_prune_deletes_by_age_but_keeps_marks(tmp_path):
    history = open_history(tmp_path)
    history.save_items(
        [build_entry(index, age_seconds=SECONDS_PER_DAY * age) for index, age in enumerate((89, 89, 80))]
    )
    history.save_items([build_outage(0, "hall", 89 * SECONDS_PER_DAY)])
    for alert_id in ("a-0", "a-1"):
        history.save_embeddings(alert_id, EMBEDDINGS)
    add_mark(history, "a-0")
    prune_completely(history, HistoryConfig())
    content = history.database.path.read_bytes()
    prune_completely(history, HistoryConfig())
    assert len(list_ids(history)) == 4 and history.database.path.read_bytes() == content
    prune_completely(history, HistoryConfig(), days_later=2)
    assert list_ids(history) == ["a-2"] and history.list_markable_ids() == ["a-0"] and history.read_marks()[1]


def test_prune_after_lower_limit_warns_and_waits_one_day(tmp_path, caplog):
    history = open_history(tmp_path)
    history.save_entry(build_entry(0, age_seconds=200 * SECONDS_PER_DAY))
    prune_completely(history, HistoryConfig(keep_days=365))
    prune_completely(history, HistoryConfig())
    prune_completely(history, HistoryConfig(), days_later=0.9)
    assert list_ids(history) == ["a-0"] and caplog.text.count("will be deleted at") == 1
    prune_completely(history, HistoryConfig(), days_later=1.1)
    assert list_ids(history) == []


def test_prune_at_size_limit_deletes_suppressed_then_oldest_but_no_smoke_or_co_alarm(tmp_path, monkeypatch):
    monkeypatch.setattr(history_pruning, "BATCH_ROWS", 50)
    history, config = open_history(tmp_path), HistoryConfig(max_megabytes=0.5)
    history.save_items([build_entry(0, "smoke_alarm", age_seconds=9000), build_entry(1, "co_alarm", age_seconds=8000)])
    prune_completely(history, config)
    for start in range(100, 1600, 300):
        history.save_items(
            build_entry(index, age_seconds=2000 - index, mark="m" * (index % 5 == 0))
            for index in range(start, start + 300)
        )
        prune_completely(history, config)
    alert_ids = list_ids(history)
    assert alert_ids[:2] == ["a-0", "a-1"] and alert_ids[-1] == "a-1599" and 200 < len(alert_ids) < 700
    assert history.timeline.count_suppressed(["m"]) == {"m": 0}
    assert history.database.path.stat().st_size < 0.9e6


def test_released_history_is_queried_unchanged_and_migrated_whole_at_first_write(tmp_path):
    history = open_history(tmp_path)
    shutil.copy(FIXTURE_DIRECTORY / "state" / "history.sqlite", tmp_path)
    content = history.database.path.read_bytes()
    entries, counts, marks = history.read_entries(), count_by_day(history), history.read_marks()[0]
    assert len(entries) == sum(counts.values()) > 3 and history.database.path.read_bytes() == content
    # Its alerts are past the limit by now. They get the grace period of any lower limit.
    prune_completely(history, HistoryConfig(), days_later=400)
    with closing(sqlite3.connect(history.database.path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (2,)
    assert (history.read_entries(), count_by_day(history), history.read_marks()[0]) == (entries, counts, marks)


def test_history_with_any_page_zeroed_loses_only_that_page_and_rebuilds_its_index(tmp_path):
    history = open_history(tmp_path)
    history.save_items([*(build_entry(index, age_seconds=index) for index in range(30)), build_outage(0, "hall", 1)])
    content = history.database.path.read_bytes()
    for page_number in range(1, len(content) // 4096 + 1):
        history.database.path.write_bytes(content)
        zero_page(history.database.path, page_number)
        intact_ids = list_ids(history)
        history.database.repair_damage()
        assert list_ids(history) == intact_ids and len(intact_ids) >= 31 - 10
        assert sum(count_by_day(history).values()) == len(intact_ids) and history.database.find_damage() is None
