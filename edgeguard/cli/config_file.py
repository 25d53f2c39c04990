"""Handles the `-c` flag, which every command takes."""

from pathlib import Path

from edgeguard.config.schema import Config
from edgeguard.scanning.config import load_config


def read_config(file: Path | None) -> Config:
    """Return the config in `file`, or the defaults if `file` is None."""
    return load_config(file)
