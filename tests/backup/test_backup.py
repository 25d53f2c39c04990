import json
import os
import random
import shutil
import sqlite3
import tempfile
import threading
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import pytest

from edgeguard.backup import archive, restore
from edgeguard.backup.archive import MANIFEST_NAME, BackupError
from edgeguard.backup.create import create_backup
from edgeguard.backup.restore import restore_backup
from edgeguard.config import credentials
from edgeguard.config.schema import Config
from edgeguard.storage.database import ALERT_KIND, SETTING_KIND, Database
from edgeguard.storage.device_id import find_device_id, persist_device_id
from edgeguard.storage.history import HISTORY_FORMAT
from edgeguard.storage.state_format import STATE_FORMAT

SERVICE_USER_ID = 54321


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def rewrite_archive(file, members, **manifest_changes):
    """Add or replace `members`, and list them in the manifest."""
    with zipfile.ZipFile(file) as reader:
        contents = {name: reader.read(name) for name in reader.namelist()} | members
    manifest = json.loads(contents[MANIFEST_NAME])
    manifest["modified_unix_seconds_by_path"] |= dict.fromkeys(members, 0)
    contents[MANIFEST_NAME] = json.dumps(manifest | manifest_changes)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, content in contents.items():
            writer.writestr(name, content)


@pytest.fixture
def target_directory(tmp_path):
    """A state directory that is in use: it has a queued alert, a clip and a model."""
    directory = tmp_path / "target"
    Database(directory, STATE_FORMAT).write_changes({(ALERT_KIND, "local"): b"{}", (SETTING_KIND, "old"): b"{}"})
    for name in ("clips/old-1.wav", "models/yamnet.tflite"):
        (directory / name).parent.mkdir()
        (directory / name).write_text(name)
    return directory


@pytest.fixture
def assert_refused(backup_file, target_directory, tmp_path):
    def assert_error(expected_text):
        expected_files = read_files(tmp_path)
        with pytest.raises(BackupError, match=expected_text):
            restore_backup(backup_file, target_directory)
        assert read_files(tmp_path) == expected_files

    return assert_error


def test_restore_on_another_machine_keeps_id_records_files_and_clip_age(source_directory, tmp_path, monkeypatch):
    [clip] = source_directory.glob("clips/*.wav")
    os.utime(clip, (1e9, 1e9))
    source_config, target = Config(state_dir=source_directory), tmp_path / "another/path"
    create_backup(source_config, None, file := tmp_path / "backup.zip")
    expected_id = find_device_id(source_config)
    (tmp_path / "machine-id").write_text("another machine")
    monkeypatch.setattr(credentials, "_IDENTITY_FILES", (tmp_path / "machine-id",))
    assert restore_backup(file, target).previous_directory is None

    assert persist_device_id(Config(state_dir=target)) == expected_id
    for file_format, kind in [(STATE_FORMAT, SETTING_KIND), (HISTORY_FORMAT, "entry"), (HISTORY_FORMAT, "mark")]:
        expected_records = Database(source_directory, file_format).read_records(kind)
        assert expected_records and Database(target, file_format).read_records(kind) == expected_records
    for name in ("clips", "sounds"):
        assert read_files(target / name) == read_files(source_directory / name)
    assert (target / "clips" / clip.name).stat().st_mtime == 1e9
    assert not (target / "models").exists() and not (target / "notes.txt").exists()
    assert [path for path in (file, target, *target.rglob("*")) if path.stat().st_mode & 0o077] == []


def test_restore_keeps_previous_state_and_only_this_machines_queued_alerts(backup_file, target_directory):
    expected_files = read_files(target_directory)
    result = restore_backup(backup_file, target_directory)
    assert result.contents.queued_alert_count > 0
    assert [record.key for record in Database(target_directory, STATE_FORMAT).read_records(ALERT_KIND)] == ["local"]
    assert (target_directory / "models/yamnet.tflite").read_bytes() == expected_files.pop("models/yamnet.tflite")
    assert read_files(result.previous_directory) == expected_files


def test_snapshot_has_whole_transactions_while_a_writer_commits(tmp_path):
    database, is_stopping = Database(tmp_path / "state", STATE_FORMAT), threading.Event()

    def write_batch():
        value = json.dumps(random.random()).encode().ljust(2000)
        database.write_changes({(SETTING_KIND, str(index)): value for index in range(200)})

    def write_batches():
        while not is_stopping.wait(0.002):
            write_batch()

    write_batch()
    (writer := threading.Thread(target=write_batches)).start()
    try:
        for index in range(5):
            create_backup(Config(state_dir=tmp_path / "state"), None, tmp_path / "backup.zip")
            with zipfile.ZipFile(tmp_path / "backup.zip") as reader:
                reader.extractall(tmp_path / str(index))
            records = Database(tmp_path / str(index), STATE_FORMAT).read_records(SETTING_KIND)
            assert (len(records), len({record.value for record in records})) == (200, 1)
    finally:
        is_stopping.set()
        writer.join()


def test_failed_backup_keeps_the_earlier_one(source_directory, backup_file, tmp_path):
    with (source_directory / "history.sqlite").open("r+b") as stream:
        stream.seek(4096)
        stream.write(bytes(4096))
    expected_files = read_files(tmp_path)
    with pytest.raises(BackupError, match=r"history\.sqlite"):
        create_backup(Config(state_dir=source_directory), None, backup_file)
    assert read_files(tmp_path) == expected_files


@pytest.mark.parametrize(
    ("name", "expected_text"),
    [
        ("notes.txt", "is not an edgeguard backup"),
        ("clips", "is not an edgeguard backup"),
        ("no/a.zip", "No such file"),
    ],
)
def test_backup_refuses_unusable_destination(source_directory, name, expected_text):
    with pytest.raises(BackupError, match=expected_text):
        create_backup(Config(state_dir=source_directory), None, source_directory / name)


@pytest.mark.parametrize(
    "name",
    ["../escaped", "{tmp_path}/escaped", "clips/../../escaped", "clips/..", "clips\\a", "models/a.onnx", "clips/a\n"],
)
def test_restore_refuses_path_outside_the_format(backup_file, assert_refused, tmp_path, name):
    rewrite_archive(backup_file, {name.format(tmp_path=tmp_path): b"x"})
    assert_refused("not a path that a backup may have")


@pytest.mark.parametrize(
    ("members", "manifest_changes", "expected_text"),
    [
        ({}, {"format": 2}, "Upgrade edgeguard"),
        ({}, {"identity": {"device_id": "a/#"}}, "is invalid"),
        ({}, {"modified_unix_seconds_by_path": {"../escaped": 0}}, "differ from those"),
        ({"state.sqlite": b"not a database" * 100}, {}, "state.sqlite in"),
        ({"clips/a": b"", "clips/a/b": b""}, {}, "cannot restore"),
    ],
)
def test_restore_refuses_invalid_content(backup_file, assert_refused, members, manifest_changes, expected_text):
    rewrite_archive(backup_file, members, **manifest_changes)
    assert_refused(expected_text)


def test_restore_refuses_database_of_newer_release(backup_file, source_directory, assert_refused):
    with closing(sqlite3.connect(source_directory / "history.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    rewrite_archive(backup_file, {"history.sqlite": (source_directory / "history.sqlite").read_bytes()})
    assert_refused("newer edgeguard")


@pytest.mark.parametrize("limit", ["MAX_FILE_COUNT", "MAX_TOTAL_BYTES", "MAX_DATABASE_BYTES", "MAX_OTHER_FILE_BYTES"])
def test_restore_refuses_archive_over_a_limit(assert_refused, monkeypatch, limit):
    monkeypatch.setattr(archive, limit, 3)
    assert_refused("but the limit")


def test_restore_refuses_implausible_compression_ratio(backup_file, assert_refused):
    rewrite_archive(backup_file, {f"clips/a-{index}.wav": bytes(30_000_000) for index in range(4)})
    assert_refused("the limit for its size")


def test_damaged_archive_is_refused_or_restored_whole(backup_file, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sync", lambda: None)
    restore_backup(backup_file, tmp_path / "intact")
    content, generator, refused_count = backup_file.read_bytes(), random.Random(0), 0
    for index in range(60):
        # The headers and the manifest are in the last kilobyte.
        offset = generator.randrange(len(content) - 1000 if index % 3 else 0, len(content))
        tail = bytes([content[offset] ^ 1 << index % 8]) + content[offset + 1 :] if index % 10 else b""
        backup_file.write_bytes(content[:offset] + tail)
        try:
            restore_backup(backup_file, target := tmp_path / str(index))
        except BackupError:
            refused_count += 1
            assert read_files(target) == {}
        else:
            assert read_files(target) == read_files(tmp_path / "intact")
    assert refused_count >= 30


def test_error_while_moving_files_is_rolled_back(assert_refused, monkeypatch):
    def fail_to_sync(_):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(restore, "sync_directory", fail_to_sync)
    assert_refused("Input/output error")


def test_restored_files_belong_to_the_owner_of_the_state_directory(backup_file, exit_stack):
    # Another user cannot enter pytest's tmp_path.
    directory = Path(exit_stack.enter_context(tempfile.TemporaryDirectory()))
    with suppress(PermissionError):
        shutil.chown(directory, SERVICE_USER_ID, SERVICE_USER_ID)
    restore_backup(backup_file, directory)
    assert {path.stat().st_uid for path in directory.rglob("*")} == {directory.stat().st_uid}
    assert os.geteuid() == os.getuid()
