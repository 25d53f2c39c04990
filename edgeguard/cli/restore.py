"""`edgeguard restore`: replaces the state of a stopped daemon with a backup."""

import time
from argparse import Namespace

from edgeguard.backup.restore import RESTORED_CONFIG_NAME, restore_backup
from edgeguard.config.state_settings import read_state_settings


def main(arguments: Namespace) -> int:
    config = read_state_settings(arguments.config)
    result = restore_backup(arguments.file, config.state_dir)
    contents, manifest = result.contents, result.contents.manifest
    created_at = time.strftime("%Y-%m-%d %H:%M", time.localtime(manifest.created_unix_seconds))
    print(f"Restored the backup of {created_at} to {config.state_dir}:")
    print(contents.format_table())
    if contents.has_config:
        print(f"Your config is unchanged. The backup's is now {config.state_dir / RESTORED_CONFIG_NAME}.")
    if result.previous_directory:
        print(f"The previous state is now in {result.previous_directory}.")
    if missing_slugs := sorted(set(manifest.place_slugs) - {place.slug for place in config.places}):
        print(
            f"WARNING: the config lacks these places: {', '.join(missing_slugs)}. "
            "Add them before you start the daemon, or it removes their devices from Home Assistant."
        )
    if config.device_id not in (None, manifest.identity.device_id):
        print(
            f"WARNING: the config's `device_id: {config.device_id}` overrides the backup's. "
            "Remove it before you start the daemon, or Home Assistant's entities are replaced."
        )
    return 0
