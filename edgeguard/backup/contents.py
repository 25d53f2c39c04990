"""Counts what a backup holds, for the output of `backup` and `restore`."""

from dataclasses import dataclass
from pathlib import Path

from edgeguard.backup.archive import CONFIG_NAME, Manifest
from edgeguard.backup.databases import count_records
from edgeguard.storage.database import ALERT_KIND, SETTING_KIND, Database, decode_records
from edgeguard.storage.history_schema import HISTORY_FORMAT
from edgeguard.storage.outbox_record import OutboxRecord
from edgeguard.storage.state_format import STATE_FORMAT


@dataclass(frozen=True)
class Contents:
    manifest: Manifest
    alert_count: int
    mark_count: int
    setting_count: int
    queued_alert_count: int

    @property
    def has_config(self) -> bool:
        return CONFIG_NAME in self.manifest.modified_unix_seconds_by_path

    def format_table(self) -> str:
        paths = [Path(name) for name in self.manifest.modified_unix_seconds_by_path]
        rows = {
            "device ID": self.manifest.identity.device_id,
            "alerts in the history": self.alert_count,
            "marks": self.mark_count,
            "audio clips": sum(path.match("clips/*.wav") for path in paths),
            "custom sounds": sum(path.match("sounds/*/sound.json") for path in paths),
            "changed settings": self.setting_count,
            "config file": "yes, with any passwords in it" if self.has_config else "no",
        }
        if self.queued_alert_count:
            rows["queued alerts"] = f"{self.queued_alert_count}, which a restore does not send"
        return "\n".join(f"  {name:<22} {value}" for name, value in rows.items())


def count_contents(manifest: Manifest, directory: Path) -> Contents:
    """Read the databases in `directory`. Raise StoreError if a newer release has written one."""
    state, history = Database(directory, STATE_FORMAT), Database(directory, HISTORY_FORMAT)
    outbox_records = decode_records(state.read_records(ALERT_KIND), OutboxRecord).values()
    return Contents(
        manifest,
        alert_count=count_records(history, "entry"),
        mark_count=count_records(history, "mark"),
        setting_count=count_records(state, SETTING_KIND),
        queued_alert_count=len({record.alert.id for record in outbox_records if record.is_undelivered}),
    )
