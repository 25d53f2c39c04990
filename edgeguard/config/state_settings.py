"""Reads only the keys that locate a daemon's state, for the commands that need nothing else.

The rest of the file may need environment variables that only the service has, or custom sounds that are not restored
yet.
"""

from pathlib import Path

from msgspec.structs import replace

from edgeguard.config.decoder import apply_entries, get_known_entries
from edgeguard.config.keys import get_key_specs
from edgeguard.config.schema import Config, Place
from edgeguard.config.yaml_parser import parse_file


def read_state_settings(file: Path | None) -> Config:
    """Return the default config, with the `state_dir`, the `device_id` and the names of the places in `file`."""
    if file is None:
        return Config()
    entries = get_known_entries(parse_file(file), get_key_specs(Config))
    config = apply_entries(Config(), {key: entries[key] for key in ("state_dir", "device_id") if key in entries})
    place_names = entries["places"].get_entries() if "places" in entries else {}
    return replace(config, places=tuple(map(Place, place_names)) or config.places)
