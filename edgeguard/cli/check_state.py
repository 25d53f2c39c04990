"""The checks of `edgeguard check` on the state directory. They never modify it."""

import os
from datetime import datetime

from edgeguard.cli.check_findings import Finding, Findings
from edgeguard.config.schema import Config
from edgeguard.errors import StoreError
from edgeguard.labels import load_manifest
from edgeguard.schemas.commands import WEB_ORIGIN
from edgeguard.storage.database import ALERT_KIND, SETTING_KIND, Database, decode_records
from edgeguard.storage.history import HISTORY_FORMAT, History
from edgeguard.storage.outbox import MAX_RECORDS_IN_MEMORY
from edgeguard.storage.outbox_record import OutboxRecord
from edgeguard.storage.overrides import Override
from edgeguard.storage.state_format import STATE_FORMAT


def check_state(config: Config) -> Findings:
    database = Database(config.state_dir, STATE_FORMAT)
    directory = next(parent for parent in database.path.parents if os.path.exists(parent))
    if not (os.path.isdir(directory) and os.access(directory, os.W_OK | os.X_OK) and os.statvfs(directory).f_bavail):
        raise StoreError(f"cannot write in {directory}. Free some space, run as the service's user, or set state_dir")
    damage_findings = [*_check_integrity(database), *_check_integrity(Database(config.state_dir, HISTORY_FORMAT))]
    if all(finding.status != "FAIL" for finding in damage_findings):
        yield Finding("ok", str(config.state_dir))
    yield from damage_findings
    # Fewer records than this limit are kept after delivery, so it includes a waiting one if there is any.
    outbox_records = decode_records(
        database.read_records(ALERT_KIND, limit=MAX_RECORDS_IN_MEMORY), OutboxRecord
    ).values()
    if any(record.is_waiting for record in outbox_records):
        yield Finding("note", "some alerts are still open, or waiting for delivery")
    for override in decode_records(database.read_records(SETTING_KIND), Override).values():
        if override.is_origin_enabled(config) and override.is_current(config):
            value, config_value = _format_setting(override.value), _format_setting(override.config_value)
            key = f"{override.slug}: sounds.{override.label}.{override.key}"
            origin = "the web UI" if override.origin == WEB_ORIGIN else "Home Assistant"
            yield Finding("note", f"{key} is {value} by {origin}'s override, and {config_value} by the config")


def check_marks(config: Config) -> Findings:
    marks, templates = History(config.state_dir, load_manifest().embedding_version).read_marks()
    if templates:
        yield Finding("note", f"{len(templates)} active. `edgeguard marks` lists them")
    if stale_count := len(marks) - len(templates):
        cause = "the model has changed or their embeddings are damaged"
        yield Finding("note", f"{stale_count} void, because {cause}. Their sounds can raise alerts again")


def _check_integrity(database: Database) -> Findings:
    if reason := database.find_damage():
        advice = "Restart the daemon, which rebuilds it from the intact records, and check the SD card or disk"
        yield Finding("FAIL", f"{database.path} is damaged ({reason}). {advice}")
    if database.corrupt_path.exists():
        # Renaming the file set its ctime.
        rebuilt_at = datetime.fromtimestamp(database.corrupt_path.stat().st_ctime)
        yield Finding(
            "note",
            f"{database.path.name} was damaged, and was rebuilt on {rebuilt_at:%Y-%m-%d}. Records may have been lost. "
            f"Check the SD card or disk, then delete {database.corrupt_path}",
        )


def _format_setting(value: bool | float | str) -> str:
    if isinstance(value, str):
        return value
    return ("on" if value else "off") if isinstance(value, bool) else f"{value:g}"
