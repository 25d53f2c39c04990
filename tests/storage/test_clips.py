import os
from datetime import datetime

import pytest

from edgeguard.config.schema import ClipsConfig
from edgeguard.storage.clips import ClipStore
from edgeguard.storage.history_limits import SECONDS_PER_DAY
from tools.testing.audio import generate_noise_burst

START_UNIX_SECONDS = 1_800_000_000


def write_clips(state_dir, *ages_days):
    """Write clips of 0.32 MB with the IDs a-0, a-1 and so on."""
    store = ClipStore(state_dir)
    for index, age_days in enumerate(ages_days):
        store.write_clip(f"a-{index}", generate_noise_burst(10))
        os.utime(store.get_path(f"a-{index}"), (0, START_UNIX_SECONDS - age_days * SECONDS_PER_DAY))
    return store


def prune_after_restart(state_dir, config, elapsed_days=0.0, marked_ids=()):
    """Prune with a new store, and return the IDs that remain."""
    store = ClipStore(state_dir)
    clip_ids = store.prune_clips(config, START_UNIX_SECONDS + elapsed_days * SECONDS_PER_DAY, marked_ids)
    assert clip_ids == {path.stem for path in store.directory.glob("*.wav")}
    return clip_ids


def test_prune_deletes_old_clips_even_if_marked_and_then_oldest_unmarked(tmp_path):
    write_clips(tmp_path, 8, 4, 3, 2, 1)
    config = ClipsConfig(keep_days=7, max_megabytes=1)
    assert prune_after_restart(tmp_path, config, marked_ids={"a-0", "a-1"}) == {"a-1", "a-3", "a-4"}


def test_prune_deletes_partial_file_after_power_cut(tmp_path):
    store = write_clips(tmp_path, 0)
    store.get_path("a-0").rename(store.directory / "partial")
    prune_after_restart(tmp_path, ClipsConfig())
    assert not list(store.directory.iterdir())


@pytest.mark.parametrize("new_config", [None, ClipsConfig(), ClipsConfig(keep_days=90, max_megabytes=0.5)])
def test_prune_with_lower_limits_warns_once_and_deletes_after_one_day(tmp_path, caplog, new_config):
    caplog.set_level("INFO")
    write_clips(tmp_path, 30, 20, 1)
    all_ids = prune_after_restart(tmp_path, ClipsConfig(keep_days=90))
    assert len(all_ids) == 3 and not caplog.text
    for elapsed_days in (0, 0.5, 0.99):
        assert prune_after_restart(tmp_path, new_config, elapsed_days) == all_ids
    deadline = datetime.fromtimestamp(START_UNIX_SECONDS + SECONDS_PER_DAY)
    assert [message.partition(",")[0] for message in caplog.messages] == [
        f"2 of 3 clips will be deleted at {deadline:%Y-%m-%d %H:%M}"
    ]
    assert prune_after_restart(tmp_path, new_config, 1) == {"a-2"}
    assert "deleted 2 clips" in caplog.text


def test_prune_after_edit_is_undone_keeps_clips_and_later_edit_gets_new_grace_period(tmp_path):
    write_clips(tmp_path, 30)
    for config, elapsed_days in (
        (ClipsConfig(keep_days=90), 0),
        (None, 0),
        (ClipsConfig(keep_days=90), 0.9),
        (None, 5),
        (None, 5.9),
    ):
        assert prune_after_restart(tmp_path, config, elapsed_days) == {"a-0"}


def test_prune_during_grace_period_still_applies_previous_limits(tmp_path):
    write_clips(tmp_path, 89.9, 30)
    prune_after_restart(tmp_path, ClipsConfig(keep_days=90))
    assert prune_after_restart(tmp_path, None, 0.5) == {"a-1"}


@pytest.mark.parametrize("retention_json", [None, b"\0" * 50])
def test_prune_with_clips_off_and_unknown_previous_limits_waits_one_day(tmp_path, retention_json):
    store = write_clips(tmp_path, 30)
    if retention_json:
        (store.directory / "retention.json").write_bytes(retention_json)
    assert [prune_after_restart(tmp_path, None, elapsed_days) for elapsed_days in (0, 1)] == [{"a-0"}, set()]


def test_prune_with_unchanged_config_writes_nothing(tmp_path):
    store = write_clips(tmp_path, 1)
    prune_after_restart(tmp_path, ClipsConfig())
    os.utime(store.directory, (0, 0))
    prune_after_restart(tmp_path, ClipsConfig(), 1)
    assert store.directory.stat().st_mtime == 0
