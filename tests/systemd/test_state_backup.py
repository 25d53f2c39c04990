"""An upgrade that fails after the new release has written to the released format's databases."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from edgeguard.storage.database import Database
from edgeguard.storage.history_schema import HISTORY_FORMAT
from edgeguard.storage.state_format import STATE_FORMAT
from systemd.installer.state_backup import DATABASE_NAMES

RELEASED_STATE = Path(__file__).parents[1] / "formats/released/state"
MIGRATION = "UPDATE records SET value = 'new format'; PRAGMA user_version = 99"


@pytest.fixture(autouse=True)
def _install_with_released_state(machine, run_installer):
    run_installer()
    for file in RELEASED_STATE.glob("*.sqlite"):
        shutil.copy(file, machine.state_directory)


def read_state_files(machine):
    return {file.name: file.read_bytes() for file in machine.state_directory.iterdir()}


def run_sql_at_next_start(machine, script, exit_status):
    def start_new_release():
        for name in DATABASE_NAMES:
            with closing(sqlite3.connect(machine.state_directory / name)) as connection:
                connection.executescript(script)
        return exit_status, ""

    machine.responses["systemctl restart edgeguard"] = [start_new_release]


def test_rollback_restores_migrated_databases_before_old_release_starts(machine, run_installer):
    expected_files, files_at_restart = read_state_files(machine), {}
    run_sql_at_next_start(machine, MIGRATION, exit_status=1)
    machine.responses["systemctl restart edgeguard"].append(
        lambda: files_at_restart.update(read_state_files(machine)) or (0, "")
    )
    assert run_installer()[0] == 1
    assert files_at_restart == expected_files and machine.running_services == {"edgeguard"}


def test_rollback_undoes_the_migrations_of_this_release(machine, run_installer):
    expected_files, migrated_files = read_state_files(machine), {}

    def start_new_release():
        for file_format in (STATE_FORMAT, HISTORY_FORMAT):
            Database(machine.state_directory, file_format).write_changes({})
        migrated_files.update(read_state_files(machine))
        return 1, ""

    machine.responses["systemctl restart edgeguard"] = [start_new_release]
    assert run_installer()[0] == 1
    assert all(migrated_files[name] != expected_files[name] for name in DATABASE_NAMES)
    assert read_state_files(machine) == expected_files


def test_rollback_restores_old_journal_and_removes_new_one(machine, run_installer):
    (machine.state_directory / "state.sqlite-journal").write_bytes(bytes(512))
    expected_files = read_state_files(machine)
    run_sql_at_next_start(machine, f"PRAGMA journal_mode = PERSIST; {MIGRATION}", exit_status=1)
    assert run_installer()[0] == 1
    assert read_state_files(machine) == expected_files


def test_rollback_keeps_new_records_if_format_is_unchanged(machine, run_installer):
    run_sql_at_next_start(machine, "INSERT INTO records (kind, key, value) VALUES ('alert', 'new-id', '{}')", 1)
    assert run_installer()[0] == 1
    files = read_state_files(machine)
    assert files.keys() == set(DATABASE_NAMES) and b"new-id" in files["state.sqlite"]


def test_rollback_removes_database_that_new_release_created(machine, run_installer):
    (machine.state_directory / "state.sqlite").unlink()
    run_sql_at_next_start(machine, "PRAGMA user_version = 99", exit_status=1)
    assert run_installer()[0] == 1
    assert read_state_files(machine).keys() == {"history.sqlite"}


def test_successful_upgrade_keeps_migrated_databases_and_no_backup(machine, run_installer):
    run_sql_at_next_start(machine, MIGRATION, exit_status=0)
    assert run_installer()[0] == 0
    files = read_state_files(machine)
    assert files.keys() == set(DATABASE_NAMES) and b"new format" in files["state.sqlite"]


def test_failed_backup_cancels_upgrade_and_keeps_databases(machine, run_installer):
    expected_files = read_state_files(machine)
    machine.responses[" cp "] = [(0, ""), (1, "No space left on device")]
    status, output = run_installer()
    assert status == 1 and "No space left" in output
    assert read_state_files(machine) == expected_files and machine.running_services == {"edgeguard"}


def test_worker_failure_rolls_back_before_device_is_stopped(machine, run_installer):
    machine.responses["systemctl restart edgeguard-worker"] = (1, "")
    machine.commands.clear()
    assert run_installer("--role=worker", "--broker=broker.local")[0] == 1
    assert "systemctl stop edgeguard" not in machine.commands
