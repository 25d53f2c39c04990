"""An upgrade from an earlier commit, and a rollback to it, each while alerts are queued on disk."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from systemd.installer.state_backup import DATABASE_NAMES
from tools.system_tests.containers import export_commit
from tools.system_tests.installer.environment import (
    ALERT_TOPIC,
    INSTALL_SCRIPT,
    PLACE_NAME,
    InstallEnvironment,
    assert_true,
)
from tools.testing.polling import wait_until

# The microphone plays an alarm every 28 s, so the new release writes to its database before this fails the start.
_FAILING_START = "ExecStartPost=/bin/sh -c 'sleep 35; cd /var/lib/edgeguard; mkdir failed; cp *.sqlite failed; false'\n"


def check_upgrade_from_commit(environment: InstallEnvironment, commit: str) -> None:
    export_commit(commit, environment.container.root / "root/previous")
    flags = (f"--place={PLACE_NAME}", f"--microphone={environment.microphone_name}", "--no-second-opinion")
    environment.run_installer(*flags, script="/root/previous/systemd/install.sh")
    _check_rollback(environment)
    _check_upgrade(environment)


def _check_rollback(environment: InstallEnvironment) -> None:
    container, previous_release = environment.container, environment.get_current_release()
    queued_ids = _queue_alerts(environment)
    databases = [_get_state_file(environment).with_name(name) for name in DATABASE_NAMES]
    previous_versions = list(map(_read_format_version, databases))
    unit_file = container.root / "root/edgeguard/systemd/edgeguard.service"
    unit_text = unit_file.read_text()
    unit_file.write_text(unit_text.replace("ExecReload=", f"{_FAILING_START}ExecReload="))
    result = container.try_command(INSTALL_SCRIPT)
    unit_file.write_text(unit_text)
    environment.print_installer_output(result.stdout)
    assert_true("a failed start is reported", result.returncode == 1 and "does not start" in result.stdout)
    assert_true("the earlier release is restored", environment.get_current_release() == previous_release)
    for database, previous_version in zip(databases, previous_versions, strict=True):
        new_version = _read_format_version(database.parent / "failed" / database.name)
        assert_true(
            f"{database.name}, which the new release had in format {new_version}, is in format {previous_version}",
            _read_format_version(database) == previous_version,
        )
    _assert_delivered(environment, queued_ids, "the earlier release")


def _check_upgrade(environment: InstallEnvironment) -> None:
    previous_release, queued_ids = environment.get_current_release(), _queue_alerts(environment)
    result = environment.container.try_command(INSTALL_SCRIPT)
    environment.print_installer_output(result.stdout)
    assert_true("the stopped broker is reported", result.returncode == 3 and "WOULD GO NOWHERE" in result.stdout)
    assert_true("the new release is in use", environment.get_current_release() != previous_release)
    _assert_delivered(environment, queued_ids, "the new release")


def _queue_alerts(environment: InstallEnvironment) -> set[str]:
    """Stop the broker, and return the ids of the stored alerts that the subscriber has not received."""
    environment.broker.stop()

    def read_queued_ids() -> set[str]:
        rows = _query_database(_get_state_file(environment), "SELECT value FROM records WHERE kind = 'alert'")
        return {json.loads(value)["alert"]["id"] for (value,) in rows} - _get_received_ids(environment)

    return wait_until(read_queued_ids, "an alert in state.sqlite")


def _assert_delivered(environment: InstallEnvironment, alert_ids: set[str], sender: str) -> None:
    environment.start_broker()
    description = f"{sender} delivers the queued alerts"
    assert_true(description, wait_until(lambda: alert_ids <= _get_received_ids(environment), description))
    environment.assert_new_smoke_alert(f"{sender} detects a smoke alarm")


def _get_received_ids(environment: InstallEnvironment) -> set[str]:
    return {alert["id"] for alert in environment.subscriber.get_json_payloads(ALERT_TOPIC)}


def _get_state_file(environment: InstallEnvironment) -> Path:
    return environment.container.root / "var/lib/edgeguard/state.sqlite"


def _read_format_version(database: Path) -> int:
    return _query_database(database, "PRAGMA user_version")[0][0]


def _query_database(database: Path, query: str) -> list[tuple]:
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(query).fetchall()
